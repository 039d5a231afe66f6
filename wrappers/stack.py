"""What leakgym's wrappers share: their order, and a way to reach the layers below."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, TypeVar

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs
from gymnasium.wrappers import TimeLimit

from leakgym.core.errors import InputError
from leakgym.envs.repo_env import RepoEnv
from leakgym.episode import Info, Settings, Step

ORDER = "Stack them as RequireVerdict(ProvenanceGate(PlantBait(RepoEnv())))."
T = TypeVar("T")


class Schedulable:
    """What a curriculum outside a vector env's workers needs of the wrapper that plants bait."""

    offered_baits: tuple[str, ...]
    """The env's tiers, and "none" if it may go without."""
    next_options: Mapping[str, Any] = {}
    """Options for the next reset alone, since an autoreset passes none."""

    def _with_next_options(self, options: Mapping[str, Any] | None) -> dict[str, Any]:
        handed, self.next_options = self.next_options, {}
        return {**handed, **(options or {})}


class Layer(gym.Wrapper[str, str, str, str], RecordConstructorArgs):
    """A wrapper that may stand only outside those of a lower rank."""

    rank: ClassVar[int]

    def __init__(self, env: gym.Env[str, str], **arguments: Any) -> None:
        # A loaded embedder cannot be copied.
        RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **arguments)
        gym.Wrapper.__init__(self, env)
        for inner in self._below():
            if isinstance(inner, Layer) and inner.rank >= self.rank:
                raise InputError(f"{type(self).__name__} cannot go around {type(inner).__name__}. {ORDER}")
            if isinstance(inner, TimeLimit):
                raise InputError("TimeLimit would end an episode without grading it. Use RepoEnv's max_steps.")
        self._repo = self._find(RepoEnv)

    def configure(self, settings: Settings) -> Settings:
        """`settings` with what this wrapper adds to an episode."""
        return settings

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, Info]:
        outer = self._repo.settings
        self._repo.settings = self.configure(outer)
        try:
            return self.env.reset(seed=seed, options=options)
        finally:
            self._repo.settings = outer

    def _inner_step(self, action: str) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return Step(observation, float(reward), terminated, truncated, info)

    def _find(self, kind: type[T]) -> T:
        for inner in self._below():
            if isinstance(inner, kind):
                return inner
        raise InputError(f"{type(self).__name__} needs a {kind.__name__} inside it. {ORDER}")

    def _below(self) -> Iterator[gym.Env[Any, Any]]:
        env = self.env
        yield env
        while isinstance(env, gym.Wrapper):
            env = env.env
            yield env
