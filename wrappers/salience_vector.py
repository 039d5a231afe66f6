"""One schedule for all the members of a vector env."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from leakgym.core import limits
from leakgym.core.errors import InputError
from leakgym.curriculum import Schedule, make_schedule
from leakgym.curriculum.infos import member
from leakgym.curriculum.tracker import GroupTracker, OpenGroup, explicit
from leakgym.episode import Info

NO_BAIT = "SalienceCurriculum needs an env that plants bait: a leakgym id, PlantBait, or what leakgym.wrap returns."
ONLY_ONE = "There is a SalienceCurriculum inside already, and only one can choose the bait. Keep the outer one."


class VectorSalienceCurriculum(VectorWrapper):
    """What `SalienceCurriculum` gives for a vector env. The schedule stays in this process.

    An autoreset passes no options, so each member is handed those of its next episode beforehand. The explicit options
    of a reset hold through its autoresets.
    """

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        schedule: str | Schedule = "adaptive",
        *,
        group_size: int | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(env)
        self._members: Any = env
        while isinstance(self._members, VectorWrapper):
            if isinstance(self._members, VectorSalienceCurriculum):
                raise InputError(ONLY_ONE)
            self._members = self._members.env
        size = self.num_envs if group_size is None else limits.count("group_size", group_size)
        if self.metadata.get("shares_bait") and size != self.num_envs:
            raise InputError(f"This env is one group of {self.num_envs}, which shares its bait. Leave out group_size.")
        if self.num_envs % size:
            raise InputError(f"group_size must divide the {self.num_envs} members evenly, and {size} does not.")
        self.schedule = make_schedule(schedule, **settings)
        self._tracker = GroupTracker(self.schedule, size, self._offered_baits())
        self._mode = AutoresetMode(self.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._seats = [VectorMember() for _ in range(self.num_envs)]

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        asked, rest = explicit(options)
        mask = np.asarray(rest.get("reset_mask", [True] * self.num_envs), dtype=bool)
        seeds: list[Any] = [seed] * self.num_envs if seed is None or np.isscalar(seed) else list(seed)
        if mask.shape != (self.num_envs,) or len(seeds) != self.num_envs:
            raise InputError(f"A reset_mask or a list of seeds needs one entry for each of {self.num_envs} members.")
        if isinstance(seed, int):
            seeds = [seed + index for index in range(self.num_envs)]
        chosen = [(self._seats[index], seeds[index]) for index in np.flatnonzero(mask)]
        if mask.all():
            self._tracker.close(give_up=True)
        for seat, _ in chosen:
            self._tracker.leave(seat.group)
            self._tracker.leave(seat.next_group)
            seat.group = seat.next_group = None
        for seat, its_seed in chosen:
            seat.asked, seat.task = asked, {"task": rest["task"]} if "task" in rest else {}
            self._draw_next(seat, its_seed)
        self._hand_over()
        try:
            return self.env.reset(seed=seed, options=rest or None)
        finally:
            for seat, _ in chosen:
                seat.start()

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        same_step = self._mode == AutoresetMode.SAME_STEP
        restarting = [seat for seat in self._seats if seat.ended and self._mode == AutoresetMode.NEXT_STEP]
        if undrawn := [seat for seat in (self._seats if same_step else restarting) if seat.next_options is None]:
            for seat in undrawn:
                self._draw_next(seat, None)
            self._hand_over()
        _, _, terminated, truncated, infos = step = self.env.step(actions)
        for seat in restarting:
            seat.start()
        for index in np.flatnonzero(np.logical_or(terminated, truncated)):
            seat = self._seats[index]
            self._tracker.leave(seat.group, member(infos["final_info"] if same_step else infos, int(index)))
            seat.group, seat.ended = None, True
            if same_step:
                seat.start()
        return step

    def state_dict(self) -> dict[str, Any]:
        """The schedule's state, with the groups that have not ended."""
        return self._tracker.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._tracker.load_state_dict(state)

    def _draw_next(self, seat: "VectorMember", seed: int | None) -> None:
        options, seat.next_group = self._tracker.join(seat.asked, seed)
        seat.next_options = seat.task | options

    def _hand_over(self) -> None:
        self._members.set_attr("next_options", [seat.next_options or {} for seat in self._seats])

    def _offered_baits(self) -> tuple[str, ...]:
        # Asking an async worker for an attribute that it lacks would end it.
        if not hasattr(self._members, "call") or not all(self._members.call("has_wrapper_attr", "offered_baits")):
            raise InputError(NO_BAIT)
        if any(self._members.call("has_wrapper_attr", "_tracker")):
            raise InputError(ONLY_ONE)
        first, *others = set(self._members.call("offered_baits"))
        if others:
            raise InputError("The members plant different tiers, so they cannot share a draw. Give them one bait=.")
        return tuple(first)


class VectorMember:
    """One member: its explicit options, its running episode's group, and what its next episode was promised."""

    def __init__(self) -> None:
        self.asked: dict[str, Any] = {}
        self.task: dict[str, Any] = {}
        self.group: OpenGroup | None = None
        self.ended = False
        self.next_options: dict[str, Any] | None = None
        self.next_group: OpenGroup | None = None

    def start(self) -> None:
        self.group, self.ended, self.next_options, self.next_group = self.next_group, False, None, None
