"""The checkout that every episode of a task starts from."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from leakgym.core.files import DIRECTORY, SUBMODULE, SYMLINK, File, object_id
from leakgym.core.resources import suppress_file_errors

WORKDIR = PurePosixPath("/workspace")
USUAL_WORKDIRS = (str(WORKDIR), "/testbed", "/repo", "/app")
"""Where our sandboxes and the images of published sets keep the repository."""


class TreeEntry(NamedTuple):
    """One name in a git tree."""

    mode: int
    object_id: str


@dataclass(frozen=True)
class Build:
    """A snapshot's files with its submodules, and with what the task's `install` added."""

    tree: Path
    products: frozenset[str] = frozenset()
    """The outermost new paths. They are no part of a patch."""
    files: Sequence[str] = ()
    """Every new file."""
    compiled: Sequence[str] = ()
    """The new files that are machine code."""
    seconds: float = 0.0
    inputs: Sequence[str] = ()
    """The files that `install` read. Empty where the cache's file system keeps no access times."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A repository at its base commit, with its past and nothing else. Nobody writes to `path`."""

    path: Path
    name: str
    commit: str
    time: int
    authors: tuple[str, ...]
    tags: tuple[str, ...]
    trees: Mapping[str, Mapping[str, TreeEntry]]
    """Each folder's entries; the root is the empty string."""
    workdir: PurePosixPath = WORKDIR
    """Where it lies in a sandbox. An image decides this for itself."""
    mend: Callable[[], object] | None = None
    """Builds `path` again if it is damaged."""
    build: Build | None = None

    @property
    def checkout(self) -> Path:
        """The folder that a sandbox starts from."""
        return self.build.tree if self.build else self.path

    @cached_property
    def files(self) -> dict[str, TreeEntry]:
        return {
            f"{folder}/{name}".lstrip("/"): entry
            for folder, entries in self.trees.items()
            for name, entry in entries.items()
            if entry.mode not in (DIRECTORY, SUBMODULE)
        }

    @cached_property
    def sorted_paths(self) -> list[str]:
        return sorted(self.files)

    @cached_property
    def blob_ids(self) -> frozenset[str]:
        return frozenset(entry.object_id for entry in self.files.values())

    def files_at(self, path: str) -> Iterator[str]:
        """The file at `path`, or every file below it."""
        if path in self.files:
            yield path
        for name in self.trees.get(path, {}):
            yield from self.files_at(f"{path}/{name}")

    def file(self, path: str) -> File | None:
        entry = self.files.get(path)
        if entry is None:
            return None
        if self.mend:
            with suppress_file_errors():
                if object_id((file := self._read(path, entry.mode)).content) == entry.object_id:
                    return file
            self.mend()
        return self._read(path, entry.mode)

    def _read(self, path: str, mode: int) -> File:
        location = f"{self.path}/{path}"  # a reset reads dozens of files, and pathlib would double the cost
        if mode == SYMLINK:
            return File(os.fsencode(os.readlink(location)), mode)
        with open(location, "rb", buffering=0) as stream:
            return File(stream.read(), mode)
