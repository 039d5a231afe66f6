"""Test runs that start while the agent still works, since importing pytest is half of a short run."""

import os
import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from leakgym.core.errors import MACHINE_ERRORS
from leakgym.core.files import Changes
from leakgym.core.resources import raise_fd_limit
from leakgym.core.workspace import LocalWorkspace
from leakgym.verdict.channels import ResultChannel
from leakgym.verdict.reporter import GATE, GO_ON, START_AGAIN

SETTINGS = (".ini", ".cfg", ".toml")
ANSWER_SECONDS = 10.0
_open: "weakref.WeakSet[WaitingRuns]" = weakref.WeakSet()


@dataclass(frozen=True)
class WaitingRun:
    """The real test command in a sandbox of its own, held by `reporter.py` before it has read any of the project."""

    workspace: LocalWorkspace
    channel: ResultChannel
    tests: Changes

    def holding(self, script: str) -> str:
        """The script that starts it. Without job control, bash would make a background job ignore SIGINT."""
        gate = self.channel.folder / GATE
        return f"mkfifo {gate}; exec 9<>{gate}; set -m\n{script} 9>&- &\nset +m"

    def release(self, changes: Changes) -> str:
        """The script that lets it finish, once `changes` are in place. pytest has read its settings by now."""
        settings = (path for path in changes if PurePosixPath(path).suffix in SETTINGS)
        is_outdated = any(path not in self.tests or changes[path] != self.tests[path] for path in settings)
        return f"printf {START_AGAIN if is_outdated else GO_ON} >&9; wait $!"


class WaitingRuns:
    """One episode's runs that started ahead. They only save time, so a fault just leaves fewer of them."""

    def __init__(self) -> None:
        self._runs: list[WaitingRun] = []
        self._lock, self._cleanup = threading.Lock(), ExitStack()
        self._in_use: weakref.WeakSet[LocalWorkspace] = weakref.WeakSet()
        self.is_cancelled = False

    def start(
        self, count: int, open_workspace: Callable[[], LocalWorkspace], hold: Callable[[LocalWorkspace], WaitingRun]
    ) -> None:
        """Each costs the memory of a Python, so a process has them for no more episodes than it has cores."""
        if len(_open) >= len(os.sched_getaffinity(0)):
            return
        _open.add(self)
        raise_fd_limit()
        workspaces = [self._cleanup.enter_context(closing(open_workspace())) for _ in range(count)]
        self._runs += map(hold, workspaces)

    def take(self) -> WaitingRun | None:
        with self._lock:
            run = self._runs.pop() if self._runs else None
        with suppress(*MACHINE_ERRORS):
            if run and not run.workspace.run("kill -0 $!", timeout=ANSWER_SECONDS).exit_code:
                self.track(run.workspace)
                return run
        return None

    def track(self, workspace: LocalWorkspace) -> LocalWorkspace:
        """Let `interrupt` and `cancel` reach this workspace."""
        self._in_use.add(workspace)
        if self.is_cancelled:
            workspace.interrupt()
        return workspace

    def interrupt(self) -> None:
        """End the runs of this episode's patch that other threads have under way."""
        for workspace in list(self._in_use):
            workspace.interrupt()

    def cancel(self) -> None:
        self.is_cancelled = True
        self.interrupt()

    def close(self) -> None:
        self._runs.clear()
        _open.discard(self)
        self._cleanup.close()
