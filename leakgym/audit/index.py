"""Search one unchanging folder for many fixes: it is read once, and then only the files that could hold each."""

import os
import re
import tempfile
from array import array
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np

from leakgym.audit.contents import reason
from leakgym.audit.folders import add_folder
from leakgym.audit.needle import Needle
from leakgym.audit.objects import open_quietly
from leakgym.audit.report import Match, Report, Unread
from leakgym.audit.sweep import Sweep
from leakgym.audit.target import LEAST_SHARED, telling

SOURCE_SUFFIX = re.compile(rb"\.py")
LONGEST_SOURCE_NAME = 255


class FolderIndex:
    """It finds what a sweep of the whole folder finds."""

    def __init__(self, root: Path) -> None:
        self._root = os.path.realpath(root)
        with tempfile.TemporaryDirectory() as scratch:
            self._notes = notes = _Notes()
            sweep = _NotingSweep(Path(scratch), notes)
            add_folder(sweep, self._root, lambda _: False)
            # Git's objects and what could not be read are not in the notes.
            self._has_git, self._unread = bool(sweep.git_folders()), sweep.report.unread
        self._lines, self._owners = np.array(notes.lines, np.int64), np.array(notes.owners, np.int64)

    def audit(self, needle: Needle, skip: Callable[[str], bool]) -> Report:
        with tempfile.TemporaryDirectory() as scratch:
            sweep = Sweep(Path(scratch), needle)
            if self._has_git or needle.binaries:
                add_folder(sweep, self._root, skip)
                return sweep.finish()
            sweep.root = self._root
            sweep.report.unread += self._unread
            for place in self._candidates(needle):
                try:
                    with open_quietly(place) as stream:
                        sweep.add(place, stream, os.fstat(stream.fileno()).st_size, Path(place))
                except OSError as error:
                    sweep.report.unread.append(Unread(place, reason(error)))
            sweep.report.files = len(self._notes.places)
            return sweep.finish(skip)

    def _candidates(self, needle: Needle) -> list[str]:
        notes, names = self._notes, [name.encode(errors="replace") for name in needle.names]
        chosen = notes.diffs | {
            number for number, named in enumerate(notes.file_names) if any(name in named for name in names)
        }
        for target in needle.targets:
            for lines in filter(None, (target.old_lines, target.new_lines, target.added)):
                shared = np.bincount(self._owners[np.isin(self._lines, list(map(hash, lines)))])
                chosen.update(np.flatnonzero(shared >= LEAST_SHARED * len(lines)).tolist())
        return [notes.places[number] for number in sorted(chosen)]


class _Notes(Needle):
    """It matches nothing, and notes down what a needle goes by. An archive's members count as the archive."""

    def __init__(self) -> None:
        super().__init__(())
        self.places: list[str] = []
        self.file_names: list[bytearray] = []
        """For each place: its name, its members' and those of the sources that it was compiled from."""
        self.diffs: set[int] = set()
        self.lines, self.owners = array("q"), array("q")
        """The hash of each telling line, and the number of its place."""

    def in_text(self, content: bytes, name: str, *, is_past: bool = False) -> set[Match]:
        number, lines = len(self.places) - 1, telling(content.splitlines())
        self.file_names[-1] += name.encode(errors="replace") + b"\0"
        self.lines.extend(map(hash, lines))
        self.owners.extend([number] * len(lines))
        if b"@@ -" in content:
            self.diffs.add(number)
        return set()

    def in_compiled(self, content: bytes) -> set[Match]:
        for suffix in SOURCE_SUFFIX.finditer(content):
            self.file_names[-1] += content[max(suffix.start() - LONGEST_SOURCE_NAME, 0) : suffix.end()]
        return set()


class _NotingSweep(Sweep):
    needle: _Notes

    def add(self, place: str, stream: IO[bytes], size: int, source: Path | None = None) -> None:
        self.needle.places.append(place)
        self.needle.file_names.append(bytearray())
        super().add(place, stream, size, source)
