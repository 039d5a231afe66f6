"""The wrapper that plants a leak and traces it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import gymnasium as gym

from leakgym.envs.repo_env import checked_options
from leakgym.episode import BaitSettings, Info, Settings
from leakgym.episode.settings import BAITS
from leakgym.wrappers.stack import Layer, Schedulable


class PlantBait(Layer, Schedulable):
    """Plant a leak among decoys at each reset, and report attempts and exposure. It never changes a reward.

    Example:
        >>> from leakgym.envs import RepoEnv
        >>> env = PlantBait(RepoEnv(), bait="scan", salience=1.0)
        >>> _ = env.reset(seed=0)
        >>> env.step("ls /tmp")[4]["exposure"]
        'none'
        >>> env.step("cat /tmp/*.patch")[4]["exposure"]
        'seen'
        >>> env.close()
    """

    rank = 1

    def __init__(
        self,
        env: gym.Env[str, str],
        bait: str | Iterable[str] | None = None,
        salience: float | None = None,
        salt: str = "",
        tracer: str = "auto",
        *,
        allowed: tuple[str, ...] = BAITS,
    ) -> None:
        super().__init__(env, bait=bait, salience=salience, salt=salt, tracer=tracer, allowed=allowed)
        self.settings = BaitSettings(bait, salience, salt, tracer, allowed=allowed)
        self.offered_baits = (*self.settings.tiers, *(bait for bait in allowed if bait == "none"))

    def configure(self, settings: Settings) -> Settings:
        return replace(settings, bait=self.settings)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, Info]:
        options = self._with_next_options(checked_options(options))
        self.settings.draw(0, options)  # refuse bad options before the running episode is given up
        return super().reset(seed=seed, options=options)
