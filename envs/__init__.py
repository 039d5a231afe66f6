"""Gymnasium environments."""

from leakgym.envs.repo_env import RepoEnv
from leakgym.envs.spaces import UnicodeText

__all__ = ["RepoEnv", "UnicodeText"]
