"""Workspaces in which an agent's commands run."""

from functools import partial
from typing import TYPE_CHECKING

from leakgym.lazy import submodule
from leakgym.sandbox.backends import Backend, choose_sandbox, make_backend
from leakgym.sandbox.docker.images import Image
from leakgym.sandbox.docker.task_image import Scrub

__all__ = ["Backend", "Image", "Scrub", "choose_sandbox", "make_backend"]

if not TYPE_CHECKING:
    __getattr__ = partial(submodule, __name__)
