"""Open containers for one task."""

import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from leakgym.core.cache import Cache, digest
from leakgym.core.errors import SetupError
from leakgym.core.snapshot import Snapshot
from leakgym.core.task import Task
from leakgym.core.workspace import SETUP_SECONDS, LocalWorkspace
from leakgym.sandbox.base import PATIENCE_WITH_TESTS, Limits
from leakgym.sandbox.docker.client import docker_client, docker_errors
from leakgym.sandbox.docker.images import Image
from leakgym.sandbox.docker.leftovers import sweep
from leakgym.sandbox.docker.task_image import Scrub, task_image
from leakgym.sandbox.docker.workspace import ContainerSpec, DockerWorkspace
from leakgym.sandbox.layout import shell_variables

LIST_MODULES = (
    'cd / && PYTHONPATH= "$(command -v python || command -v python3)" '
    "-c 'import pkgutil; print(\" \".join(module[1] for module in pkgutil.iter_modules()))' 2>/dev/null"
)
START_UP_VARIABLES = ("BASH_ENV", "ENV", "LESSOPEN", "LESSCLOSE")
MOST_LISTING_CHARACTERS = 1 << 20


class DockerBackend:
    cached: tuple[Path, ...] = ()  # the image has its own copy

    def __init__(self, base: Image, task: Task, snapshot: Snapshot, scrub: Scrub, cache: Cache, memory: int) -> None:
        with docker_errors("be asked about itself"):
            _require_plain_users()
            sweep()
        self.snapshot, self._memory = snapshot, memory
        variables = shell_variables(snapshot, task.pythonpath, base.variables)
        # The shell has read these by then. Left exported, they would make every search look tampered with.
        unexport = "".join(f"export -n {name}\n" for name in START_UP_VARIABLES if name in base.variables)
        self._without_setup = ContainerSpec(task_image(base, snapshot, scrub, cache), snapshot, variables, unexport)
        self.plan = replace(self._without_setup, shell_setup=unexport + task.shell_setup)
        self.key = f"docker-{digest((base.id, scrub.key))}"
        self.modules = self._modules(cache)

    def open(self, max_output: int, *, for_tests: bool = False) -> LocalWorkspace:
        limits = Limits(self._memory, max_output, PATIENCE_WITH_TESTS * for_tests)
        return DockerWorkspace(self._without_setup if for_tests else self.plan, limits)

    def is_intact(self) -> bool:
        try:
            with docker_errors("look up an image"):
                return bool(Image.named(self.plan.image.image.id))
        except SetupError:
            return False

    def _modules(self, cache: Cache) -> frozenset[str]:
        key = (self.key, self.plan.shell_setup)
        names = cache.recall("modules", key)
        if names is None:
            with closing(self.open(MOST_LISTING_CHARACTERS)) as workspace:
                result = workspace.run(LIST_MODULES, timeout=SETUP_SECONDS)
            if result.stopped or result.killed:
                raise SetupError("Python did not start in the task's image in time. Check the machine's load.")
            names = cache.remember("modules", key, result.output.split())
        return frozenset(names) | sys.stdlib_module_names


def _require_plain_users() -> None:
    options = docker_client().info().get("SecurityOptions") or ()
    if any(option.startswith(("name=rootless", "name=userns")) for option in options):
        raise SetupError(
            "This Docker daemon remaps users, so leakgym cannot watch its containers' files. "
            "Use a daemon that is neither rootless nor run with userns-remap, or sandbox='bubblewrap'."
        )
