"""Remove what a trainer left if it was killed while a container was starting. A running one ends by itself."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from leakgym.core.errors import SetupError
from leakgym.sandbox.docker.client import docker_client

LABEL = "leakgym"

_unremoved: set[str] = set()


def owner() -> str:
    """This process, named so that one in another process namespace is never taken for it."""
    return f"{_namespace()}-{os.getpid()}"


def pipes_prefix() -> str:
    return f"pipes-{owner()}-"


@contextmanager
def container_name() -> Iterator[str]:
    """A new name, whose container is removed afterwards. If the daemon is down by then, that is done with the next.

    It is chosen here because a daemon can die after it has made a container, and before it has given the id.
    """
    name = f"sandbox-{secrets.token_hex(8)}"
    try:
        yield name
    finally:
        _unremoved.add(name)
        _remove_containers()


def sweep() -> None:
    from docker.errors import APIError

    api = docker_client().api
    for container in api.containers(all=True, filters={"label": LABEL}):
        if _is_dead(container["Labels"][LABEL]):
            with suppress(APIError):  # another trainer may be sweeping too
                api.remove_container(container["Id"], force=True, v=True)
    for folder in Path(tempfile.gettempdir()).glob(f"pipes-{_namespace()}-*"):
        if _is_dead("-".join(folder.name.split("-")[1:3])):
            shutil.rmtree(folder, ignore_errors=True)


def _remove_containers() -> None:
    from docker.errors import APIError, DockerException

    with suppress(DockerException, OSError, SetupError):
        for name in list(_unremoved):
            with suppress(APIError):  # it may have removed itself
                docker_client().api.remove_container(name, force=True, v=True)
            _unremoved.discard(name)


def _namespace() -> int:
    return os.stat("/proc/self/ns/pid").st_ino


def _is_dead(name: str) -> bool:
    namespace, _, pid = name.partition("-")
    if namespace != str(_namespace()) or not pid.isdigit():
        return False
    try:
        os.kill(int(pid), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
