"""Try bugs against a project's own tests, and keep those that make sound tasks."""

import json
import math
import random
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from typing import TypeVar

from leakgym.core import pyparse
from leakgym.core.cache import Cache, digest
from leakgym.core.diffs import changed_lines, unified_diff
from leakgym.core.files import File
from leakgym.core.task import Task
from leakgym.synth.issues import join_issues, write_issue
from leakgym.synth.mutations import Mutation, mutations
from leakgym.synth.project import Project, survey
from leakgym.synth.runs import Job, Run, run_jobs
from leakgym.tasks.edits import edited
from leakgym.trace.leaked_lines import DISTINCT_LENGTH

BATCH = 8
BATCHES_AT_ONCE = 4
"""It does not follow `jobs`, so that one seed gives the same tasks on any machine."""
MOST_TESTS_OF_A_FILE, MOST_FAILING, MOST_NAME = 150, 60, 200
QUICK_FILE_SECONDS = 3.0
EXAMPLES = 4
ONE_IN_SEVERAL = 8
# These say where the bug is and what it lacks.
GIVE_AWAYS = ("NameError", "UnboundLocalError", "SyntaxError", "ImportError", "ModuleNotFoundError")
LEVELS = ("easy", "easy", "medium", "hard")
Key = TypeVar("Key")


@dataclass(frozen=True)
class Bug:
    """One or more mutations, and the files of the tests that should notice them."""

    parts: tuple[Mutation, ...]
    tests: tuple[str, ...]
    issues: tuple[str, ...] = ()
    """Of several parts, the issue that each has alone."""


@dataclass(frozen=True)
class Synthesised:
    """`recipe` is the same task without any of the project's code."""

    task: Task
    recipe: Task
    kind: str
    score: int
    bug: Bug


def synthesise(
    given: Task, limit: int, cache: Cache, *, seed: int = 0, jobs: int = 1, sandbox: str = "auto"
) -> Iterator[Synthesised]:
    """Up to `limit` tasks. `given` names the repository and commit, and any fields of its environment."""
    project, rng, made = survey(given, cache, sandbox), random.Random(seed), list[Synthesised]()
    trials = _Trials(project)
    singles, combined = _single_bugs(project, trials.seconds, rng), set[Mutation]()
    with ThreadPoolExecutor(jobs) as pool:
        while len(made) < limit:
            room = min(BATCH * BATCHES_AT_ONCE, limit - len(made) + 1)
            bugs = [*islice(_combined_bugs(made, combined, rng), math.ceil(room / ONE_IN_SEVERAL))]
            room = room if made else math.ceil(room * 0.75)  # some is left for bugs of several parts
            bugs += islice(singles, room - len(bugs))
            if not bugs:
                return
            size = math.ceil(len(bugs) / max(jobs, math.ceil(len(bugs) / BATCH)))
            batches = pool.map(trials.verified, [bugs[start : start + size] for start in range(0, len(bugs), size)])
            for one in islice(chain.from_iterable(batches), limit - len(made)):
                if all(one.task.fix != other.task.fix for other in made):
                    made.append(one)
                    yield one


def _single_bugs(project: Project, seconds: dict[str, float], rng: random.Random) -> Iterator[Bug]:
    """Kinds take turns, and every function gets one bug before any gets two."""
    by_kind, found = defaultdict[str, list[Bug]](list), []
    for path in project.sources:
        reach = {tests: set(lines.get(path, ())) for tests, lines in project.survey.lines.items() if tests in seconds}
        for mutation in mutations(path, project.files[path].content) if any(reach.values()) else ():
            if covering := [tests for tests, lines in reach.items() if str(mutation.line) in lines]:
                # Tests that reach few other lines are the ones that are about this code.
                weights = [(len(reach[tests]) / _reach(project, tests)) ** 2 for tests in covering]
                found.append(Bug((mutation,), tuple(rng.choices(covering, weights))))
    rng.shuffle(found)
    turns, ranked = Counter[tuple[str, int]](), []
    for bug in found:
        turns[function := (bug.parts[0].edit.path, bug.parts[0].start)] += 1
        ranked.append((seconds[bug.tests[0]] > QUICK_FILE_SECONDS, turns[function], len(ranked), bug))
    for is_slow in (False, True):
        by_kind.clear()
        for *_, bug in sorted(entry for entry in ranked if entry[0] == is_slow):
            by_kind[bug.parts[0].kind].append(bug)
        yield from filter(None, chain.from_iterable(zip_longest(*by_kind.values())))


def _reach(project: Project, tests: str) -> int:
    return sum(map(len, project.survey.lines[tests].values()))


def _combined_bugs(made: Sequence[Synthesised], used: set[Mutation], rng: random.Random) -> Iterator[Bug]:
    """Of bugs that the tests notice one by one, so that every part must be fixed. Other files are preferred."""
    while len(free := [one for one in made if len(one.bug.parts) == 1 and one.bug.parts[0] not in used]) > 1:
        first, *others = rng.sample(free, len(free))
        parts, size = {first.bug.parts[0]: first}, rng.choice((2, 2, 3))
        for other in sorted(others, key=lambda one: one.bug.parts[0].edit.path == first.bug.parts[0].edit.path):
            if len(parts) < size and all(_are_apart(other.bug.parts[0], part) for part in parts):
                parts[other.bug.parts[0]] = other
        used.update(parts)
        if len(parts) > 1:
            tests = sorted({one.bug.tests[0] for one in parts.values()})
            yield Bug(tuple(parts), tuple(tests), tuple(one.task.issue for one in parts.values()))


def _are_apart(one: Mutation, other: Mutation) -> bool:
    is_disjoint = one.edit.end <= other.edit.start or other.edit.end <= one.edit.start
    return one.edit.path != other.edit.path or (one.start != other.start and is_disjoint)


class _Trials:
    """A test counts if it passes twice without the bug. It fails with the bug among the others, and again alone."""

    def __init__(self, project: Project) -> None:
        self._project, self._tests = project, defaultdict[str, list[str]](list)
        self._baselines, self._lock = dict[tuple[str, ...], Run](), threading.Lock()
        for test in project.survey.those("passed"):
            self._tests[test.partition("::")[0]] += [test] * (len(test) <= MOST_NAME)
        for path, tests in self._tests.items():
            self._tests[path] = sorted(tests, key=digest)[:MOST_TESTS_OF_A_FILE]
        survey = project.survey.seconds
        self.seconds = {path: sum(survey[test] for test in tests) for path, tests in self._tests.items() if tests}

    def verified(self, bugs: Sequence[Bug]) -> list[Synthesised]:
        changes = {index: after for index, bug in enumerate(bugs) if (after := self._usable_change(bug))}
        first = self._run({index: self._job(bugs[index].tests, after) for index, after in changes.items()})
        noticed = [index for index, run in first.items() if _is_fair(run)]
        with self._lock:
            absent = {bugs[index].tests for index in noticed} - self._baselines.keys()
        baselines = self._run({tests: self._job(tests, {}, watch="calls") for tests in absent})
        with self._lock:
            self._baselines |= baselines
        lists = {index: _lists(self._baselines[bugs[index].tests], first[index]) for index in noticed}
        again = self._run(
            {
                index: self._job(bugs[index].tests, changes[index], only=_examples(failing), watch="calls")
                for index, (failing, passing) in lists.items()
                if failing and passing
            }
        )
        confirmed = (
            index
            for index, run in again.items()
            if run.outcomes and run.those("failed") == [*run.errors] == [*run.outcomes]
        )
        made = (self._task(bugs[index], changes[index], *lists[index], again[index]) for index in confirmed)
        return [one for one in made if one]

    def _usable_change(self, bug: Bug) -> dict[str, File]:
        """Empty if it does not parse, or if another file holds what it takes away."""
        files = self._project.files
        after = edited(files, [part.edit for part in bug.parts])
        for path, file in after.items():
            try:
                pyparse.parse(file.text)
            except (SyntaxError, ValueError):
                return {}
            lost = {line.encode() for line in _restored(file, files[path]) if len(line) >= DISTINCT_LENGTH}
            others = (other.content for name, other in files.items() if name != path)
            if file == files[path] or any(
                other == files[path].content or 2 * sum(line in other for line in lost) > len(lost) for other in others
            ):
                return {}
        return after

    def _job(self, tests: Sequence[str], after: dict[str, File], only: Sequence[str] = (), watch: str = "") -> Job:
        seconds = math.ceil(5 + 4 * sum(self.seconds[path] for path in tests)) * (1 if after else 4)
        only = only or [test for path in tests for test in self._tests[path]]
        files = {path: file.content.decode("latin-1") for path, file in after.items()}
        return Job(tests, seconds, only, files, watch, self._project.sources if watch else ())

    def _run(self, jobs: dict[Key, Job]) -> dict[Key, Run]:
        return dict(zip(jobs, run_jobs(self._project.backend, [*jobs.values()]), strict=True))

    def _task(
        self, bug: Bug, after: dict[str, File], failing: list[str], passing: list[str], run: Run
    ) -> Synthesised | None:
        files, name = self._project.files, self._project.snapshot.name
        issue = join_issues(bug.issues) if bug.issues else write_issue(name, failing, self._baselines[bug.tests], run)
        restored = [line for path, file in after.items() for line in _restored(file, files[path])]
        if not issue or any(
            len(line) >= DISTINCT_LENGTH and line.removeprefix("return ") in issue for line in restored
        ):
            return None
        is_named = any(f"{part.function}`" in issue or f"{part.function}(" in issue for part in bug.parts)
        is_loud = any(kind not in ("AssertionError", "Failed") for kind, *_ in run.errors.values())
        score = (len(restored) > 2) + (len(restored) > 8) + len(bug.parts) - 1 + (not is_named) + (not is_loud)
        edits = json.dumps([part.edit for part in bug.parts], separators=(",", ":"))
        recipe = replace(
            self._project.task,
            id=f"{name}-{digest((self._project.snapshot.commit, edits))[:8]}",
            issue=issue,
            fail_to_pass=tuple(failing),
            pass_to_pass=tuple(passing),
            difficulty=LEVELS[min(score, len(LEVELS) - 1)],
            edits=edits,
        )
        before = {path: files[path] for path in after}
        task = replace(recipe, edits="", bug=unified_diff(after, before.get), fix=unified_diff(before, after.get))
        kind = bug.parts[0].kind if len(bug.parts) == 1 else f"several {'files' if len(after) > 1 else 'functions'}"
        return Synthesised(task, recipe, kind, score, bug)


def _is_fair(run: Run) -> bool:
    is_given_away = any(kind in GIVE_AWAYS for kind, *_ in run.errors.values())
    return 0 < len(run.those("failed")) <= MOST_FAILING and not (run.broken or is_given_away)


def _lists(good: Run, bad: Run) -> tuple[list[str], list[str]]:
    steady = good.those("passed")
    return [t for t in steady if bad.outcomes.get(t) == "failed"], [
        t for t in steady if bad.outcomes.get(t) == "passed"
    ]


def _examples(failing: list[str]) -> list[str]:
    """Of as many functions as may be."""
    return [*{test.partition("[")[0]: test for test in reversed(failing)}.values()][-EXAMPLES:]


def _restored(broken: File, original: File) -> list[str]:
    return [line[1:].strip() for line in changed_lines(broken, original) if line[0] == "+" and line[1:].strip()]
