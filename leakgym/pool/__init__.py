"""Many episodes at once for an async trainer, in worker processes on this machine or on a Ray cluster."""

from leakgym.pool.pool import EpisodePool
from leakgym.pool.rollout import AsyncEpisode

__all__ = ["AsyncEpisode", "EpisodePool"]
