"""A workspace in a bubblewrap sandbox."""

import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath

from leakgym.core.errors import SandboxDiedError, SetupError
from leakgym.core.resources import is_exhaustion, remedy_for, with_remedy
from leakgym.sandbox import hostfs
from leakgym.sandbox.base import DISK_BYTES, HEADROOM_BYTES, MOST_PROCESSES, Limits, SandboxWorkspace, close_later
from leakgym.sandbox.cgroups import Cgroup, delegated
from leakgym.sandbox.changes import ChangeFinder
from leakgym.sandbox.launch import (
    AGENT_UID,
    NAMESPACE_ADVICE,
    find_bubblewrap,
    is_privileged,
    launch,
    overlay_may_work,
)
from leakgym.sandbox.layout import WRITABLE, Layout
from leakgym.sandbox.shell import Shell, Startup

# Each folder of /state but the repository's, and where the agent sees what it receives.
PLACES = {"shm": PurePosixPath("/dev/shm")} | {name: PurePosixPath("/", name) for name in WRITABLE}

# The programs and runtimes with which a sandbox has started in this process.
_proven: set[tuple[str, Path]] = set()


class BubblewrapWorkspace(SandboxWorkspace):
    """A snapshot under an overlay, or a copy of it, with a persistent shell.

    With `wait=False` it starts in the background, and its first use waits for it.
    """

    def __init__(self, layout: Layout, limits: Limits, *, overlay: bool, wait: bool = True) -> None:
        self._layout, self.overlay = layout, overlay
        super().__init__(layout.snapshot, limits, AGENT_UID if is_privileged() else -1)
        if wait:
            self.wait_until_ready()

    @classmethod
    def open(cls, layout: Layout, limits: Limits) -> "BubblewrapWorkspace":
        """Wait only for a process's first sandbox, so that a machine which cannot run one says so at once."""
        kind, overlay = (find_bubblewrap(), layout.runtime.path), overlay_may_work()
        if kind in _proven:
            return cls(layout, limits, overlay=overlay, wait=False)
        try:
            workspace = cls(layout, limits, overlay=overlay)
        except SetupError as error:
            if not overlay or NAMESPACE_ADVICE not in str(error):  # a limit or a kill says nothing of overlays
                raise
            return cls(layout, limits, overlay=False)
        _proven.add(kind)
        return workspace

    def _start(self, cleanup: ExitStack) -> None:
        try:
            cgroup = Cgroup(self._limits.memory + DISK_BYTES + HEADROOM_BYTES, MOST_PROCESSES)
            cleanup.callback(cgroup.close)
            self._launched = launched = launch(self._layout, cgroup, overlay=self.overlay, cleanup=cleanup)
        except OSError as error:
            raise SetupError(with_remedy(f"Cannot start a sandbox: {error}.")) from error
        startup = Startup(
            self._snapshot.workdir,
            self._limits.memory,
            MOST_PROCESSES,
            self._layout.shell_setup,
            prepare=cgroup.fit_a_shell,
        )
        self._shell = Shell(launched.pipes, launched.secret, startup, launched.signal, self._memory_check())
        self._waiting = []
        with suppress(SandboxDiedError):  # `_finish_start` says why
            self._shell.request()

    def _finish_start(self, cleanup: ExitStack) -> None:
        launched = self._launched
        try:
            pid, init = launched.find_init()
            self._shell.await_ready(init)
            self._root, self._state, self._processes = (
                close_later(os.open(f"/proc/{pid}/root/{name}", os.O_PATH | os.O_DIRECTORY), cleanup)
                for name in ("jail", "state", "processes")
            )
            launched.require_init()
            repo = close_later(hostfs.pin(self._root, self._snapshot.workdir), cleanup)
            upper = close_later(hostfs.pin(self._state, PurePosixPath("upper")), cleanup) if self.overlay else None
            self._finder = ChangeFinder(self._snapshot, repo, upper)
            for name in (*WRITABLE, "home/dev", "var/tmp", self._snapshot.workdir.name):
                os.utime(name, (self._snapshot.time, self._snapshot.time), dir_fd=self._root)
            if not self.overlay:
                self._accept_copied_files()
        except (OSError, SandboxDiedError) as error:
            said = launched.kill_and_read_errors()
            if is_exhaustion(error):
                why = with_remedy(error)
            else:
                why = f"{said}\n{remedy_for(said) or NAMESPACE_ADVICE}" if said else f"it was killed ({error})"
            raise SetupError(f"bubblewrap could not start a sandbox: {why}") from error
        launched.close_stderr()

    def _written_folders(self) -> Iterator[tuple[PurePosixPath, int]]:
        for name, place in ({"upper": self._snapshot.workdir} | PLACES).items():
            with ExitStack() as opened:
                yield place, close_later(hostfs.pin(self._state, PurePosixPath(name)), opened)

    def _controllers(self) -> Collection[str]:
        return delegated()

    def _touch_init(self) -> None:
        os.stat("1/root", dir_fd=self._processes)
