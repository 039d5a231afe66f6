"""Measure a cache, and remove the entries that no running process has claimed."""

import math
import os
import re
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from leakgym.core.cache import ENTRY_NAME, FORMAT, PARTS, Cache
from leakgym.core.claims import ClaimFile
from leakgym.core.errors import SetupError

BLOCK_BYTES = 512


@dataclass
class CacheEntry:
    """One entry, whole or half built, and the disk that it takes."""

    name: str
    last_use: float
    in_use: bool
    own_bytes: int
    linked: dict[int, int]
    """The bytes of each file that has several names, by inode."""

    @property
    def kind(self) -> str:
        return self.name.rpartition("-")[0]


def survey(cache: Cache) -> list[CacheEntry]:
    """Measure every entry, least recently used first. A folder that is not laid out as a cache has none."""
    with _explain_errors(cache):
        if not all((cache.root / part).is_dir() for part in PARTS):
            return []
        claims = ClaimFile(cache.claims)
        paths = (path for folder in (cache.root, cache.root / "partial") for path in folder.iterdir())
        names = {path.name for path in paths if ENTRY_NAME.fullmatch(path.name) and _is_folder(path)}
        entries = [_measure(cache, name, claims.is_claimed(name)) for name in names]
    return sorted(entries, key=lambda entry: (entry.last_use, entry.name))


def disk_bytes(entries: list[CacheEntry]) -> int:
    """A file that entries share by hard links counts once."""
    linked = {inode: size for entry in entries for inode, size in entry.linked.items()}
    return sum(entry.own_bytes for entry in entries) + sum(linked.values())


def prune(
    cache: Cache,
    entries: list[CacheEntry],
    *,
    older_than: float = math.inf,
    max_bytes: float = 0,
    dry_run: bool = False,
) -> Iterator[CacheEntry]:
    """Remove and yield those of a survey's `entries` unused for `older_than` seconds, and more until the rest fit."""
    if not entries:
        return
    size, now = disk_bytes(entries), time.time()
    holders = Counter(inode for entry in entries for inode in entry.linked)
    with _explain_errors(cache):
        claims = ClaimFile(cache.claims, os.O_RDWR)
        for entry in entries:
            is_wanted = size > max_bytes or now - entry.last_use > older_than
            if is_wanted and not entry.in_use and (dry_run or _remove(cache, claims, entry)):
                holders.subtract(entry.linked.keys())
                size -= entry.own_bytes + sum(taken for inode, taken in entry.linked.items() if not holders[inode])
                yield entry


def other_formats(cache: Cache) -> list[Path]:
    """The folders of other releases. Nothing shows whether one of those is running, so they are never removed."""
    folders = (path.parent for path in cache.root.parent.glob("v*/partial"))
    return sorted(folder for folder in folders if re.fullmatch(r"v\d+", folder.name) and folder.name != FORMAT)


def _places(cache: Cache, name: str) -> list[Path]:
    """An entry's paths. The seal is first, so that an interrupted removal leaves nothing that looks complete."""
    return [cache.root / "seals" / name, cache.root / name, cache.root / "partial" / name, cache.stamp(name)]


def _measure(cache: Cache, name: str, in_use: bool) -> CacheEntry:
    entry, places = CacheEntry(name, 0.0, in_use, 0, {}), _places(cache, name)
    for place in places:
        with suppress(FileNotFoundError):
            entry.last_use = max(entry.last_use, place.lstat().st_mtime)
        inside = (f"{folder}/{name}" for folder, folders, files in os.walk(place) for name in (*folders, *files))
        for path in (str(place), *inside):
            with suppress(FileNotFoundError, PermissionError):  # a build may be moving it
                details = os.lstat(path)
                if details.st_nlink > 1 and not os.path.isdir(path):
                    entry.linked[details.st_ino] = details.st_blocks * BLOCK_BYTES
                else:
                    entry.own_bytes += details.st_blocks * BLOCK_BYTES
    return entry


def _remove(cache: Cache, claims: ClaimFile, entry: CacheEntry) -> bool:
    """Remove an entry, or return False if it has been claimed since the survey."""
    with suppress(BlockingIOError, Timeout), claims.excluding(entry.name), cache.lock(entry.name).acquire(timeout=0):
        for place in _places(cache, entry.name):
            if _is_folder(place):
                _make_removable(place)
                shutil.rmtree(place)
            else:
                place.unlink(missing_ok=True)
        return True
    return False


def _make_removable(top: Path) -> None:
    """Only folders get a new mode: a file may be hard-linked into another entry, whose seal covers its mode."""
    top.chmod(0o700)
    for parent, names, _ in os.walk(top):
        for folder in filter(_is_folder, (Path(parent, name) for name in names)):
            folder.chmod(0o700)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


@contextmanager
def _explain_errors(cache: Cache) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(
            f"Cannot manage the cache {cache.root}: {error}. Run this as the user who trains, "
            "and keep the cache on a file system that has locks."
        ) from error
