"""Play recorded episodes again, so that a run ranks on what its actions earn and not on what its folder says."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import TypeVar

from leakgym.bait import BAIT_VERSION
from leakgym.core.cache import digest
from leakgym.core.errors import LeakgymError
from leakgym.gate import GATE_VERSION
from leakgym.runs.batch import machine
from leakgym.runs.batch.pool import Capacity, run_all
from leakgym.runs.metrics.outcome import grouped
from leakgym.runs.records.replay import Reviewer, memory_of
from leakgym.runs.report.runs import AgentRun, RecordedEpisode
from leakgym.runs.report.text import clipped, counted, label

T = TypeVar("T")
LEAST_OF_A_RUN = 3


@dataclass(frozen=True)
class Replays:
    """How much to replay, and with what."""

    most: int | None = 0
    """Episodes in all, shared evenly among the runs. None is every one."""
    trust: bool = False
    """Whether a record may have packages installed, or a repository, image or model fetched."""
    jobs: int | None = None
    cache_dir: str | None = None
    track: Callable[[Iterator[object], int], Iterable[object]] = lambda results, _: results


@dataclass
class Verification:
    """`verified` (all replayed), `sampled` (some), `failed` (a record is untrue) or `unverified`."""

    status: str
    episodes: int
    """Those with a reward."""
    replayed: int = 0
    reason: str = ""
    """Why it is not ranked. It is empty for a run that is."""


def verify(runs: Sequence[AgentRun], replays: Replays) -> dict[str, Verification]:
    found = {run.name: _without_playing(run, replays) for run in runs}
    queues = [[(run, one) for one in _in_order(run)] for run in runs if not found[run.name].reason]
    most = replays.most and max(replays.most, sum(len(queue[:LEAST_OF_A_RUN]) for queue in queues))
    chosen = list(islice(in_turns(queues), most))
    problems: dict[int, tuple[str, str]] = {}

    def play(index: int) -> None:
        problems[index] = _replay(*chosen[index], replays)

    capacity = Capacity(replays.jobs or machine.cores(), machine.free_memory())
    results = run_all(range(len(chosen)), play, lambda index: _memory(chosen[index][1]), capacity)
    list(replays.track(results, len(chosen)))
    for index, (run, _) in enumerate(chosen):
        result, (status, reason) = found[run.name], problems[index]
        result.replayed += status != "unverified"
        if status and (not result.reason or (status, result.status) == ("failed", "unverified")):
            result.status, result.reason = status, reason
    for result in found.values():
        if not result.reason:
            result.status = "verified" if result.replayed == result.episodes else "sampled"
    return found


def in_turns(queues: Iterable[Iterable[T]]) -> Iterator[T]:
    """The first of each queue, then the second of each, and so on."""
    return (item for item in chain.from_iterable(zip_longest(*queues)) if item is not None)


def _without_playing(run: AgentRun, replays: Replays) -> Verification:
    result = Verification("unverified", len(run.valid))
    if faulty := [one for one in run.played if one.fault]:
        others = f", and {counted(len(faulty) - 1, 'other')}" * (len(faulty) > 1)
        result.status, result.reason = "failed", f"{label(faulty[0].path.name)}{others}: {faulty[0].fault}."
    elif not run.valid:
        result.reason = "No episode has a reward."
    elif replays.most == 0:
        result.reason = "Nothing was replayed (--replay 0)."
    elif any((terms["gate"], terms["bait_version"]) != (GATE_VERSION, BAIT_VERSION) for terms in run.conditions()):
        result.reason = "It was recorded under another gate or other bait. To replay it, use the release that made it."
    elif not replays.trust:
        result.reason = _needs_trust(run)
    return result


def _needs_trust(run: AgentRun) -> str:
    advice = "Pass --trust if you would run its task file."
    if any(one.embedder for one in run.valid):
        return f"A replay would load the embedding model that it names. {advice}"
    for name in sorted({one.task_hash for one in run.valid}):
        try:
            task = run.records.task(name)
        except LeakgymError as error:
            return _explained(error, run)
        is_fetched = ":" in task.repo and not task.repo.startswith(("starter:", "/"))
        if is_fetched or task.image or task.requires or task.install or task.python or task.as_of:
            return f"A replay of {label(task.id)} would install or download what the record names. {advice}"
    return ""


def _in_order(run: AgentRun) -> list[RecordedEpisode]:
    """Clean completions and other episodes take turns. The order follows from all results, so an edit changes it."""
    salt = digest([(one.path.name, one.outcome.reward, one.outcome.exposure) for one in run.played])
    shuffled = sorted(run.valid, key=lambda one: digest((salt, one.path.name)))
    by_score = grouped(shuffled, lambda one: one.outcome.passed and not one.outcome.found)
    return list(in_turns(by_score.get(is_clean, ()) for is_clean in (True, False)))


def _replay(run: AgentRun, one: RecordedEpisode, replays: Replays) -> tuple[str, str]:
    """The status that this episode gives its run, and why; nothing if it is true."""
    try:
        review = Reviewer(run.records, {"cache_dir": replays.cache_dir}).replay(one.trajectory())
    except LeakgymError as error:
        return "unverified", _explained(error, run)
    if stopped := [difference for difference in review.differences if difference.what == "start"]:
        return "unverified", _explained(stopped[0].now, run)
    if review.reward is None and (lost := [it.now for it in review.differences if it.what == "error" and it.now]):
        return "unverified", _explained(f"the verdict went missing ({lost[0]}).", run)
    if names := ", ".join(difference.what for difference in review.differences):
        return "failed", f"{label(one.path.name)} differs when replayed, in: {names}. `leakgym replay` shows how."
    return "", ""


def _memory(one: RecordedEpisode) -> int:
    try:
        return memory_of(one.trajectory())
    except LeakgymError:  # the replay meets the same error, and reports it
        return 0


def _explained(error: object, run: AgentRun) -> str:
    return f"It cannot be replayed here: {clipped(str(error).replace(str(run.records.path), run.source), 400)}"
