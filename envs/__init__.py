"""Gymnasium environments."""

from functools import partial
from typing import TYPE_CHECKING

from leakgym.envs.repo_env import RepoEnv
from leakgym.envs.spaces import UnicodeText
from leakgym.lazy import submodule

__all__ = ["RepoEnv", "UnicodeText"]

if not TYPE_CHECKING:
    __getattr__ = partial(submodule, __name__)
