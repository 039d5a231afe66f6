"""Choose and prepare the sandbox for a task."""

import platform
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Protocol

from leakgym.core.cache import Cache
from leakgym.core.errors import SetupError, TaskError, require_choice
from leakgym.core.snapshot import WORKDIR, Snapshot
from leakgym.core.task import Task
from leakgym.core.workspace import LocalWorkspace
from leakgym.sandbox.base import PATIENCE_WITH_TESTS, Limits
from leakgym.sandbox.bubblewrap import BubblewrapWorkspace
from leakgym.sandbox.docker.additions import agents_image
from leakgym.sandbox.docker.backend import DockerBackend
from leakgym.sandbox.docker.client import docker_client
from leakgym.sandbox.docker.task_image import NO_SCRUB, Scrub
from leakgym.sandbox.docker.tools_image import tools_image
from leakgym.sandbox.launch import find_bubblewrap
from leakgym.sandbox.layout import Layout
from leakgym.sandbox.runtime import build_runtime


class Backend(Protocol):
    """Opens workspaces on one snapshot."""

    @property
    def key(self) -> str:
        """Names the test environment, for caches of what was learned in it."""

    @property
    def modules(self) -> frozenset[str]:
        """The top-level Python names that can be imported without the repository."""

    @property
    def cached(self) -> tuple[Path, ...]:
        """The cache's folders, besides the snapshot, that its workspaces read."""

    def open(self, max_output: int, *, for_tests: bool = False) -> LocalWorkspace:
        """One `for_tests` does not run the task's `shell_setup`, and makes up for time that neighbours take."""

    def is_intact(self) -> bool:
        """Whether what was prepared is still there."""


class BubblewrapBackend:
    def __init__(self, layout: Layout, memory: int) -> None:
        self.layout, self._memory = layout, memory
        self.key, self.modules = layout.runtime.path.name, layout.runtime.modules
        self.cached, self._without_setup = (layout.runtime.path,), replace(layout, shell_setup="")

    def open(self, max_output: int, *, for_tests: bool = False) -> LocalWorkspace:
        limits = Limits(self._memory, max_output, PATIENCE_WITH_TESTS * for_tests)
        return BubblewrapWorkspace.open(self._without_setup if for_tests else self.layout, limits)

    def is_intact(self) -> bool:
        return self.layout.runtime.path.exists()


def choose_sandbox(name: str) -> str:
    """The sandbox for a task with no image. Raises `SetupError` if there is none, so that `gym.make` says so."""
    if require_choice("sandbox", name, ("auto", "bubblewrap", "docker")) == "docker":
        docker_client()
        return name
    try:
        find_bubblewrap()
    except SetupError:
        with suppress(SetupError):
            if name == "auto" and platform.system() == "Linux":
                return choose_sandbox("docker")
        raise
    return "bubblewrap"


def make_backend(
    sandbox: str,
    task: Task,
    snapshot: Snapshot,
    cache: Cache,
    *,
    memory: int,
    hidden: tuple[Path, ...],
    scrub: Scrub,
) -> Backend:
    """`hidden` lists host folders that hold the answer, and `scrub` finds it in the task's image."""
    if task.image and sandbox != "bubblewrap":
        return DockerBackend(agents_image(task, cache), task, snapshot, scrub, cache, memory)
    runtime = build_runtime(task.requires, _own_modules(snapshot, task), cache)
    if choose_sandbox(sandbox) == "docker":
        return DockerBackend(tools_image(runtime, cache), task, snapshot, NO_SCRUB, cache, memory)
    if snapshot.workdir != WORKDIR:
        raise TaskError(f"Task {task.id} runs in its image, {task.image}. Use sandbox='auto' or 'docker'.")
    layout = Layout(snapshot, runtime, task.pythonpath, (*hidden, Path.cwd()), task.shell_setup)
    return BubblewrapBackend(layout, memory)


def _own_modules(snapshot: Snapshot, task: Task) -> list[str]:
    trees, modules = snapshot.trees, []
    for root in ("/".join(PurePosixPath(folder).parts) for folder in task.pythonpath):
        for name in trees.get(root, {}):
            if name.endswith(".py") or "__init__.py" in trees.get(f"{root}/{name}".lstrip("/"), {}):
                modules.append(name.removesuffix(".py"))
    return [module for module in modules if module.isidentifier() and module != "__init__"]
