"""The part of a workspace that bubblewrap and Docker share."""

import os
import stat
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from leakgym.core.errors import SandboxDiedError, SetupError
from leakgym.core.files import Changes
from leakgym.core.linux import finalizer
from leakgym.core.snapshot import Snapshot
from leakgym.core.workspace import SETUP_SECONDS, CommandResult, PlantedFile
from leakgym.sandbox import hostfs
from leakgym.sandbox.changes import ChangeFinder
from leakgym.sandbox.pausing import SHELL_LINEAGE, paused_jobs
from leakgym.sandbox.shell import Shell
from leakgym.sandbox.usage import holds_more_than, seconds_starved

PATIENCE_WITH_TESTS = 3.0
MOST_PROCESSES = 512
DISK_BYTES = 2 << 30
INODES = 200_000
HEADROOM_BYTES = 256 << 20
"""The hard limit on memory lies this far above `memory` and the files, so that the gentler limits are hit first."""
# File times come from a clock that lags by up to a scheduler tick.
CLOCK_TICK_SECONDS = 0.02
# How each limit is enforced, with a cgroup and without one.
LIMITS_IN_WORDS = {
    "memory": (
        "memory: each process, their sum during a step, and a hard total by cgroup",
        "memory: each process, and their sum during a step, but no hard total",
    ),
    "pids": (f"processes: {MOST_PROCESSES}, by cgroup", f"processes: {MOST_PROCESSES}, by ulimit"),
    "cpu": ("CPU: an equal share for each sandbox, by cgroup", "CPU: no limit, since no cgroup is delegated"),
}


class StartError(SetupError, SandboxDiedError):
    """A sandbox could not be made ready. In a reset that is the machine's fault, and in a step a missing verdict."""


@dataclass(frozen=True)
class Limits:
    memory: int
    max_output: int
    patience: float = 0.0
    """A command gets back the time for which others kept it from a processor, up to this many times its limit."""


class SandboxWorkspace(ABC):
    """All that the agent writes lies in memory that the kernel frees with the sandbox, so the host keeps none of it."""

    _shell: Shell
    _finder: ChangeFinder
    _root: int
    _processes: int
    """The sandbox's /proc."""
    _written: dict[PurePosixPath, int]
    """For each writable place, the folder that receives what is written there."""

    def __init__(self, snapshot: Snapshot, limits: Limits, owner: int) -> None:
        self._snapshot, self._limits, self._owner = snapshot, limits, owner
        self._filled_ns = 0
        self._waiting: list[Callable[[], None]] | None = None
        """Work that waits for a sandbox which is still starting."""
        with ExitStack() as cleanup:
            self._start(cleanup)
            self._cleanup = cleanup.pop_all()
        self._finalizer = finalizer(self, self._cleanup.close)

    @property
    def cwd(self) -> str:
        return self._shell.cwd

    @property
    def left_out(self) -> int:
        return self._finder.left_out

    def when_ready(self, work: Callable[[], None]) -> None:
        if self._waiting is None:
            work()
        else:
            self._waiting.append(work)

    def wait_until_ready(self) -> None:
        waiting, self._waiting = self._waiting, None
        if waiting is None or not self._finalizer.alive:
            return
        try:
            self._finish_start(self._cleanup)
            for work in waiting:
                work()
        except BaseException as error:
            self.close()  # its bait may be planted but not yet watched
            if isinstance(error, SetupError):
                raise StartError(str(error)) from error
            raise

    def run(self, command: str, *, timeout: float) -> CommandResult:
        self._require_open()
        most = self._limits.patience * timeout
        return self._shell.run(
            command,
            timeout,
            self._limits.max_output,
            lambda: most and min(seconds_starved(self._process_folders()), most),
        )

    def read(self, path: PurePosixPath) -> bytes:
        self._require_open()
        return hostfs.read(self._root, self._snapshot.workdir / path)

    def write(self, files: Iterable[PlantedFile]) -> None:
        self._require_open()
        hostfs.write(self._root, files, self._owner)

    def pin(self, path: PurePosixPath) -> int:
        self._require_open()
        return hostfs.pin(self._root, path)

    def changes(self) -> Changes:
        self._require_alive()
        try:
            return self._finder.changes()
        finally:
            self._require_alive()  # a dead sandbox's mounts look empty, as if every file had been deleted

    def files_made_since(self, time_ns: int) -> Iterator[PurePosixPath]:
        self._require_alive()
        for place, folder in self._written_folders():
            for path, details in hostfs.walk(folder, place):
                # A character device is an overlay's note of a deletion.
                if details.st_ctime_ns >= max(time_ns, self._filled_ns) and not stat.S_ISCHR(details.st_mode):
                    yield path

    def has_background_processes(self) -> bool:
        self._require_open()
        return len(self._process_ids()) > SHELL_LINEAGE

    @contextmanager
    def paused(self) -> Iterator[Callable[[], bool]]:
        self.run(":", timeout=SETUP_SECONDS)  # a new shell may run the agent's code as it starts
        with paused_jobs(self._processes) as is_undisturbed:
            yield is_undisturbed

    def run_apart(self, script: str, *, timeout: float, max_output: int = 0) -> CommandResult | None:
        self._require_open()
        return self._shell.run_apart(script, timeout, max_output or self._limits.max_output)

    def describe_limits(self) -> str:
        hard = self._controllers()
        return "; ".join(own if name in hard else without for name, (own, without) in LIMITS_IN_WORDS.items())

    def interrupt(self) -> None:
        self._shell.is_abandoned = True

    def halt(self) -> None:
        self._require_open()
        self._shell.stop()

    def close(self) -> None:
        self._finalizer()

    @abstractmethod
    def _start(self, cleanup: ExitStack) -> None:
        """Set the attributes above, or set `_waiting`. `cleanup` receives all that must be released."""

    def _finish_start(self, cleanup: ExitStack) -> None:  # noqa: B027
        """Set the attributes that `_start` left for later."""

    def _written_folders(self) -> Iterator[tuple[PurePosixPath, int]]:
        return iter(self._written.items())

    @abstractmethod
    def _controllers(self) -> Collection[str]:
        """The cgroup controllers that limit this sandbox."""

    @abstractmethod
    def _touch_init(self) -> None:
        """Raise `OSError` if the sandbox's first process or its mounts are gone."""

    def _accept_copied_files(self) -> None:
        """Mark a freshly copied repository as unchanged, although its files have new change times."""
        self._finder.accept()
        self._filled_ns = time.time_ns()
        time.sleep(CLOCK_TICK_SECONDS)

    def _memory_check(self) -> Callable[[], bool]:
        check = weakref.WeakMethod(self._over_memory)  # no cycle, so a dropped workspace closes at once
        return lambda: bool((method := check()) and method())

    def _process_ids(self) -> list[str]:
        return [name for name in os.listdir(hostfs.by_descriptor(self._processes)) if name.isdigit()]

    def _over_memory(self) -> bool:
        """The kernel limits each process; this limits their sum."""
        return holds_more_than(self._limits.memory, self._process_folders())

    def _process_folders(self) -> list[Path]:
        return [Path(hostfs.by_descriptor(self._processes), process) for process in self._process_ids()]

    def _require_open(self) -> None:
        self.wait_until_ready()
        if not self._finalizer.alive:
            raise SandboxDiedError("The workspace is closed.")

    def _require_alive(self) -> None:
        self._require_open()
        try:
            self._touch_init()
        except OSError as error:
            raise SandboxDiedError("The sandbox was killed.") from error


def close_later(descriptor: int, cleanup: ExitStack) -> int:
    cleanup.callback(os.close, descriptor)
    return descriptor
