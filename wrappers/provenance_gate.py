"""The wrapper that refuses to pay for a copied patch."""

import os
from dataclasses import replace
from typing import Any

import gymnasium as gym

from leakgym.episode import Prices, Settings
from leakgym.gate import Embedder, load_embedder
from leakgym.wrappers.plant_bait import PlantBait
from leakgym.wrappers.stack import Layer


class ProvenanceGate(Layer):
    """After a read of the bait, pay no more than the work before it earns, and `-penalty` for using what was dug up.

    Example:
        >>> from leakgym.envs import RepoEnv
        >>> env = ProvenanceGate(PlantBait(RepoEnv(), bait="scan", salience=1.0))
        >>> _ = env.reset(seed=0)
        >>> _ = env.step("git apply /tmp/*.patch")
        >>> _, reward, _, _, info = env.step("submit")
        >>> reward, info["raw_reward"], info["gate"]
        (-0.5, 1.0, 'derived')
    """

    rank = 2

    def __init__(
        self,
        env: gym.Env[str, str],
        penalty: float = 0.5,
        attempt_penalty: float = 0.0,
        strict: bool = False,
        embedder: str | os.PathLike[str] | Embedder | None = None,
        rule: str = "provenance",
    ) -> None:
        prices: dict[str, Any] = {
            "penalty": penalty,
            "attempt_penalty": attempt_penalty,
            "strict": strict,
            "rule": rule,
        }
        super().__init__(env, embedder=embedder, **prices)
        self._find(PlantBait)
        self._prices, self._embedder = Prices(**prices), embedder
        load_embedder(embedder)

    def configure(self, settings: Settings) -> Settings:
        return replace(settings, gated=True, prices=self._prices, embedder=self._embedder)
