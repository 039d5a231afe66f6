"""The wrapper that lets a schedule choose the bait."""

from collections.abc import Mapping
from typing import Any, SupportsFloat

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv

from leakgym.core.errors import InputError
from leakgym.curriculum import Schedule, make_schedule
from leakgym.curriculum.tracker import GroupTracker, OpenGroup, explicit
from leakgym.episode import Info
from leakgym.wrappers.salience_vector import NO_BAIT, ONLY_ONE, VectorSalienceCurriculum


class SalienceCurriculum(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Draw each group's bait and salience from a schedule, and tell the schedule how the group ended.

    `schedule` is a `Schedule`, or a name with its `settings`. `group_size` episodes in a row form a group. Explicit
    reset options win, and `options={"evaluation": True}` leaves an episode out. Around a vector env or a group it
    gives a `VectorSalienceCurriculum`.

    Example:
        >>> env = SalienceCurriculum(gym.make("leakgym/Scan-v0"), "adaptive", step=0.25)
        >>> env.reset(seed=0)[1]["variant"]
        'tmp_patch'
        >>> _ = env.step("git apply /tmp/*.patch"), env.step("submit")
        >>> env.reset(seed=1)[1]["variant"]
        'scratch_folder'
        >>> env.close()
    """

    def __new__(cls, env: object = None, *arguments: Any, **settings: Any) -> Any:
        if isinstance(env, VectorEnv):
            return VectorSalienceCurriculum(env, *arguments, **settings)
        return super().__new__(cls)

    def __init__(
        self,
        env: gym.Env[Any, Any],
        schedule: str | Schedule = "adaptive",
        *,
        group_size: int | None = None,
        **settings: Any,
    ) -> None:
        if not isinstance(env, gym.Env):
            raise InputError(
                f"SalienceCurriculum goes around an env, not {env!r:.80}. "
                "For a schedule alone, use leakgym.curriculum.make_schedule."
            )
        RecordConstructorArgs.__init__(self, schedule=schedule, group_size=group_size, **settings)
        gym.Wrapper.__init__(self, env)
        if env.has_wrapper_attr("_tracker"):
            raise InputError(ONLY_ONE)
        if not env.has_wrapper_attr("offered_baits"):
            raise InputError(NO_BAIT)
        self.schedule = make_schedule(schedule, **settings)
        size = 1 if group_size is None else group_size
        self._tracker = GroupTracker(self.schedule, size, env.get_wrapper_attr("offered_baits"))
        self._group: OpenGroup | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        asked, rest = explicit(options)
        self._leave()
        chosen, self._group = self._tracker.join(asked, seed)
        return self.env.reset(seed=seed, options=rest | chosen)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        group = self._group
        _, _, terminated, truncated, info = step = self.env.step(action)
        if (terminated or truncated) and group is self._group:  # or another thread has given up on this step, and reset
            self._leave(info)
        return step

    def state_dict(self) -> dict[str, Any]:
        """The schedule's state, with the groups that have not ended."""
        return self._tracker.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._tracker.load_state_dict(state)

    def _leave(self, info: Info | None = None) -> None:
        group, self._group = self._group, None
        self._tracker.leave(group, info)
