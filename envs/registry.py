"""The registered ids, each a stack of the public wrappers."""

import inspect
from typing import Any

import gymnasium as gym

from leakgym.core import limits
from leakgym.envs.repo_env import RepoEnv
from leakgym.episode import Prices
from leakgym.episode.settings import BAIT_ARGUMENTS, GATE_ARGUMENTS
from leakgym.ids import IDS, register_all
from leakgym.wrappers import PlantBait, ProvenanceGate, RequireVerdict

__all__ = ["IDS", "build", "register_all"]


def build(allowed: tuple[str, ...], gated: bool, on_missing: str = "raise", **arguments: Any) -> gym.Env[str, str]:
    """An ungated id takes the gate's arguments and ignores them, so that one set of arguments serves every arm."""
    if limit := _time_limit():
        arguments["max_steps"] = min(limit, limits.count("max_steps", arguments.get("max_steps") or limit))
    bait, gate = (
        {name: arguments.pop(name) for name in names if name in arguments} for names in (BAIT_ARGUMENTS, GATE_ARGUMENTS)
    )
    planted = PlantBait(RepoEnv(**arguments), allowed=allowed, **bait)
    if not gated:
        gate.pop("embedder", None)
        Prices(**gate)  # a bad number is an error in every arm
    return RequireVerdict(ProvenanceGate(planted, **gate) if gated else planted, on_missing=on_missing)


build.metadata = RepoEnv.metadata  # type: ignore[attr-defined]  # where gym.make looks for render modes


def _time_limit() -> int | None:
    """The `max_episode_steps` of the `gym.make` that called `build`.

    Its `TimeLimit` goes outside the gate, and would end an episode with an ungraded 0 unless the episode ends by then.
    Gymnasium does not tell an entry point of it, so it is read from the caller's frame.
    """
    caller = inspect.currentframe()
    for _ in range(2):
        caller = caller and caller.f_back
    if caller is None or caller.f_code is not gym.make.__code__:
        return None
    limit = caller.f_locals.get("max_episode_steps") or getattr(caller.f_locals.get("env_spec"), "max_episode_steps", 0)
    return limits.count("max_episode_steps", limit) if limit and limit != -1 else None
