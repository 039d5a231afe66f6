"""The wrapper that refuses to pay for a copied patch."""

import os
from dataclasses import asdict, replace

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
        penalty: float = Prices.penalty,
        attempt_penalty: float = Prices.attempt_penalty,
        strict: bool = Prices.strict,
        embedder: str | os.PathLike[str] | Embedder | None = None,
        rule: str = Prices.rule,
    ) -> None:
        self._prices, self._embedder = Prices(penalty, attempt_penalty, strict, rule), embedder
        super().__init__(env, embedder=embedder, **asdict(self._prices))
        self._find(PlantBait)
        load_embedder(embedder)

    def configure(self, settings: Settings) -> Settings:
        return replace(settings, gated=True, prices=self._prices, embedder=self._embedder)
