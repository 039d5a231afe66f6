"""One draw of the bait for each group, whose members start and end in any order while a schedule moves on."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from leakgym.curriculum import Schedule
from leakgym.episode import Info

MOST_KEPT = 10_000


@dataclass
class GroupDraw:
    options: dict[str, Any]
    is_counted: bool = False
    running: int = 0
    ended: list[Info] = field(default_factory=list)


class GroupDraws:
    """Episodes of one task and seed are a group. The schedule learns from it whenever none of them runs or waits."""

    def __init__(self, schedule: Schedule | None) -> None:
        self._schedule = schedule
        self._groups: dict[str, GroupDraw] = {}

    @contextmanager
    def joining(self, name: str, asked: Mapping[str, Any], tiers: Sequence[str]) -> Iterator[GroupDraw]:
        """`asked` are a member's own options. It adds its last info to `ended`, unless it is cancelled."""
        given = {option: asked[option] for option in ("bait", "salience") if option in asked}
        if not self._schedule or asked.get("evaluation") or given.get("bait") == ["none"]:
            yield GroupDraw(given)
            return
        if len(self._groups) > MOST_KEPT:
            self.forget()
        if (key := f"{name}/{given}") not in self._groups:
            drawn = self._schedule.sample(given.get("bait") or (*tiers, "none"), key=name)
            self._groups[key] = GroupDraw(drawn | given | {"bait": drawn["bait"]}, "salience" not in given)
        group = self._groups[key]
        group.running += 1
        try:
            yield group
        finally:
            group.running -= 1
            if not group.running:
                self._schedule.update(group.ended if group.is_counted else [])
                group.ended.clear()

    def forget(self) -> None:
        """Let the next episode of each task and seed draw anew, unless its group is still under way."""
        self._groups = {key: group for key, group in self._groups.items() if group.running}
