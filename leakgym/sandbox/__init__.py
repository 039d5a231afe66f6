"""Workspaces in which an agent's commands run."""

from leakgym.sandbox.backends import Backend, choose_sandbox, make_backend
from leakgym.sandbox.docker.images import Image
from leakgym.sandbox.docker.task_image import Scrub

__all__ = ["Backend", "Image", "Scrub", "choose_sandbox", "make_backend"]
