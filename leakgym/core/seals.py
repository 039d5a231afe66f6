"""A seal lists a cache entry's files with their checksums, so that damage is found before it decides a reward."""

import json
import os
import stat
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from pathlib import Path

from leakgym.core.resources import suppress_file_errors

CHUNK_BYTES = 1 << 20
KIND_AND_ACCESS = 0o170555
VERSION_OF = attrgetter("st_size", "st_ino", "st_ctime_ns")


@dataclass(frozen=True)
class Seal:
    """The checksum file at `path`, for `folder`. Files added to the folder later do not count as damage."""

    path: Path
    folder: Path

    def write(self, draft: Path) -> None:
        listing = {name: _describe(f"{self.folder}/{name}") for name in _walk(str(self.folder))}
        try:
            draft.write_text(json.dumps(listing))
            draft.rename(self.path)
        finally:
            draft.unlink(missing_ok=True)

    def edition(self) -> tuple[int, int] | None:
        """An id that differs for each build of the entry, or None if it is not built."""
        with suppress_file_errors():
            details = self.path.stat()
            return (details.st_ino, details.st_mtime_ns) if self.folder.is_dir() else None
        return None

    def holds(self) -> bool:
        """Check the checksums: once in each process, and again if a file's size, inode or change time differs."""
        with suppress_file_errors(), suppress(ValueError, TypeError, RecursionError):
            if edition := self.edition():
                return _matches(self, edition, _state(self.folder, _listing(self)))
        return False


def _listing(seal: Seal) -> dict[str, str]:
    return dict(json.loads(seal.path.read_bytes()))


def _state(folder: Path, names: Iterable[str]) -> int:
    """A hash of the files' metadata. It runs for every verdict, and `lstat` by name takes half the time of a walk."""
    top = os.open(folder, os.O_PATH | os.O_DIRECTORY)
    try:
        return hash(tuple([VERSION_OF(os.lstat(name, dir_fd=top)) for name in names]))
    finally:
        os.close(top)


@lru_cache(maxsize=4096)
def _matches(seal: Seal, *state: object) -> bool:
    return all(_describe(f"{seal.folder}/{name}") == described for name, described in _listing(seal).items())


def _walk(folder: str, prefix: str = "") -> Iterator[str]:
    with os.scandir(folder) as listing:
        entries = list(listing)
    for entry in entries:
        yield prefix + entry.name
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path, f"{prefix}{entry.name}/")


def _describe(path: str) -> str:
    mode, size, checksum = os.lstat(path).st_mode, 0, 0
    if stat.S_ISLNK(mode):
        checksum = zlib.crc32(os.readlink(os.fsencode(path)))
    elif stat.S_ISREG(mode):
        with open(path, "rb", buffering=0) as stream:
            while chunk := stream.read(CHUNK_BYTES):
                size, checksum = size + len(chunk), zlib.crc32(chunk, checksum)
    return f"{mode & KIND_AND_ACCESS:o} {size} {checksum:x}"
