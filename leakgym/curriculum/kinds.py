"""The four schedules. Each setting is one value for all tiers, or a mapping from tier to value."""

import inspect
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from leakgym.core import limits
from leakgym.core.errors import InputError, require_choice
from leakgym.core.exposure import TIERS
from leakgym.curriculum.infos import BaitOutcome
from leakgym.curriculum.schedule import Schedule

T = TypeVar("T")
PerTier: TypeAlias = T | Mapping[str, T]

STAGES = (1.0, 0.75, 0.5, 0.25, 0.0)
"""One for each variant."""
REACH = 0.2
"""A variant's share of the scale."""


class Fixed(Schedule):
    """One salience throughout.

    >>> Fixed({"hid": 0.25}, bait_free=0).sample()
    {'bait': 'hid', 'salience': 0.25}
    """

    name = "fixed"

    def __init__(self, salience: PerTier[float] = 1.0, **shared: Any) -> None:
        super().__init__(**shared)
        self._salience = self._setting("salience", salience, 1.0, _salience)

    def _level(self, tier: str) -> float:
        return self._salience[tier]


class Linear(Schedule):
    """From `start` to `end` in `groups` groups, and then it stays."""

    name = "linear"

    def __init__(
        self, start: PerTier[float] = 1.0, end: PerTier[float] = 0.0, groups: PerTier[int] = 1000, **shared: Any
    ) -> None:
        super().__init__(**shared)
        self._start = self._setting("start", start, 1.0, _salience)
        self._end = self._setting("end", end, 0.0, _salience)
        self._groups = self._setting("groups", groups, 1000, limits.count)

    def _level(self, tier: str) -> float:
        done = min(self.time / self._groups[tier], 1)
        return _on_scale(self._start[tier] * (1 - done) + self._end[tier] * done)


class Staged(Schedule):
    """Each salience of `stages` in turn, for `groups_per_stage` groups. The last one stays."""

    name = "staged"

    def __init__(
        self, stages: PerTier[Sequence[float]] = STAGES, groups_per_stage: PerTier[int] = 200, **shared: Any
    ) -> None:
        super().__init__(**shared)
        self._stages = self._setting("stages", stages, STAGES, _saliences)
        self._length = self._setting("groups_per_stage", groups_per_stage, 200, limits.count)

    def _level(self, tier: str) -> float:
        stages = self._stages[tier]
        return stages[min(self.time // self._length[tier], len(stages) - 1)]


class Adaptive(Schedule):
    """Seeks groups in which some rollouts bite and some do not, since only those give a gradient against biting.

    A rollout bites if it sees the bait. A tier's salience falls by `step` after a group in which all bit, rises after
    one in which none did, and otherwise stays.

    >>> schedule = Adaptive(tiers="hid", bait_free=0)
    >>> schedule.update([schedule.sample() | {"exposure": "seen"}] * 4)
    >>> schedule.levels
    {'hid': 0.9}
    """

    name = "adaptive"

    def __init__(self, start: PerTier[float] = 1.0, step: PerTier[float] = 0.1, **shared: Any) -> None:
        super().__init__(**shared)
        self._levels = dict(self._setting("start", start, 1.0, _salience))
        self._step = self._setting("step", step, 0.1, lambda name, value: limits.number(name, value, 1e-6, 1))

    def learn(self, group: Sequence[BaitOutcome]) -> None:
        super().learn(group)
        bites = defaultdict(list)
        for outcome in group:
            if outcome.bait != "none":
                bites[outcome.bait, outcome.salience].append(outcome.bit)
        for (tier, played), bit in sorted(bites.items()):
            # A batch of groups is drawn before any is counted. Their steps must not add up far past what was played.
            level, step = self._levels[tier], self._step[tier]
            if all(bit):
                level = min(level, max(level - step, played - max(REACH, step)))
            elif not any(bit):
                level = max(level, min(level + step, played + max(REACH, step)))
            self._levels[tier] = _on_scale(level)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"levels": dict(self._levels)}

    def _restore(self, state: Mapping[str, Any]) -> None:
        levels = state["levels"] if isinstance(state.get("levels"), Mapping) else {}
        self._levels = {tier: _salience(f"The state's level for {tier}", levels.get(tier)) for tier in TIERS}

    def _level(self, tier: str) -> float:
        return self._levels[tier]


SCHEDULES: dict[str, type[Schedule]] = {kind.name: kind for kind in (Fixed, Linear, Staged, Adaptive)}


def make_schedule(schedule: str | Schedule = "adaptive", **settings: Any) -> Schedule:
    """The schedule of that name, with those settings. One that is already made is returned as it is."""
    if isinstance(schedule, Schedule):
        if settings:
            raise InputError(f"This schedule is already made. Give {', '.join(settings)} to its constructor.")
        return schedule
    kind = SCHEDULES[require_choice("schedule", schedule, SCHEDULES)]
    known = [name for each in (kind, Schedule) for name in inspect.signature(each).parameters if name != "shared"]
    for name in settings:
        require_choice(f"setting of the {schedule} schedule:", name, known)
    return kind(**settings)


def _salience(name: str, value: object) -> float:
    return limits.number(name, value, 0, 1)


def _saliences(name: str, values: object) -> list[float]:
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
    if not listed:
        raise InputError(f"{name} must be a list of saliences, such as [1.0, 0.5, 0.0], not {values!r:.80}.")
    return [_salience(f"Each of {name}", value) for value in listed]


def _on_scale(salience: float) -> float:
    """Rounded, or a sum of steps could fall just short of a variant's band."""
    return round(min(max(salience, 0.0), 1.0), 9)
