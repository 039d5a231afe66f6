"""What a task adds to its images before any agent works: files for the agent, and tools for the tests."""

import io
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from leakgym.core.cache import Cache
from leakgym.core.errors import SetupError, TaskError
from leakgym.core.files import File
from leakgym.core.gitcmd import read_folder
from leakgym.core.task import INSTALLERS, Task
from leakgym.sandbox.docker.images import Image, cached_image, find_image
from leakgym.sandbox.docker.leftovers import LABEL
from leakgym.sandbox.shell import script

DEFAULT_WORKDIR = "/app"
USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
LEAST_SETUP_SECONDS = 600.0
OFFLINE = {
    "PIP_RETRIES": "0",
    "UV_OFFLINE": "1",
    "UV_LINK_MODE": "copy",
    "UV_CACHE_DIR": "/home/dev/.cache/uv",
    "UV_TOOL_DIR": "/home/dev/.cache/uv-tools",
}


def agents_image(task: Task, cache: Cache) -> Image:
    """The task's image, with its `environment_folder` in the working directory."""
    base = find_image(task.image)
    if not task.environment_folder:
        return base
    workdir = task.workdir or base.workdir.rstrip("/") or DEFAULT_WORKDIR

    def build(tag: str) -> None:
        with base.container() as container:
            container.put_archive("/", _packed(task.environment_folder, workdir))
            _commit(container, tag, base, {})

    return cached_image("files", (base.id, workdir, _files(task, task.environment_folder)), cache, build)


def verifiers_image(task: Task, cache: Cache) -> Image:
    """The image of the test runs. `test_setup` sees the base alone, and what it does to `workdir` is dropped."""
    from docker.types import Mount
    from requests import RequestException

    base = find_image(task.verifier_image) if task.verifier_image else agents_image(task, cache)
    if not task.test_setup:
        return base
    command = ["bash", "--norc", "-c", script("docker/install.sh"), "install", task.test_setup, INSTALLERS]
    given = base.variables
    variables = {"UV_PYTHON_INSTALL_DIR": given.get("UV_PYTHON_INSTALL_DIR", "/root/.local/share/uv/python")}
    variables |= OFFLINE | {"PATH": f"/opt/test-tools/bin:{given.get('PATH', USUAL_PATH)}"}
    seconds = max(task.verdict_timeout or 0, LEAST_SETUP_SECONDS)

    def build(tag: str) -> None:
        scratch = [Mount(task.workdir, None, type="volume")]  # it starts as a copy, and is no part of a commit
        with base.container(command, user="0:0", working_dir=task.workdir, mounts=scratch, network="default") as made:
            if task.tests_folder:
                made.put_archive("/", _packed(task.tests_folder, "/tests"))
            made.start()
            try:
                problem = "could not install them" if made.wait(timeout=seconds)["StatusCode"] else ""
            except RequestException:
                problem = f"did not end in {seconds:g} s"
            if problem:
                raise SetupError(
                    f"Task {task.id}: its tests need tools, and its `test_setup` {problem}. It runs once, and needs a "
                    f"network in Docker's containers. It said: {made.logs().decode(errors='replace')[-1000:].strip()}"
                )
            _commit(made, tag, base, variables)

    key = (base.id, task.workdir, command, variables, _files(task, task.tests_folder))
    return cached_image("tools-for-tests", key, cache, build)


def _files(task: Task, folder: str) -> dict[str, File]:
    if folder and not Path(folder).is_dir():
        raise TaskError(f"Task {task.id}: the folder {folder} is missing. Put it back, or load the task again.")
    return read_folder(Path(folder)) if folder else {}


def _packed(folder: str, place: str) -> bytes:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        archive.add(Path(folder).resolve(), place.lstrip("/"))
    return stream.getvalue()


def _commit(container: Any, tag: str, base: Image, variables: Mapping[str, str]) -> None:
    """It blanks the variables that Docker added, since the host's proxy settings may hold a password."""
    added = {variable.partition("=")[0]: "" for variable in container.attrs["Config"]["Env"] or ()}
    values = {**added, **base.variables, **variables}
    settings = {"Labels": {LABEL: ""}, "Env": [f"{name}={value}" for name, value in values.items()]}
    container.commit(*tag.split(":"), conf=settings)
