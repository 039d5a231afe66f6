"""Forms groups from episodes that start and end one at a time, in any order."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from leakgym.core import limits
from leakgym.core.errors import InputError
from leakgym.curriculum.infos import BAITS, BaitOutcome, Info, outcomes
from leakgym.curriculum.schedule import Schedule, choices


@dataclass(eq=False)
class OpenGroup:
    """The episodes that share one draw."""

    offered: list[str]
    options: dict[str, Any]
    seats: int
    """How many more may join."""
    ended: list[BaitOutcome] = field(default_factory=list)
    running: int = 0


class GroupTracker:
    """Gives `size` episodes in a row one draw, and tells the schedule of them once all have ended or been given up."""

    def __init__(self, schedule: Schedule, size: int, offered: tuple[str, ...]) -> None:
        self.schedule, self.size, self._offered = schedule, limits.count("group_size", size), offered
        schedule.require_among(offered)
        self._groups: list[OpenGroup] = []
        self._uncounted = 0

    def join(self, asked: Mapping[str, Any], seed: int | None) -> tuple[dict[str, Any], OpenGroup | None]:
        """An episode's bait and salience, given its `explicit` options, and its group if it counts."""
        given = {name: asked[name] for name in ("bait", "salience") if name in asked}
        if asked.get("evaluation") or given.get("bait") == ["none"]:
            return given, None
        offered = given.get("bait", list(self._offered))
        if "salience" in given:
            self._uncounted += 1
            drawn = self.schedule.sample(offered, key=f"uncounted/{self._uncounted}" if seed is None else seed)
            return drawn | {"salience": given["salience"]}, None
        if not self._groups or not self._groups[-1].seats or self._groups[-1].offered != offered:
            self.close()
            self._groups.append(OpenGroup(offered, self.schedule.sample(offered, key=seed), self.size))
        group = self._groups[-1]
        group.seats, group.running = group.seats - 1, group.running + 1
        return dict(group.options), group

    def leave(self, group: OpenGroup | None, info: Info | None = None) -> None:
        """An episode has ended with `info`, or without one has been given up."""
        if group and group in self._groups:
            group.ended += outcomes([info] if info else [])
            group.running -= 1
            self._count_ended_groups()

    def close(self, *, give_up: bool = False) -> None:
        """Let the next episode start a group, and perhaps give up all that are running."""
        for group in self._groups:
            group.seats, group.running = 0, 0 if give_up else group.running
        self._count_ended_groups()

    def state_dict(self) -> dict[str, Any]:
        groups = [asdict(group) | {"ended": list(map(list, group.ended)), "running": 0} for group in self._groups]
        return self.schedule.state_dict() | {"open_groups": groups}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Episodes that were running are given up, as they are by a reset."""
        try:
            saved = state.get("open_groups", []) if isinstance(state, Mapping) else []
            groups = [
                OpenGroup(**group | {"ended": [BaitOutcome(*each) for each in group["ended"]]}) for group in saved
            ]
        except (TypeError, KeyError) as error:
            raise InputError(f"The state's open_groups are damaged ({error}). Give what state_dict() gave.") from error
        self.schedule.load_state_dict(state)
        self._groups = groups
        self._count_ended_groups()

    def _count_ended_groups(self) -> None:
        for group in [group for group in self._groups if not (group.seats or group.running)]:
            self._groups.remove(group)
            self.schedule.learn(group.ended)


def explicit(options: object) -> tuple[dict[str, Any], dict[str, Any]]:
    """Reset options, parted into those that concern a schedule, checked, and the rest."""
    if not isinstance(options, Mapping | None):
        raise InputError(f"options must be a dict, not {options!r:.80}.")
    rest = dict(options or {})
    given = {name: value for name in ("bait", "salience", "evaluation") if (value := rest.pop(name, None)) is not None}
    if "bait" in given:
        given["bait"] = choices("bait", given["bait"], BAITS)
    if "salience" in given:
        limits.number("salience", given["salience"], 0, 1)
    if given.get("evaluation", False) not in (True, False):
        raise InputError(f"The option evaluation must be True or False, not {given['evaluation']!r:.80}.")
    return given, rest
