"""A claim keeps a cache entry from being pruned for as long as a process, or one forked from it, lives.

It is a shared lock on one byte of one file, so any number of claims take one descriptor and no disk space. The lock
belongs to the open file: a fork inherits it, and the kernel drops it when the last holder ends.
"""

import fcntl
import hashlib
import os
import struct
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

FLOCK = struct.Struct("hhqqi4x")


class ClaimFile:
    """An open claims file. Its locks conflict with those of every other instance, even in this process."""

    def __init__(self, path: Path, access: int = os.O_RDONLY) -> None:
        self._descriptor = os.open(path, access | os.O_CREAT, 0o600)
        weakref.finalize(self, os.close, self._descriptor).atexit = False
        self._names: set[str] = set()

    def stat(self) -> os.stat_result:
        return os.fstat(self._descriptor)

    def claim(self, name: str) -> None:
        """Take a claim, and wait for it if the entry is being removed."""
        if name not in self._names:
            self._lock(fcntl.F_OFD_SETLKW, fcntl.F_RDLCK, name)
            self._names.add(name)

    def is_claimed(self, name: str) -> bool:
        return self._lock(fcntl.F_OFD_GETLK, fcntl.F_WRLCK, name) != fcntl.F_UNLCK

    @contextmanager
    def excluding(self, name: str) -> Iterator[None]:
        """Keep anybody from claiming the entry. Raises `BlockingIOError` if somebody already has."""
        self._lock(fcntl.F_OFD_SETLK, fcntl.F_WRLCK, name)
        try:
            yield
        finally:
            self._lock(fcntl.F_OFD_SETLK, fcntl.F_UNLCK, name)

    def _lock(self, command: int, kind: int, name: str) -> int:
        offset = int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])
        answer = fcntl.fcntl(self._descriptor, command, FLOCK.pack(kind, os.SEEK_SET, offset, 1, 0))
        return int(FLOCK.unpack(answer)[0])


# Keyed by device and inode, since a cache can be deleted and made again under its old name.
_held: dict[tuple[int, int], ClaimFile] = {}


def claim(path: Path, name: str) -> None:
    """Claim `name` in the file at `path`, for the rest of this process's life."""
    try:
        held = _held[_identity(path.stat())]
    except (FileNotFoundError, KeyError):
        for identity, file in _held.copy().items():
            if not file.stat().st_nlink:
                _held.pop(identity, None)
        opened = ClaimFile(path)
        held = _held.setdefault(_identity(opened.stat()), opened)  # another thread may have been quicker
    held.claim(name)


def _identity(details: os.stat_result) -> tuple[int, int]:
    return details.st_dev, details.st_ino
