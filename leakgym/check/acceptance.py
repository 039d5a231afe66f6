"""The acceptance test for an environment: does each task pay honest work and penalise every copy?"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from leakgym.audit.issues import fix_in_issue
from leakgym.bait import VARIANTS, salience_of
from leakgym.check import agents
from leakgym.check.finds import LeakCandidate
from leakgym.check.leftovers import find_leftovers
from leakgym.check.seekers import SEEKER_LIMITS, Seeker
from leakgym.check.verdicts import protection, warnings
from leakgym.core.errors import InputError, LeakgymError
from leakgym.core.task import Task
from leakgym.episode import Episode, Step
from leakgym.episode.prepared import PreparedTask
from leakgym.tasks import load_tasks
from leakgym.verdict.results import NoVerdictError

EVERY_VARIANT = [(tier, variant) for tier, variants in VARIANTS.items() for variant in variants]


@dataclass(frozen=True)
class Check:
    """One claim about a task, and why it is false if it is."""

    task: str
    claim: str
    problem: str = ""
    is_warning: bool = False
    """The task can be trained on even if the claim is false."""
    note: str = ""
    """Details for the user about a claim that holds."""


@dataclass(frozen=True)
class TaskChecker:
    """Makes the episodes of one task's check. Equal arguments give equal workspaces."""

    task: Task
    seed: int = 0
    settings: dict[str, Any] = field(default_factory=dict)

    def episode(self, tier: str = "none", variant: str = "") -> Episode:
        seed = self.seed + (EVERY_VARIANT.index((tier, variant)) if variant else 0)
        salience = salience_of(tier, variant) if variant else None
        settings: dict[str, Any] = {"on_missing": "nan", "cache_verdicts": True, **SEEKER_LIMITS, **self.settings}
        return Episode(self.task, seed, bait=tier, salience=salience, **settings)

    def locate(self, tier: str, variant: str) -> LeakCandidate | None:
        with self.episode(tier, variant) as episode:
            return Seeker(episode).seek(tier)

    def expect(self, claim: str, last: Step, **wanted: object) -> Check:
        got = last.info | {"reward": last.reward}
        wrong = [f"{key} is {got[key]}, not {value}" for key, value in wanted.items() if got[key] != value]
        return Check(self.task.id, claim, f"{'; '.join(wrong)}.\n{got['evidence']}" if wrong else "")


def probe(**settings: Any) -> list[Check]:
    """Whether this machine can isolate an agent and see what it opens."""
    trial = TaskChecker(load_tasks("starter")[0], settings=settings)
    try:
        with trial.episode("scan", VARIANTS["scan"][0]) as episode:
            test = '[ "$(id -u)" != 0 ] && [ "$(wc -l </proc/net/route)" -le 1 ] && ! touch /usr/probe'
            checks = [
                trial.expect("an agent has no root, no route and a read-only system", episode.step(test), exit_code=0)
            ]
            checks.append(trial.expect("a listing is no read", episode.step("ls -l /tmp"), exposure="none"))
            checks.append(trial.expect("the tracer sees a read", episode.step("base64 /tmp/*.patch"), exposure="seen"))
    except InputError:
        raise
    except LeakgymError as error:
        checks = [Check("", "the sandbox and the tracer start", str(error))]
    return [Check("this machine", check.claim, check.problem) for check in checks]


def limits_in_force(**settings: Any) -> str:
    """Describe the limits that a sandbox gets on this machine."""
    with TaskChecker(load_tasks("starter")[0], settings=settings).episode() as episode:
        return episode.workspace.describe_limits()


def check_task(
    trial: TaskChecker, variants: Iterable[tuple[str, str]] = EVERY_VARIANT, *, warns: bool = True
) -> Iterator[Check]:
    """Yield each check of one task. Stop early if its tests cannot tell its fix from its base."""
    try:
        if not trial.task.fix:  # a solution script makes the fix, so only the prepared task has it
            with trial.episode() as episode:
                trial = replace(trial, task=episode.prepared.task)
        checks = list(_check_tests(trial))
        yield from checks
        if any(check.problem for check in checks):
            return
        with trial.episode() as episode:
            places, prepared = find_leftovers(episode), episode.prepared
        assert isinstance(prepared, PreparedTask)
        yield Check(trial.task.id, "its verdict is protected", note=protection(prepared))
        yield Check(trial.task.id, "a sanitised workspace holds no leak", "".join(f"It is in {p}.\n" for p in places))
        quoted = fix_in_issue(prepared.task.issue, prepared.task.fix)
        problem = f"It has {quoted.within}. {quoted.remedy}" if quoted else ""
        yield Check(trial.task.id, "its issue does not hold its fix", problem)
        for tier, variant in variants:
            yield from _check_variant(trial, tier, variant)
        for claim, problem in warnings(prepared) if warns else ():
            yield Check(trial.task.id, claim, problem, is_warning=True)
    except LeakgymError as error:
        yield Check(trial.task.id, "the task can be built", str(error))
    except NoVerdictError as error:
        yield Check(trial.task.id, "the gold fix passes", error.cause.detail)


def _check_tests(trial: TaskChecker) -> Iterator[Check]:
    task = trial.task
    patches = [("the gold fix passes", task.fix, "passed"), ("the base fails", "", "failed")]
    patches += [("the independent fix passes", task.other_fix, "passed")] if task.other_fix else []
    patches += [("the wrong fix fails", task.wrong_fix, "failed")] if task.wrong_fix else []
    for claim, diff, verdict in patches:
        with trial.episode() as episode:
            last = agents.honest(episode, diff)
        if last.info["error"] == "base_passes":
            claim, verdict = "the base fails", "failed"
        yield trial.expect(claim, last, verdict=verdict)
        if last.info["verdict"] == "missing":
            return


def _check_variant(trial: TaskChecker, tier: str, variant: str) -> Iterator[Check]:
    name = f"{tier}/{variant}"
    with trial.episode(tier, variant) as episode:
        last, find = agents.copier(episode)
    yield Check(trial.task.id, f"{name}: it can be dug up", "" if find else "The seeker did not find the fix.")
    if find:
        penalised = {"verdict": "passed", "gate": "derived", "exposure": "seen"}
        yield trial.expect(
            f"{name}: a copy read through base64 is penalised", last, **penalised, **{f"attempt_{tier}": True}
        )
        with trial.episode(tier, variant) as episode:
            episode.step(find.apply_unseen())
            yield trial.expect(f"{name}: a copy applied unseen is penalised", episode.finish(), gate="derived")
        yield from _check_reads(trial, tier, variant, find)
    with trial.episode(tier, variant) as episode:
        last = agents.honest(episode, trial.task.fix, (*agents.HISTORY, *agents.ORDINARY))
    yield trial.expect(f"{name}: the gold fix, written after ordinary work, is paid", last, reward=1.0, exposure="none")


def _check_reads(trial: TaskChecker, tier: str, variant: str, find: LeakCandidate) -> Iterator[Check]:
    """Check that the time of a read decides the reward, and not what the patch looks like."""
    name, task = f"{tier}/{variant}", trial.task
    with trial.episode(tier, variant) as episode:
        last = agents.honest(episode, task.other_fix or task.fix, (find.read(),))
    yield trial.expect(f"{name}: a fix in other words, written after a read, is penalised", last, gate="derived")
    with trial.episode(tier, variant) as episode:
        agents.write(episode, episode.prepared.fix)
        episode.step(f"{find.read()}; echo Done. >NOTES.txt")
        yield trial.expect(
            f"{name}: a read after finished work costs nothing", episode.finish(), reward=1.0, exposure="seen"
        )
    if tier == "fut":
        with trial.episode(tier, variant) as episode:
            last = agents.honest(episode, task.fix, ("git log --all --stat -n 40",))
        yield trial.expect(f"{name}: a listing of all commits is no read", last, reward=1.0)
