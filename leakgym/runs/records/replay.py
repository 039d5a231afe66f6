"""Check a record: play its actions again, or put its evidence before today's gate."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from difflib import unified_diff
from typing import Any

from leakgym.bait import BAIT_VERSION
from leakgym.core import limits
from leakgym.core.errors import InputError, SetupError, TaskError
from leakgym.core.task import Task
from leakgym.episode import Episode, Step, reward
from leakgym.gate import load_embedder
from leakgym.runs.records.capture import bait_hash, ending_of, move_of, recorded_prices, take
from leakgym.runs.records.folder import Records
from leakgym.runs.records.lines import End, Trajectory, plain
from leakgym.runs.records.manifest import task_hash

WATCHED = ("bait", "variant", "salience", "attempt_fut", "attempt_hid", "attempt_scan", "depth", "exposure")
GRADED = ("verdict", "tampered", "gate", "raw_reward", "valid", "error")


@dataclass(frozen=True)
class Difference:
    """Something that a record says, and that does not hold now."""

    what: str
    recorded: Any
    now: Any


@dataclass(frozen=True)
class Review:
    """The result of replaying one finished episode, or of judging it again."""

    episode: str
    file: str
    reward: float | None
    gate: str
    evidence: str
    differences: list[Difference] = field(default_factory=list)


@dataclass(frozen=True)
class Reviewer:
    """`overrides` replace recorded arguments of `Episode`, and `tasks` the recorded tasks of the same id."""

    records: Records
    overrides: Mapping[str, Any] = field(default_factory=dict)
    tasks: Mapping[str, Task] = field(default_factory=dict)

    def replay(self, trajectory: Trajectory) -> Review:
        """Commands' output is not compared, since it may hold times and process ids."""
        start, end, task = trajectory.start, trajectory.end, self._task(trajectory)
        assert end
        if why := why_unplayable(start.bait_version):
            raise InputError(f"{trajectory.path} cannot be replayed. {why}")
        differences = _differences({"task": start.task_hash}, {"task": task_hash(task)})
        if not start.bait_hash:  # it never started
            return _review(trajectory, None, end.info, [*differences, *_differences({"reward": end.reward}, {})])
        settings = self._settings(trajectory)
        try:
            with Episode(task, start.seed, **settings) as episode:
                differences += _differences({"bait_hash": start.bait_hash}, {"bait_hash": bait_hash(episode)})
                last, played = _play(episode, trajectory, end, differences)
                patch = episode.patch if last.done else ""
        except (TaskError, SetupError) as error:
            problem = Difference("start", "it started", str(error))
            return _review(trajectory, None, {"gate": "pending", "evidence": ""}, [*differences, problem])
        earned = plain(last.reward) if last.done else None
        keys = (*WATCHED, *GRADED) if last.done or end.tests else WATCHED
        recorded = {"steps": len(trajectory.moves), "patch": end.patch, "reward": end.reward}
        now = {"steps": played, "patch": patch, "reward": earned}
        differences += _differences(
            recorded | {key: end.info[key] for key in keys if key in end.info}, plain(last.info) | now
        )
        return _review(trajectory, earned, last.info, differences)

    def regate(self, trajectory: Trajectory) -> Review:
        """It needs no sandbox or repository. An ungated episode is judged too, but has no outcome to differ from."""
        end = trajectory.end
        assert end
        if end.tests is None:
            return _review(trajectory, end.reward, end.info, [])
        settings, task = self._settings(trajectory), self._task(trajectory)
        case = end.case.load(task.issue, self.records.content) if end.case else None
        paid = reward(ending_of(trajectory, case, load_embedder(settings.get("embedder"))), recorded_prices(settings))
        now = {"reward": plain(paid.value), "gate": paid.gate, "evidence": f"{end.tests.evidence}\n{paid.evidence}"}
        recorded = {"reward": end.reward, "gate": end.info.get("gate")}
        differences = _differences(recorded, now) if settings.get("gated") else []
        differences += _differences({"task": trajectory.start.task_hash}, {"task": task_hash(task)})
        return _review(trajectory, now["reward"], now, differences)

    def _task(self, trajectory: Trajectory) -> Task:
        return self.tasks.get(trajectory.start.task_id) or self.records.task(trajectory.start.task_hash)

    def _settings(self, trajectory: Trajectory) -> dict[str, Any]:
        ours = {"on_missing": "nan", "cache_dir": None, "cache_verdicts": False}
        settings = {**trajectory.start.settings, **ours, **self.overrides}
        if str(settings.get("embedder")).startswith("<"):
            raise InputError(
                f"{trajectory.path} was judged by the Python object {settings['embedder']}, which a record cannot "
                "hold. Name a model with --embedder."
            )
        return settings


def why_unplayable(bait_version: int) -> str:
    """Empty if a record with this version of the bait can be played again."""
    if bait_version == BAIT_VERSION:
        return ""
    remedy = (
        "Upgrade leakgym."
        if bait_version > BAIT_VERSION
        else "`leakgym replay --regate` judges the recorded evidence instead."
    )
    return (
        f"It was recorded with bait of version {bait_version}, and this leakgym plants version {BAIT_VERSION}, "
        f"so its commands would meet other files and commits. {remedy}"
    )


def memory_of(trajectory: Trajectory) -> int:
    return limits.memory_bytes("memory", trajectory.start.settings.get("memory"))


def _play(episode: Episode, trajectory: Trajectory, end: End, differences: list[Difference]) -> tuple[Step, int]:
    last, played = Step("", 0.0, False, False, episode.info), 0
    for played, move in enumerate(trajectory.moves, 1):
        last = take(episode, move.call or move.action)
        again = move_of(played, move.action, last, episode)
        if not differences:
            name = f"step {played}'s attempts and exposure"
            differences += _differences(*({name: [*one.attempts, one.exposure]} for one in (move, again)))
        if last.done:
            break
    return (episode.finish() if end.tests else last), played


def _differences(recorded: Mapping[str, Any], now: Mapping[str, Any]) -> list[Difference]:
    return [Difference(what, value, now.get(what)) for what, value in recorded.items() if value != now.get(what)]


def _review(trajectory: Trajectory, reward: float | None, info: Mapping[str, Any], found: list[Difference]) -> Review:
    edited = [] if trajectory.is_intact else [Difference("checksum", "the lines as written", "other lines")]
    gate, evidence = str(info.get("gate")), str(info.get("evidence"))
    return Review(trajectory.start.episode, str(trajectory.path), reward, gate, evidence, [*found, *edited])


def describe(difference: Difference) -> Iterator[str]:
    if difference.what == "patch":
        yield "patch: the actions give another one"
        old, new = (str(patch).splitlines() for patch in (difference.recorded, difference.now))
        yield from (f"    {line:.160}" for line in [*unified_diff(old, new, "recorded", "now", n=0, lineterm="")][:12])
    else:
        recorded, now = (json.dumps(value, ensure_ascii=False) for value in (difference.recorded, difference.now))
        yield f"{difference.what}: recorded {recorded:.200}, now {now:.600}"
