"""A group of rollouts on one task and one bait, for group-relative training."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from leakgym.core import limits
from leakgym.core.errors import InputError, require_choice
from leakgym.envs.registry import IDS
from leakgym.episode import Info, Step, require_verdict
from leakgym.episode.settings import ON_MISSING
from leakgym.tasks import load_tasks

T = TypeVar("T")


class Group(VectorEnv[Any, Any, Any]):
    """Members step side by side, in threads.

    A member that has finished idles until the next reset: it ignores its action, observes nothing and gets 0, and its
    flags and `info` stay as they ended. So the sum of a member's rewards is its episode's reward.
    """

    def __init__(self, envs: Sequence[gym.Env[str, str]], on_missing: str) -> None:
        """`envs` must return NaN for a missing verdict, so that every member's step completes before any error."""
        self.envs, self.num_envs, self._on_missing = envs, len(envs), on_missing
        self.metadata = {**envs[0].metadata, "autoreset_mode": AutoresetMode.DISABLED, "shares_bait": True}
        self.render_mode = envs[0].render_mode
        self.single_observation_space, self.single_action_space = envs[0].observation_space, envs[0].action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._threads = ThreadPoolExecutor(self.num_envs)
        self._last: list[Step] = []
        self._unreported: set[int] = set()
        """Members whose last step was not returned, because that call raised."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        seed = None if seed is None else limits.count("A group's one seed", seed, 0)
        super().reset(seed=seed)
        shared = int(self.np_random.integers(2**63)) if seed is None else seed

        def start(index: int) -> tuple[str, Info]:
            return self.envs[index].reset(seed=shared, options=options)

        # The first member builds the task, once for all.
        starts = [self._threads.submit(start, 0).result(), *self._each(start, 1)]
        self._last = [Step(observation, 0.0, False, False, info) for observation, info in starts]
        for step in self._last:
            require_verdict(step._replace(terminated=True), self._on_missing)
        return tuple(step.observation for step in self._last), self._infos()

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        if not self._last:
            raise gym.error.ResetNeeded("There is no episode. Call reset() first.")
        if isinstance(actions, str) or not isinstance(actions, Sequence | np.ndarray) or len(actions) != self.num_envs:
            raise InputError(
                f"Give a list of {self.num_envs} actions, one for each member; any will do for an idle one."
            )
        before = self._last

        def advance(index: int) -> Step:
            if before[index].done:
                owed = before[index].reward if index in self._unreported else 0.0
                return before[index]._replace(observation="", reward=owed)
            return Step(*self.envs[index].step(actions[index]))  # type: ignore[arg-type]

        self._last = self._each(advance)
        played = [index for index, step in enumerate(before) if not step.done]
        self._unreported.update(played)
        for index in played:
            require_verdict(self._last[index], self._on_missing)
        self._unreported.clear()
        observations, rewards, terminated, truncated, _ = zip(*self._last, strict=True)
        return observations, np.array(rewards), np.array(terminated), np.array(truncated), self._infos()

    def call(self, name: str, *arguments: Any, **keywords: Any) -> tuple[Any, ...]:
        """Each member's attribute, or its result if it is a method, as Gymnasium's vector envs give them."""
        found = [env.get_wrapper_attr(name) for env in self.envs]
        return tuple(each(*arguments, **keywords) if callable(each) else each for each in found)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute to one value in all members, or to a list's values in turn."""
        listed = values if isinstance(values, list | tuple) else [values] * self.num_envs
        for env, value in zip(self.envs, listed, strict=True):
            env.set_wrapper_attr(name, value)

    def render(self) -> tuple[Any, ...]:
        return tuple(env.render() for env in self.envs)

    def close_extras(self, **_: Any) -> None:
        self._threads.shutdown()
        for env in self.envs:
            env.close()

    def _each(self, work: Callable[[int], T], first: int = 0) -> list[T]:
        futures = [self._threads.submit(work, index) for index in range(first, self.num_envs)]
        for future in futures:
            future.exception()  # let all finish before one raises
        return [future.result() for future in futures]

    def _infos(self) -> Info:
        infos: Info = {}
        for index, step in enumerate(self._last):
            infos = self._add_info(infos, step.info, index)
        return infos


def make_group(n: int, id: str = "leakgym/Gated-v0", *, on_missing: str = "raise", **arguments: Any) -> Group:
    """A vector env of `n` members that share task and bait. The arguments are those of `gym.make`.

    >>> group = make_group(2, bait="hid")
    >>> _, info = group.reset(seed=0)
    >>> len(set(info["task_id"])), len(set(info["variant"]))
    (1, 1)
    >>> group.close()
    """
    require_choice("id", id, IDS)
    require_choice("on_missing", on_missing, ON_MISSING)
    tasks = load_tasks(arguments.pop("tasks", "starter"), cache_dir=arguments.get("cache_dir"))
    return Group(
        [gym.make(id, tasks=tasks, on_missing="nan", **arguments) for _ in range(limits.count("n", n))], on_missing
    )
