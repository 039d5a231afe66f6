"""A workspace in a Docker container."""

import os
import secrets
import shutil
import signal
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from leakgym.core import syscalls
from leakgym.core.errors import SandboxDiedError, SetupError
from leakgym.core.resources import with_remedy
from leakgym.core.snapshot import Snapshot
from leakgym.core.workspace import SETUP_SECONDS, CommandResult
from leakgym.sandbox import hostfs
from leakgym.sandbox.base import HEADROOM_BYTES, INODES, MOST_PROCESSES, Limits, SandboxWorkspace, close_later
from leakgym.sandbox.changes import ChangeFinder
from leakgym.sandbox.docker.client import docker_client, docker_errors
from leakgym.sandbox.docker.leftovers import pipes_prefix
from leakgym.sandbox.docker.oom import was_oom_killed
from leakgym.sandbox.docker.task_image import PRIVATE, SMALL_FOLDER_BYTES, TaskImage
from leakgym.sandbox.shell import KILLED, Pipes, Shell, Startup

# For process 1, which fills the folders and becomes the agent's user. The agent has none.
CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID", "SYS_CHROOT")
LIFELINE_BYTES: dict[int, bytes] = {signal.SIGUSR1: b"1", signal.SIGUSR2: b"2", signal.SIGURG: b"3"}
ADVICE = "The daemon must run on this machine and show its processes to this one."


@dataclass(frozen=True)
class ContainerSpec:
    """The inputs of a container."""

    image: TaskImage
    snapshot: Snapshot
    variables: Mapping[str, str]
    shell_setup: str


class DockerWorkspace(SandboxWorkspace):
    """A read-only image with folders in memory. Steps go through pipes, not through the daemon."""

    def __init__(self, plan: ContainerSpec, limits: Limits) -> None:
        self._plan, self._folders = plan, plan.image.folders
        self._oom_killed: bool | None = None
        """Whether the agent's use of memory ended the container. None until it has ended."""
        self._cgroups = ""
        super().__init__(plan.snapshot, limits, int(plan.image.owner.split(":")[0]) if os.geteuid() == 0 else -1)

    def run(self, command: str, *, timeout: float) -> CommandResult:
        with self._surviving_an_oom_kill():
            return super().run(command, timeout=timeout)
        return CommandResult("", KILLED, "memory", final=True)

    def run_apart(self, script: str, *, timeout: float, max_output: int = 0) -> CommandResult | None:
        with self._surviving_an_oom_kill():
            return super().run_apart(script, timeout=timeout, max_output=max_output)
        return CommandResult("", KILLED, "memory", final=True)

    def halt(self) -> None:
        with self._surviving_an_oom_kill():
            super().halt()

    def _require_alive(self) -> None:
        with self._surviving_an_oom_kill():
            super()._require_alive()

    @contextmanager
    def _surviving_an_oom_kill(self) -> Iterator[None]:
        """An agent can get its container OOM-killed. The host's descriptors keep the files, so they are graded."""
        try:
            yield
        except SandboxDiedError:
            if self._finalizer.alive and self._oom_killed is None:
                self._oom_killed = was_oom_killed(self._container_id, self._cgroups)
            if not (self._finalizer.alive and self._oom_killed):
                raise

    def _start(self, cleanup: ExitStack) -> None:
        private, secret = Path(tempfile.mkdtemp(prefix=pipes_prefix())), secrets.token_hex(16)
        folder = private / "pipes"
        try:
            with docker_errors("start a container"):
                pipes, lifeline = _make_pipes(folder, cleanup)
                container = cleanup.enter_context(self._container(folder, secret))
                self._container_id: str = container.id
                container.start()
                container.reload()
            startup = Startup(self._snapshot.workdir, self._limits.memory, None, self._plan.shell_setup, fixed=False)
            self._shell = Shell(pipes, secret, startup, lambda number: _tell(lifeline, number), self._memory_check())
            self._enter(container.attrs["State"]["Pid"], cleanup)
        except (OSError, ValueError, SandboxDiedError) as error:
            said = f"{error} {ADVICE}"
            with suppress(OSError):
                said = (folder / "errors").read_text(errors="replace").strip()[-1000:] or said
            raise SetupError(with_remedy(f"Docker could not start a sandbox: {said}")) from error
        finally:
            shutil.rmtree(private, ignore_errors=True)
        self._finder = ChangeFinder(self._snapshot, self._written[self._snapshot.workdir], None)
        self._accept_copied_files()

    def _container(self, pipes: Path, secret: str) -> Any:
        from docker.types import LogConfig, Mount

        plan, mount = self._plan, f"exec,nosuid,nodev,noatime,nr_inodes={INODES}"
        backstop = self._hard_memory_limit()
        return plan.image.image.container(
            ["bash", "--norc", f"{PRIVATE}/init.sh", *(f"{name}={value}" for name, value in plan.variables.items())],
            environment={
                "SECRET": secret,
                "WORKDIR": str(plan.snapshot.workdir),
                "OWNER": plan.image.owner,
                "BASH_ENV": "",
            },
            user="0:0",
            working_dir="/",
            hostname="dev",
            auto_remove=True,
            init=False,
            read_only=True,
            cap_drop=["ALL"],
            cap_add=list(CAPABILITIES),
            security_opt=["no-new-privileges"],
            ipc_mode="private",
            sysctls={"kernel.shm_rmid_forced": "1"},  # or segments would keep the container full once their owner died
            shm_size=SMALL_FOLDER_BYTES,
            tmpfs={place: f"{mount},size={size}" for place, size in self._folders.items()},
            mounts=[Mount(f"{PRIVATE}/pipes", str(pipes), type="bind")],
            mem_limit=backstop,
            memswap_limit=backstop,
            pids_limit=MOST_PROCESSES,
            healthcheck={"test": ["NONE"]},
            log_config=LogConfig(type="none"),
        )

    def _hard_memory_limit(self) -> int:
        """Files in memory count too. At this limit the kernel might end process 1, so the others must come first."""
        return self._limits.memory + sum(self._folders.values()) + SMALL_FOLDER_BYTES + HEADROOM_BYTES

    def _enter(self, init_pid: int, cleanup: ExitStack) -> None:
        """Open the container's root through the first shell, since process 1 belongs to another user."""
        self._shell.await_ready(close_later(syscalls.pidfd_open(init_pid), cleanup))
        self._cgroups = Path(f"/proc/{init_pid}/cgroup").read_text()
        self._processes = -1
        self._shell.run(":", SETUP_SECONDS, 0)
        shell = _first_child(_first_child(init_pid))
        self._root = close_later(os.open(f"/proc/{shell}/root", os.O_PATH | os.O_DIRECTORY), cleanup)
        self._processes = close_later(os.open("proc", os.O_PATH | os.O_DIRECTORY, dir_fd=self._root), cleanup)
        places = map(PurePosixPath, (*self._folders, "/dev/shm"))
        self._written = {place: close_later(hostfs.pin(self._root, place), cleanup) for place in places}

    def _over_memory(self) -> bool:
        return self._processes >= 0 and super()._over_memory()

    def _controllers(self) -> Collection[str]:
        with docker_errors("be asked about itself"):
            abilities = docker_client().info()
        names = {"memory": "MemoryLimit", "pids": "PidsLimit", "cpu": "CPUShares"}
        return [controller for controller, name in names.items() if abilities.get(name)]

    def _touch_init(self) -> None:
        os.stat("proc/1", dir_fd=self._root)


def _make_pipes(folder: Path, cleanup: ExitStack) -> tuple[Pipes, int]:
    folder.mkdir()
    (folder / "errors").touch()
    for name in ("commands", "requests", "status", "output", "lifeline"):
        os.mkfifo(folder / name)
    (folder / "output").chmod(0o666)  # so that the agent can open /dev/stdout

    def end(name: str, access: int) -> int:
        return close_later(os.open(folder / name, access | os.O_NONBLOCK), cleanup)

    unread, status, output = (end(name, os.O_RDONLY) for name in ("commands", "status", "output"))
    commands, requests, lifeline = (end(name, os.O_RDWR) for name in ("commands", "requests", "lifeline"))
    return Pipes(commands, unread, requests, status, output), lifeline


def _tell(lifeline: int, number: int) -> None:
    with suppress(BlockingIOError):
        os.write(lifeline, LIFELINE_BYTES[number])


def _first_child(pid: int) -> int:
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text().partition(" ")[0])
