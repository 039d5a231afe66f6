"""Someone else's workspace, where the host can open its files: a folder, or a container on this machine."""

import fcntl
import os
import stat
import time
import weakref
from collections.abc import Iterable
from pathlib import PurePosixPath

from leakgym.core.errors import SandboxDiedError
from leakgym.core.files import Changes
from leakgym.core.snapshot import Snapshot
from leakgym.core.workspace import PlantedFile
from leakgym.sandbox import hostfs
from leakgym.sandbox.base import CLOCK_TICK_SECONDS
from leakgym.sandbox.changes import ChangeFinder


class HostView:
    """Reads and writes through the descriptor `root`, which it closes."""

    def __init__(self, root: int, snapshot: Snapshot, *, is_container: bool) -> None:
        self._root, self._snapshot, self._workdir, self._held = root, snapshot, snapshot.workdir, [root]
        self._finalizer = weakref.finalize(self, _close_all, self._held)
        self._repository = hostfs.pin(root, snapshot.workdir)
        self._is_container, self._lock = is_container, -1
        self._held.append(self._repository)
        self._finder = ChangeFinder(snapshot, self._repository, None)
        self._finder.accept()
        time.sleep(CLOCK_TICK_SECONDS)

    def read(self, path: PurePosixPath) -> bytes:
        return hostfs.read(self._root, self._workdir / path)

    def write(self, files: Iterable[PlantedFile]) -> None:
        owner = os.fstat(self._repository).st_uid if os.geteuid() == 0 else -1
        hostfs.write(self._root, files, owner)

    def remove(self, path: PurePosixPath) -> None:
        folder = hostfs.pin(self._root, path.parent)
        try:
            os.unlink(path.name, dir_fd=folder)
        finally:
            os.close(folder)

    def pin(self, path: PurePosixPath) -> int:
        return hostfs.pin(self._root, path)

    def claim(self) -> bool:
        """Whether no other view, in any process, has claimed the repository. Closing gives it up."""
        try:
            self._lock = os.open(hostfs.by_descriptor(self._repository), os.O_RDONLY)
            self._held.append(self._lock)
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # some file systems have no locks
            self._lock = -1
            return not isinstance(error, BlockingIOError)
        return True

    def is_running(self) -> bool:
        """A container that has ended still shows its files, but not its processes."""
        return not self._is_container or os.access("proc/1", os.F_OK, dir_fd=self._root)

    def require_running(self) -> None:
        if not self.is_running():
            raise SandboxDiedError("The container has ended.")

    def changes(self) -> Changes:
        try:
            self._follow_repository()
            changes = self._finder.changes()
        except OSError as error:
            self.require_running()
            raise SandboxDiedError(f"The repository cannot be read: {error}") from error
        self.require_running()
        return changes

    def close(self) -> None:
        if self._lock >= 0 and self._finalizer.alive:
            fcntl.flock(self._lock, fcntl.LOCK_UN)  # a forked child may hold the descriptor too
        self._finalizer()

    def _follow_repository(self) -> None:
        """The repository is what lies at its path. The agent may have put a copy there."""
        found = hostfs.pin(self._root, self._workdir)
        details, old = os.fstat(found), self._repository
        if stat.S_ISDIR(details.st_mode) and not os.path.samestat(details, os.fstat(old)):
            self._held[self._held.index(old)] = self._repository = found
            self._finder, found = ChangeFinder(self._snapshot, found, None), old
        os.close(found)
        if not stat.S_ISDIR(details.st_mode):
            raise NotADirectoryError(f"{self._workdir} is no folder")


def _close_all(descriptors: list[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
