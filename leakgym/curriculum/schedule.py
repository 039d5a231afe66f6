"""What all schedules share: the draw, the clock and the saved state."""

import copy
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

from leakgym.core import limits
from leakgym.core.errors import InputError, require_choice
from leakgym.core.exposure import TIERS
from leakgym.curriculum.infos import BAITS, BaitOutcome, Infos, outcomes

VERSION = 1
T = TypeVar("T")


class Schedule(ABC):
    """Chooses a tier and a salience for each group of rollouts.

    Args:
        tiers: The tiers to draw from. By default, those that a per-tier setting names, or else all.
        bait_free: The share of groups that get no bait.
        seed: With the number of earlier draws, it decides each draw.
    """

    name: ClassVar[str]

    def __init__(self, *, tiers: str | Iterable[str] | None = None, bait_free: float = 0.2, seed: int = 0) -> None:
        self._chosen_tiers = None if tiers is None else choices("tier", tiers, TIERS)
        self._per_tier: dict[str, dict[str, Any]] = {}
        self._named_tiers: set[str] = set()
        self.bait_free = limits.number("bait_free", bait_free, 0, 1)
        self.seed = limits.count("seed", seed, 0)
        self.time = 0
        """How many groups have been counted."""
        self._draws = 0

    @property
    def tiers(self) -> list[str]:
        return self._chosen_tiers or [tier for tier in TIERS if tier in self._named_tiers] or list(TIERS)

    @property
    def levels(self) -> dict[str, float]:
        """Each tier's salience at this time."""
        return {tier: self._level(tier) for tier in self.tiers}

    def sample(self, bait: str | Iterable[str] | None = None, *, key: int | str | None = None) -> dict[str, Any]:
        """`bait` and `salience` for one group, to give as reset options or as arguments of `Episode`.

        `bait` narrows the choice, and a group can be bait-free only if it includes "none". A draw with a `key` changes
        nothing, and is the same in every copy of the schedule.
        """
        offered = BAITS if bait is None else choices("bait", bait, BAITS)
        rng = random.Random(f"{self.seed}/draw/{self._draws}" if key is None else f"{self.seed}/key/{key}")
        self._draws += key is None
        tiers = [tier for tier in self.tiers if tier in offered] or [tier for tier in offered if tier != "none"]
        is_free = rng.random() < self.bait_free and "none" in offered
        tier = rng.choice(tiers or self.tiers)
        return {"bait": "none" if is_free or not tiers else tier, "salience": self._level(tier)}

    def update(self, infos: Infos, *, evaluation: bool = False) -> None:
        """Count one group, from its episodes' last infos: a list of them, or a vector env's batch.

        It ignores episodes that are missing or still running, and those whose info has a true `evaluation`. A group
        of nothing else takes no time.
        """
        self.learn([] if evaluation else outcomes(infos))

    def learn(self, group: Sequence[BaitOutcome]) -> None:
        """`update`, for infos that have already been read."""
        self.time += bool(group)

    def require_among(self, offered: Iterable[str]) -> None:
        """Refuse an env that plants bait, but in none of this schedule's tiers."""
        tiers = [bait for bait in offered if bait != "none"]
        if tiers and not set(tiers) & set(self.tiers):
            raise InputError(
                f"The schedule draws {' or '.join(self.tiers)}, and this env plants only {' or '.join(tiers)}. "
                "Leave out the schedule's tiers, or use leakgym/Gated-v0 without bait=."
            )

    def state_dict(self) -> dict[str, Any]:
        """All that `load_state_dict` needs, in JSON's types."""
        progress = {"seed": self.seed, "time": self.time, "draws": self._draws}
        return {"version": VERSION, "schedule": self.name, "settings": self._settings(), **progress}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from where a schedule of the same kind and settings stood. A state that is refused changes nothing."""
        if not isinstance(state, Mapping) or not isinstance(state.get("settings"), Mapping):
            raise InputError(f"{state!r:.80} is not a schedule's state. Give what state_dict() returned.")
        if limits.count("The state's version", state.get("version")) > VERSION:
            raise InputError(f"This state has version {state['version']}, and {VERSION} is known. Upgrade leakgym.")
        saved = {"schedule": state.get("schedule"), **state["settings"]}
        for name, value in {"schedule": self.name, **self._settings()}.items():
            if saved.get(name) != value:
                raise InputError(
                    f"This state was saved with {name}={saved.get(name)!r}, not {value!r}. "
                    "Make the schedule as it was made then."
                )
        progress = [limits.count(f"The state's {name}", state.get(name), 0) for name in ("seed", "time", "draws")]
        self._restore(state)
        self.seed, self.time, self._draws = progress

    def __repr__(self) -> str:
        return f"<{type(self).__name__} after {self.time} groups: {self.levels}>"

    @abstractmethod
    def _level(self, tier: str) -> float: ...

    def _restore(self, state: Mapping[str, Any]) -> None:  # noqa: B027
        """Take what this kind added to its state."""

    def _settings(self) -> dict[str, Any]:
        return copy.deepcopy({"tiers": self.tiers, "bait_free": self.bait_free, **self._per_tier})

    def _setting(self, name: str, given: object, default: object, check: Callable[[str, Any], T]) -> dict[str, T]:
        """A value for each tier, from one for all or from a mapping of some."""
        if not isinstance(given, Mapping):
            values = dict.fromkeys(TIERS, check(name, given))
        else:
            self._named_tiers.update(require_choice(f"tier in {name}", tier, TIERS) for tier in given)
            values = {tier: check(f"{name} for {tier}", given.get(tier, default)) for tier in TIERS}
        self._per_tier[name] = values
        return values


def choices(what: str, given: object, known: Sequence[str]) -> list[str]:
    """One name or several, in the order of `known`, so that a set draws the same in every process."""
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return sorted((str(require_choice(what, name, known)) for name in names or [[]]), key=known.index)
