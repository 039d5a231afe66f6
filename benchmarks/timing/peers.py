"""Other ways to run an agent's command, each through its own library or program."""

import asyncio
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from pathlib import Path

from leakgym import SetupError
from leakgym.core.cache import Cache
from leakgym.sandbox.building import RuntimeSpec, build_runtime
from leakgym.sandbox.docker.client import docker_client
from leakgym.sandbox.docker.tools_image import tools_image

Shell = Callable[[str], int]
"""Runs a command in the repository, and returns its exit code."""
LOCAL, DOCKER_EXEC = "mini-swe-agent, local", "`docker exec`"
START_SECONDS = 120
SERVE_REX = """
import socket, sys, uvicorn, swerex.server as rex
rex.AUTH_TOKEN = input()
uvicorn.Server(uvicorn.Config(rex.app, log_level="error")).run([socket.socket(fileno=int(sys.argv[1]))])
"""


@contextmanager
def mini_local(repo: Path) -> Iterator[Shell]:
    from minisweagent.environments.local import LocalEnvironment

    environment = LocalEnvironment(cwd=str(repo))
    yield lambda command: environment.execute({"command": command})["returncode"]


@contextmanager
def mini_bubblewrap(repo: Path) -> Iterator[Shell]:
    from minisweagent.environments.extra.bubblewrap import BubblewrapEnvironment

    environment = BubblewrapEnvironment(cwd=str(repo))
    try:
        yield lambda command: environment.execute({"command": command})["returncode"]
    finally:
        environment.cleanup()


@contextmanager
def swe_rex(repo: Path) -> Iterator[Shell]:
    """Its server on loopback, with no container, and `execute`, which is quicker than its sessions."""
    from swerex.runtime.abstract import Command
    from swerex.runtime.remote import RemoteRuntime

    token = secrets.token_hex(16)
    # The port is ours from here on, so no request can reach another program.
    with socket.create_server(("127.0.0.1", 0)) as listener, asyncio.Runner() as loop:
        server = [sys.executable, "-c", SERVE_REX, str(listener.fileno())]
        runtime = RemoteRuntime(auth_token=token, host="http://127.0.0.1", port=listener.getsockname()[1])
        with subprocess.Popen(server, stdin=subprocess.PIPE, pass_fds=[listener.fileno()]) as rex:
            try:
                os.write(rex.stdin.fileno(), f"{token}\n".encode())
                if not loop.run(runtime.is_alive(timeout=START_SECONDS)):
                    raise SetupError("SWE-ReX's server did not start.")
                yield lambda text: loop.run(runtime.execute(Command(command=text, shell=True, cwd=str(repo)))).exit_code
            finally:
                rex.kill()


@cache
def image() -> str:
    """Common tools, git and Python with pytest, imported from this machine."""
    docker_client()
    cache = Cache.open()
    return tools_image(build_runtime(RuntimeSpec(), cache), cache).id


def docker_run(*options: str, command: tuple[str, ...] = ("true",)) -> str:
    words = ["docker", "run", "--rm", "--pull=never", "--network=none", *options, image(), *command]
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout.strip()


@contextmanager
def docker_exec(repo: Path) -> Iterator[Shell]:
    place = (f"--volume={repo}:/workspace", "--workdir=/workspace", f"--user={os.getuid()}")
    container = docker_run("--detach", *place, command=("sleep", "3600"))
    try:
        yield lambda command: _quietly("docker", "exec", container, "bash", "-c", command)
    finally:
        _quietly("docker", "rm", "--force", container)


def _quietly(*command: str) -> int:
    return subprocess.run(command, capture_output=True, check=False).returncode


PEERS: dict[str, Callable[[Path], AbstractContextManager[Shell]]] = {
    LOCAL: mini_local,
    "mini-swe-agent, bubblewrap": mini_bubblewrap,
    "SWE-ReX on loopback": swe_rex,
    DOCKER_EXEC: docker_exec,
}


@contextmanager
def shells(repo: Path, absent: dict[str, str]) -> Iterator[dict[str, Shell]]:
    """Every peer that can run here. `absent` receives the others, with the reason."""
    with ExitStack() as stack:
        settings = stack.enter_context(tempfile.TemporaryDirectory())
        os.environ.update(MSWEA_SILENT_STARTUP="1", MSWEA_GLOBAL_CONFIG_DIR=settings)
        started = {}
        for name, peer in PEERS.items():
            try:
                started[name] = stack.enter_context(peer(repo))
            except ImportError as error:
                absent[name] = f"{error}. Run: pip install '.[peers]'"
            except SetupError as error:
                absent[name] = str(error)
        yield started


def has_docker(absent: dict[str, str]) -> bool:
    try:
        return bool(image())
    except SetupError as error:
        absent["`docker run`"] = str(error)
        return False
