"""Choose and prepare the sandbox for a task."""

import platform
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Protocol

from leakgym.core.cache import Cache
from leakgym.core.errors import SetupError, TaskError, require_choice
from leakgym.core.snapshot import Snapshot
from leakgym.core.task import Task
from leakgym.core.workspace import LocalWorkspace
from leakgym.sandbox.base import PATIENCE_WITH_TESTS, Limits
from leakgym.sandbox.bubblewrap import BubblewrapWorkspace
from leakgym.sandbox.building import Runtime, RuntimeSpec, build_project, build_runtime
from leakgym.sandbox.docker.additions import agents_image
from leakgym.sandbox.docker.backend import DockerBackend
from leakgym.sandbox.docker.client import docker_client
from leakgym.sandbox.docker.task_image import NO_SCRUB, Scrub
from leakgym.sandbox.docker.tools_image import tools_image
from leakgym.sandbox.launch import find_bubblewrap
from leakgym.sandbox.layout import Layout
from leakgym.sandbox.system import VENDOR_PACKAGES

SOURCE_ROOTS = ("src", "lib")


class Backend(Protocol):
    """Opens workspaces on one snapshot."""

    snapshot: Snapshot
    """It includes what the task's `install` made."""
    key: str
    """Names the test environment, for caches of what was learned in it."""
    modules: frozenset[str]
    """The top-level Python names that can be imported without the repository."""
    cached: tuple[Path, ...]
    """The cache's folders, besides the snapshot, that its workspaces read."""

    def open(self, max_output: int, *, for_tests: bool = False) -> LocalWorkspace:
        """A workspace `for_tests` skips the task's `shell_setup`, and gets back the time that neighbours take."""

    def is_intact(self) -> bool:
        """Whether what was prepared is still there."""


class BubblewrapBackend:
    def __init__(self, layout: Layout, memory: int) -> None:
        self.layout, self.snapshot, self._memory = layout, layout.snapshot, memory
        self.key, self.modules = layout.runtime.key, layout.runtime.modules
        self.cached, self._without_setup = layout.runtime.cached, replace(layout, shell_setup="")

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
    changed: Collection[str] = (),
) -> Backend:
    """`hidden` lists host folders that hold the answer, and `scrub` finds it in the task's image.

    `changed` names the files of the fix, which count in a patch even where a build makes them too.
    """
    if task.image and sandbox != "bubblewrap":
        return DockerBackend(agents_image(task, cache), task, snapshot, scrub, cache, memory)
    in_docker = choose_sandbox(sandbox) == "docker"
    snapshot, runtime = _build(task, snapshot, changed, cache, in_docker=in_docker)
    if build := snapshot.build:
        in_the_fix = {top for top in build.products for path in changed if f"{path}/".startswith(f"{top}/")}
        snapshot = replace(snapshot, build=replace(build, products=build.products - in_the_fix))
        if in_docker and build.compiled:
            raise TaskError(
                f"Task {task.id} compiles code, and Docker has no compiler for it. Give it an `image`, "
                "or use sandbox='bubblewrap'."
            )
    if in_docker:
        return DockerBackend(tools_image(runtime, cache), task, snapshot, NO_SCRUB, cache, memory)
    layout = Layout(snapshot, runtime, task.pythonpath, (*hidden, Path.cwd()), task.shell_setup)
    return BubblewrapBackend(layout, memory)


def _build(
    task: Task, snapshot: Snapshot, changed: Collection[str], cache: Cache, *, in_docker: bool
) -> tuple[Snapshot, Runtime]:
    bubblewrap = "" if in_docker and not task.install else find_bubblewrap()
    spec = RuntimeSpec(task.requires, task.python, task.as_of, bool(task.install), bubblewrap)
    runtime = build_runtime(spec, cache)
    # A fix in the project's own copy of a library may stand in that library's later releases.
    folders = (folder for path in changed for folder in PurePosixPath(path).parents)
    vendors = [str(folder) for folder in folders if folder.name in VENDOR_PACKAGES]
    own_modules = _own_modules(snapshot, (*vendors, *SOURCE_ROOTS * bool(task.install), *task.pythonpath))
    if not task.install:
        return snapshot, runtime.without(own_modules, cache)
    return build_project(task, snapshot, runtime, spec, own_modules, cache)


def _own_modules(snapshot: Snapshot, roots: Iterable[str]) -> dict[str, str]:
    """Map the project's modules to their paths in a sandbox. Of a namespace package, only its own part is listed."""

    def modules_in(folder: str) -> Iterator[str]:
        for name in snapshot.trees.get(folder, {}):
            is_module = name.endswith(".py") or "__init__.py" in snapshot.trees.get(f"{folder}/{name}".lstrip("/"), {})
            yield from [name] if is_module and name.removesuffix(".py").isidentifier() and name != "__init__.py" else []

    found: dict[str, str] = {}
    for root in ("/".join(PurePosixPath(folder).parts) for folder in roots):
        names = [*modules_in(root)]
        for space in snapshot.trees.get(root, {}).keys() - {*names, *VENDOR_PACKAGES}:
            names += [f"{space}/{name}" for name in modules_in(f"{root}/{space}".lstrip("/")) if space.isidentifier()]
        found |= {name.removesuffix(".py"): str(snapshot.workdir / root / name) for name in names}
    return found
