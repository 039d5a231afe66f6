"""Search one unchanging folder for many fixes: it is read once, and then only the files that could hold each."""

import os
import re
import tempfile
from array import array
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from leakgym.audit.needle import Needle
from leakgym.audit.report import LeakMatch, Report
from leakgym.audit.sweep import AuditSweep, add_folder
from leakgym.audit.target import LEAST_SHARED, distinctive

LONGEST_SOURCE_NAME = 255


class FolderIndex:
    """Finds what a sweep of the whole folder would find, but opens only the files that could match."""

    def __init__(self, root: Path) -> None:
        self._root = os.path.realpath(root)
        with tempfile.TemporaryDirectory() as scratch:
            sweep = AuditSweep(Path(scratch))
            self._notes = sweep.needle = notes = _IndexingNeedle(sweep.places)
            add_folder(sweep, self._root, lambda _: False)
            # Git's objects and what could not be read are not in the notes.
            self._has_git, self._unread = bool(sweep.git_folders()), sweep.report.unread
        self._lines, self._owners = np.array(notes.lines, np.int64), np.array(notes.owners, np.int64)

    def audit(self, needle: Needle, skip: Callable[[str], bool]) -> Report:
        with tempfile.TemporaryDirectory() as scratch:
            sweep = AuditSweep(Path(scratch), needle)
            if self._has_git or needle.binaries:
                add_folder(sweep, self._root, skip)
                return sweep.finish()
            sweep.root = self._root
            sweep.report.unread += self._unread
            for place in self._candidates(needle):
                sweep.add_file(place)
            return replace(sweep.finish(skip), files=len(self._notes.places))

    def _candidates(self, needle: Needle) -> list[str]:
        notes, names = self._notes, [name.encode(errors="replace") for name in needle.names]
        chosen = notes.diffs | {at for at, named in notes.file_names.items() if any(name in named for name in names)}
        for target in needle.targets:
            for lines in filter(None, (target.old_lines, target.new_lines, target.added)):
                shared = np.bincount(self._owners[np.isin(self._lines, list(map(hash, lines)))])
                chosen.update(np.flatnonzero(shared >= LEAST_SHARED * len(lines)).tolist())
        return [notes.places[number] for number in sorted(chosen)]


class _IndexingNeedle(Needle):
    """Matches nothing, but records the names and lines that a real needle goes by. Members count as their archive."""

    def __init__(self, places: list[str]) -> None:
        super().__init__(())
        self.places = places
        """The sweep's own list, whose last item is the file being read."""
        self.file_names = defaultdict[int, bytearray](bytearray)
        """For each place: its name, its members' and those of the sources that it was compiled from."""
        self.diffs: set[int] = set()
        self.lines, self.owners = array("q"), array("q")
        """The hash of each distinctive line, and the number of its place."""

    def in_text(self, content: bytes, name: str, *, is_past: bool = False) -> set[LeakMatch]:
        number, lines = len(self.places) - 1, distinctive(content.splitlines())
        self.file_names[number] += name.encode(errors="replace") + b"\0"
        self.lines.extend(map(hash, lines))
        self.owners.extend([number] * len(lines))
        if b"@@ -" in content:
            self.diffs.add(number)
        return set()

    def in_compiled(self, content: bytes) -> set[LeakMatch]:
        for suffix in re.finditer(rb"\.py", content):
            start = max(suffix.start() - LONGEST_SOURCE_NAME, 0)
            self.file_names[len(self.places) - 1] += content[start : suffix.end()]
        return set()
