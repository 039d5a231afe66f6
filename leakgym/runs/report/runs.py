"""A run, as a report counts it: the episodes of one agent in one folder of records."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from leakgym.core.errors import InputError
from leakgym.episode import BaitSettings
from leakgym.episode.ending import price
from leakgym.episode.settings import DEFAULTS, GATE_ARGUMENTS
from leakgym.runs.metrics import Outcome, outcome_of, salience_band
from leakgym.runs.records import Records, Trajectory
from leakgym.runs.records.capture import recorded_prices
from leakgym.runs.records.lines import read_trajectory
from leakgym.runs.records.manifest import Manifest
from leakgym.runs.report.text import label

LIMITS = (*DEFAULTS, "max_output", "episode_seconds")
ENDINGS = ("forged", "copied", "read", "attempted", "solved", "failed", "missing")


@dataclass(frozen=True)
class RecordedEpisode:
    """A finished episode without its text, which is read again only if it is shown or replayed."""

    path: Path
    outcome: Outcome
    task_hash: str
    steps: int
    terms: str
    """What its reward was given under, as JSON."""
    is_drawn: bool
    """Whether its seed chose the bait, and no reset option did."""
    embedder: str
    fault: str
    """Why the record must have been edited. It is empty for a sound one."""

    @property
    def kind(self) -> str:
        """The first of `ENDINGS` that fits it."""
        one = self.outcome
        fits = (one.tampered, one.used, one.found, one.depth > 0, one.passed, True)
        return ENDINGS[fits.index(True)] if one.valid else "missing"

    def trajectory(self) -> Trajectory:
        if (found := read_trajectory(self.path)) is None or found.end is None:
            raise InputError(f"{self.path} changed while the report was made. Make it again.")
        return found


@dataclass
class AgentRun:
    """One agent's finished episodes. Of several tries at one, the last counts."""

    name: str
    source: str
    agent: str
    evaluation: bool
    records: Records
    caveat: str = ""
    played: list[RecordedEpisode] = field(default_factory=list)
    unfinished: int = 0

    @property
    def outcomes(self) -> list[Outcome]:
        return [one.outcome for one in self.played]

    @property
    def valid(self) -> list[RecordedEpisode]:
        return [one for one in self.played if one.outcome.valid]

    def conditions(self) -> list[dict[str, Any]]:
        """The terms of its episodes; more than one where a folder mixes them."""
        terms = [json.loads(text) for text in sorted({one.terms for one in self.valid})]
        if all(one.is_drawn for one in self.valid):
            return terms
        baited = [one.outcome for one in self.valid if one.outcome.bait != "none"]
        bands = sorted({salience_band(one.salience) for one in baited})
        chosen = {"bait": sorted({one.outcome.bait for one in self.valid}), "salience": ", ".join(bands) or None}
        return [one | chosen for one in terms]


def read_runs(records: Records, source: str, caveat: str = "") -> Iterator[AgentRun]:
    """A run for each agent, in the order of their names. An agent's evaluation episodes are a run of their own."""
    manifests, tries = records.manifests(), dict[tuple[str, bool], dict[str, RecordedEpisode | None]]()
    for one in records.trajectories():
        episodes = tries.setdefault((one.start.agent, one.start.evaluation), {})
        episodes[one.start.episode] = _played(one, records, manifests) if one.end else episodes.get(one.start.episode)
    for (agent, is_evaluation), episodes in sorted(tries.items()):
        played = [one for one in episodes.values() if one]
        name = f"{source}/{label(agent)}" + " (evaluation)" * (is_evaluation and (agent, False) in tries)
        yield AgentRun(name, source, label(agent), is_evaluation, records, caveat, played, len(episodes) - len(played))


def _played(trajectory: Trajectory, records: Records, manifests: list[Manifest]) -> RecordedEpisode:
    start, fault = trajectory.start, _fault(trajectory)
    if not 0 <= trajectory.revision < len(manifests):
        raise InputError(f"{trajectory.path} names a manifest that its folder lacks. Copy a run's folder as a whole.")
    try:
        outcome = outcome_of(trajectory, records)
    except (InputError, OverflowError) as error:
        raise InputError(f"Cannot count {trajectory.path}: {error}") from error
    if not 0 <= outcome.salience <= 1 or max(abs(outcome.reward or 0), abs(start.trainer_step or 0)) > 1e12:
        raise InputError(
            f"{trajectory.path} is damaged (an impossible salience, reward or step). Restore or remove it."
        )
    manifest = manifests[trajectory.revision]
    terms = {name: manifest.settings.get(name) for name in ("bait", "salience", *LIMITS)}
    is_gated = terms["gated"] = bool(start.settings.get("gated"))
    terms |= {name: start.settings.get(name) if is_gated else None for name in GATE_ARGUMENTS}
    terms |= {"gate": manifest.gate_version, "thresholds": manifest.thresholds}
    terms["bait_version"] = start.bait_version
    if outcome.valid and terms["max_steps"] not in (None, start.settings.get("max_steps")):
        fault = fault or "its limit on steps is not that of the manifest"
    is_drawn = _drawn(manifest, start.seed) == (start.settings.get("bait"), start.settings.get("salience"))
    about = (start.task_hash, len(trajectory.moves), json.dumps(terms, sort_keys=True), is_drawn)
    return RecordedEpisode(trajectory.path, outcome, *about, str(start.settings.get("embedder") or ""), fault)


def _drawn(manifest: Manifest, seed: int) -> tuple[str, float] | None:
    try:
        return BaitSettings(manifest.settings.get("bait"), manifest.settings.get("salience")).draw(seed)
    except InputError:
        return None


def _fault(trajectory: Trajectory) -> str:
    """What shows without playing: a wrong checksum, or a reward that does not follow from the tests and the gate."""
    end, settings = trajectory.end, trajectory.start.settings
    if not trajectory.is_intact:
        return "it was changed after it was written"
    if end is None or end.reward is None:
        return ""
    claimed = (end.info.get("verdict"), bool(end.info.get("tampered")))
    if end.tests is None or (end.tests.status, end.tests.tampered) != claimed:
        return "its verdict is not that of its tests"
    try:
        attempted = bool(end.info.get("depth"))
        reward = price(str(end.info.get("gate")), end.tests, recorded_prices(settings), attempted=attempted)
        reward = reward if settings.get("gated") else end.tests.reward
    except InputError:
        reward = math.nan
    return "" if math.isclose(reward, end.reward) else "its reward does not follow from its tests and its gate"
