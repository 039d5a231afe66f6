"""A running Docker container."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from leakgym.core.errors import SetupError
from leakgym.sandbox.attached.remote import RemoteWorkspace
from leakgym.sandbox.docker.client import docker_client, docker_errors


class ContainerWorkspace(RemoteWorkspace):
    """`container` is the SDK's object, an id or a name. `workdir` is by default the container's working directory.

    Where the trainer may open the container's files, the trace is taken from the host. Otherwise a watcher runs inside.
    """

    def __init__(self, container: Any, workdir: str | os.PathLike[str] | None = None) -> None:
        with docker_errors(f"find the container {getattr(container, 'name', container)}"):
            found = docker_client().containers.get(container) if isinstance(container, str) else container
            found.reload()
        if not found.attrs["State"]["Running"]:
            raise SetupError(f"The container {found.name} is not running. Give one that the env has started.")
        self._container, self.id = found, str(found.id)
        super().__init__(self._exec, workdir or found.attrs["Config"]["WorkingDir"] or "/")

    def open_root(self) -> int | None:
        """A descriptor of the container's root, if it runs on this machine and this process may open it."""
        pid = self._container.attrs["State"]["Pid"]
        with suppress(OSError):
            # With a daemon elsewhere, the same number may be some other process here.
            if self._container.id in Path(f"/proc/{pid}/cgroup").read_text():
                return os.open(f"/proc/{pid}/root", os.O_PATH | os.O_DIRECTORY)
        return None

    @contextmanager
    def frozen(self) -> Iterator[None]:
        with docker_errors(f"freeze the container {self._container.name}"):
            self._container.pause()
        try:
            yield
        finally:
            with suppress(SetupError), docker_errors("thaw a container"):  # its owner may have removed it
                self._container.unpause()

    def _exec(self, command: str) -> tuple[int, bytes]:
        with docker_errors(f"run a command in the container {self._container.name}"):
            code, output = self._container.exec_run(["sh", "-c", command], workdir="/")
        return code or 0, output
