"""Gymnasium environments."""

from functools import partial
from typing import TYPE_CHECKING

from leakgym.core.lazy import submodule
from leakgym.envs.repo_env import RepoEnv
from leakgym.envs.spaces import UnicodeText

__all__ = ["RepoEnv", "UnicodeText"]

if not TYPE_CHECKING:
    __getattr__ = partial(submodule, __name__)
