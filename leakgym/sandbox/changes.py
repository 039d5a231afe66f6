"""Find what an agent changed from the files alone, since its git state cannot be trusted."""

import os
import re
import stat
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import PurePosixPath

from leakgym.core.files import DIRECTORY, EXECUTABLE, NOT_WORK, REGULAR, SUBMODULE, SYMLINK, File, object_id
from leakgym.core.resources import suppress_file_errors
from leakgym.core.snapshot import Snapshot
from leakgym.sandbox import hostfs

MOST_NEW_FILES = 5_000
MOST_NEW_BYTES = 16 << 20
"""The limit on new files and the growth of old ones, together."""
SPARE_BYTES = 4096
CROWD, TRAITS = 200, 3
SERIAL = re.compile(r"[0-9a-f]*\d[0-9a-f]*")
# File times tick coarsely, so a file this young may change again and keep its time.
SETTLED_NS = 50_000_000


class ChangeFinder:
    """Compares a repository with its snapshot. Given an overlay's upper folder, it looks only where that has names."""

    def __init__(self, snapshot: Snapshot, repo: int, upper: int | None) -> None:
        self._snapshot, self._repo, self._upper = snapshot, repo, upper
        self._known: dict[str, tuple[tuple[int, int, int], File | None]] = {}
        self._latest: dict[str, File | None] = {}
        self._base_sizes: dict[str, int] = {}
        self._accepted: dict[str, tuple[int, int]] = {}
        self._products = snapshot.build.products if snapshot.build else frozenset()
        self.left_out = 0

    def accept(self) -> None:
        """Take the files that stand now, with an image's build products among them, as unchanged."""
        with hostfs.readable(self._repo) as repo:
            self._accepted = {path: _version(details) for path, details in self._candidates(repo, None, "") if details}

    def changes(self) -> dict[str, File | None]:
        with suppress(PermissionError), ExitStack() as stack:  # a background job may be locking the top folder
            repo = stack.enter_context(hostfs.readable(self._repo))
            upper = None if self._upper is None else stack.enter_context(hostfs.readable(self._upper))
            found = dict(self._candidates(repo, upper, ""))
            changes: dict[str, File | None] = {path: None for path, details in found.items() if details is None}
            present = {
                path: details
                for path, details in found.items()
                if details and self._accepted.get(path) != _version(details)
            }
            known, self._known = self._known, {}
            for path, size in self._within_limits(present):
                version = (*_version(present[path]), size)
                with suppress_file_errors():  # a background job may be replacing it
                    is_known = path in known and known[path][0] == version
                    file = known[path][1] if is_known else self._changed(repo, path, present[path], size)
                    if is_known or time.time_ns() - present[path].st_ctime_ns > SETTLED_NS:
                        self._known[path] = (version, file)
                    if file:
                        changes[path] = file
            self._latest = changes
        return self._latest

    def _within_limits(self, present: Mapping[str, os.stat_result]) -> Iterator[tuple[str, int]]:
        """Each file to read, and how much of it. Generated and large files go last, so that a fix always fits."""
        base = self._snapshot.files
        before = {path: self._base_size(path) for path in present if path in base}
        growth = {path: max(details.st_size - before.get(path, 0), 0) for path, details in present.items()}
        traits = {path: self._traits(path, growth[path]) for path in present if path not in base}
        counts = Counter(trait for own in traits.values() for trait in own)
        crowds = {path: [counts[trait] * (counts[trait] > CROWD) for trait in own] for path, own in traits.items()}
        new_files, new_bytes, left_out = 0, 0, 0
        for path in sorted(present, key=lambda path: (crowds.get(path, [0] * TRAITS), growth[path], path)):
            size = present[path].st_size
            if new_bytes + growth[path] <= MOST_NEW_BYTES and (path in base or new_files < MOST_NEW_FILES):
                new_files, new_bytes = new_files + (path not in base), new_bytes + growth[path]
                yield path, size
            elif path in base:
                yield path, min(size, 2 * before[path] + SPARE_BYTES)  # its start may hold a copy
            else:
                left_out += 1
        self.left_out = left_out

    def _traits(self, path: str, size: int) -> list[tuple[object, ...]]:
        """What generated files share: a folder; in it a suffix and a rough size; and names that differ by a number."""
        home, place = self._home(path), PurePosixPath(path)
        return [(home,), (home, place.suffix, size.bit_length()), (home, SERIAL.sub("", place.name))]

    def _base_size(self, path: str) -> int:
        if path not in self._base_sizes:
            self._base_sizes[path] = (self._snapshot.path / path).lstat().st_size
        return self._base_sizes[path]

    def _home(self, path: str) -> str:
        """The outermost new folder that holds a new file, or else its own folder."""
        folder = ""
        for name in path.split("/")[:-1]:
            folder = f"{folder}/{name}" if folder else name
            if folder not in self._snapshot.trees:
                break
        return folder

    def _candidates(self, folder: int, upper: int | None, prefix: str) -> Iterator[tuple[str, os.stat_result | None]]:
        base = self._snapshot.trees.get(prefix.rstrip("/"), {})
        names = set(os.listdir(hostfs.by_descriptor(folder)))
        if "pyvenv.cfg" in names and not base:
            return
        for name in base.keys() - names:
            yield from self._deleted(prefix + name)
        written = names if upper is None else names.intersection(os.listdir(hostfs.by_descriptor(upper)))
        for name in written:
            path, old_mode = prefix + name, base[name].mode if name in base else None
            if path in self._products:
                continue
            if old_mode == SUBMODULE or (old_mode is None and (name in NOT_WORK or name.endswith(".pyc"))):
                continue
            with suppress_file_errors(), ExitStack() as stack:
                details = os.stat(name, dir_fd=folder, follow_symlinks=False)
                is_folder = stat.S_ISDIR(details.st_mode)
                is_file = stat.S_ISREG(details.st_mode) or stat.S_ISLNK(details.st_mode)
                if old_mode is not None and not (is_folder if old_mode == DIRECTORY else is_file):
                    yield from self._deleted(path)
                if is_file:
                    yield path, details
                elif is_folder and path.count("/") < hostfs.MOST_DEPTH:
                    inner = stack.enter_context(hostfs.entered(folder, name, os.O_DIRECTORY))
                    above = None if upper is None else stack.enter_context(hostfs.entered(upper, name, os.O_DIRECTORY))
                    yield from self._candidates(inner, above, path + "/")

    def _deleted(self, path: str) -> Iterator[tuple[str, None]]:
        return ((file, None) for file in self._snapshot.files_at(path))

    def _changed(self, repo: int, path: str, details: os.stat_result, size: int) -> File | None:
        if stat.S_ISLNK(details.st_mode):
            link = hostfs.pin(repo, PurePosixPath(path))
            try:
                file = File(os.readlink(b"", dir_fd=link), SYMLINK)
            finally:
                os.close(link)
        else:
            file = File(
                hostfs.read(repo, PurePosixPath(path), size), EXECUTABLE if details.st_mode & 0o100 else REGULAR
            )
        return None if self._snapshot.files.get(path) == (file.mode, object_id(file.content)) else file


def _version(details: os.stat_result) -> tuple[int, int]:
    return details.st_ino, details.st_ctime_ns
