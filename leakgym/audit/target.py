"""The change to one file, and the rules by which other text counts as holding it."""

from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from pathlib import PurePosixPath

from leakgym.audit.patches import FileDiff, Hunk
from leakgym.audit.progress import Reader, Shift, gaps, share
from leakgym.audit.report import Likeness

SHORTEST_TELLING_LINE = 10
# Sizes in runs of three tokens. A short change must be there nearly whole; a new file has no context to vouch for it.
SHORT_CHANGE = 15
SHORT_NEW_FILE = 30
# Sizes in bytes of shared lines. Below these, unrelated files agree by chance.
TELLING_CONTEXT = 120
TELLING_EXCERPT = 250
LEAST_SHARED = 0.4
"""Of a file's lines, for another to be a version of it. No rule takes less from a file of another name."""


def requoted(text: bytes) -> bytes:
    """Good only for comparing: a formatter's choice of quotes is gone, and so is each `u` before one."""
    return text.replace(b"'", b'"').replace(b'u"', b'"')


def telling(lines: Iterable[bytes]) -> set[bytes]:
    """The lines that say something about which file they are from."""
    return {line for line in map(bytes.strip, map(requoted, lines)) if len(line) >= SHORTEST_TELLING_LINE}


class Target:
    """One changed text file: whole before and after where the base is known, and otherwise a patch's hunks."""

    def __init__(self, holds: str, path: str, hunks: Sequence[Hunk], *, is_whole: bool) -> None:
        self.holds, self.path, self.hunks, self.is_whole = holds, path, hunks, is_whole
        self.name = PurePosixPath(path).name
        self.reader = Reader.of(path)
        if all(self.reader.lines(hunk.old) == self.reader.lines(hunk.new) for hunk in hunks):
            self.reader = Reader(is_literal=True)
        self.sides = [(self.reader.lines(hunk.old), self.reader.lines(hunk.new)) for hunk in hunks]
        self.names = {token for old, _ in self.sides for line in old for token in line}
        self.old_lines = telling(line for hunk in hunks for line in hunk.old)
        self.new_lines = telling(line for hunk in hunks for line in hunk.new)
        self.added = self.new_lines - self.old_lines
        edits = [gap for old, new in self.sides for gap in gaps(old, new, new, is_whole=True)]
        self.shift = Shift.of(((gap.old, gap.new) for gap in edits), self.names)
        self.edited_lines = {line for gap in edits for line in gap.old}
        self.lookalikes: list[set[bytes]] = []
        """The base's other files that resemble the fixed one, as when a fix does what a sibling already does."""

    @cached_property
    def _fixed(self) -> list[bytes]:
        return _bare(self.hunks[0].new)

    def in_text(self, raw: list[bytes], known: Set[bytes], name: str, *, is_strict: bool) -> Likeness | None:
        """`known` holds at least those of the `telling` lines of `raw` that this file has, before or after."""
        own = self.old_lines if self.names else self.new_lines
        shared = own & known
        is_named = self.name in name
        enough = TELLING_CONTEXT // 2 if len(shared) >= 0.75 * len(own) else TELLING_CONTEXT
        is_version = len(shared) >= LEAST_SHARED * len(own) and (is_named or _bytes(shared) >= enough)
        is_new_and_short = not self.names and self.shift.gained.total() < SHORT_NEW_FILE
        likeness: Likeness | None = None
        is_that_test = self.holds == "tests" and is_named and name.startswith("test_") and len(self.new_lines) > 1
        could_be_exact = self.is_whole and self.new_lines <= known and (is_that_test or not is_new_and_short)
        if could_be_exact and (is_named or self.new_lines) and _bare(raw) == self._fixed:
            return "exact"
        if is_version and not is_new_and_short:
            likeness = self._in_version(raw, is_strict)
        elif not is_strict and self._is_excerpt(raw, known, name):
            likeness = "copy"
        return None if likeness and self._is_lookalike(raw) else likeness

    def in_diff(self, diff: FileDiff, *, is_strict: bool) -> Likeness | None:
        """A diff that undoes the change gives it away as well as one that makes it."""
        lines = telling(line for hunk in diff.hunks for line in (*hunk.old, *hunk.new))
        shared = lines & (self.old_lines | self.new_lines)
        if PurePosixPath(diff.path or diff.old_path).name != self.name and _bytes(shared) < TELLING_CONTEXT:
            return None
        if not self.names and self.shift.gained.total() < SHORT_NEW_FILE and diff.path != self.path:
            return None
        sides = [(self.reader.lines(hunk.old), self.reader.lines(hunk.new)) for hunk in diff.hunks]
        for is_forward in (True, False):
            edits = sides if is_forward else [(new, old) for old, new in sides]
            here = [(old, new) for old, new in edits if not self.names or self.edited_lines.intersection(old)]
            found = Shift.of(here or [edit for edit in edits if not edit[0]], self.names)
            if _is_copy(self.shift, found, is_strict or not is_forward):
                return "patch"
            if is_forward and not is_strict and here == edits and self._edits_same_lines(self.shift, found):
                return "same lines"
        return None

    def resemblance(self, raw: list[bytes]) -> float:
        return _overlap(telling(raw), self.new_lines)

    def _in_version(self, raw: list[bytes], is_strict: bool) -> Likeness | None:
        lines = self.reader.lines(raw)
        differing = [gap for old, new in self.sides for gap in gaps(old, new, lines, is_whole=self.is_whole)]
        edited = [gap for gap in differing if gap.old != gap.new]
        if all(gap.found == gap.old for gap in edited):
            return None
        wanted = Shift.of(((gap.old, gap.new) for gap in edited), self.names) if self.is_whole else self.shift
        found = Shift.of(((gap.old, gap.found) for gap in edited), self.names)
        if _is_copy(wanted, found, is_strict):
            return "copy"
        is_only_edit = self.is_whole and edited == differing
        return "same lines" if is_only_edit and not is_strict and self._edits_same_lines(wanted, found) else None

    def _edits_same_lines(self, wanted: Shift, found: Shift) -> bool:
        """Rewording leaves little of a short fix but its place and its words."""
        if self.holds != "fix" or not self.names or not found.size:
            return False
        return share(wanted.words, found.words) >= 0.5 and share(wanted.lost, found.lost) >= 0.3

    def _is_excerpt(self, raw: list[bytes], known: Set[bytes], name: str) -> bool:
        """The added lines without their file, as in notes or a log. A library that the fix borrows from is none."""
        shared = self.added & known
        if len(shared) < 0.8 * len(self.added) or _bytes(shared) < TELLING_EXCERPT:
            return False
        is_source = PurePosixPath(name).suffix == PurePosixPath(self.name).suffix
        return not is_source or len(shared) >= 0.5 * len(telling(raw))

    def _is_lookalike(self, raw: list[bytes]) -> bool:
        lines = telling(raw)
        return any(_overlap(lines, other) > _overlap(lines, self.new_lines) for other in self.lookalikes)


def _is_copy(wanted: Shift, found: Shift, is_strict: bool) -> bool:
    gained, lost = share(wanted.gained, found.gained), share(wanted.lost, found.lost)
    if not wanted.size or not found.size:
        return False
    if is_strict:
        return min(gained, lost) >= 0.9
    if wanted.gained.total() < SHORT_CHANGE:
        return gained >= 0.75 and lost >= 0.5
    is_renamed = share(wanted.shapes, found.shapes) >= 0.6 and found.shapes.total() <= 3 * wanted.shapes.total()
    return gained >= 0.5 or is_renamed


def _bare(lines: Iterable[bytes]) -> list[bytes]:
    return [line for line in map(bytes.rstrip, lines) if line]


def _bytes(lines: Iterable[bytes]) -> int:
    return sum(map(len, lines))


def _overlap(one: Set[bytes], other: Set[bytes]) -> float:
    return len(one & other) / (len(one | other) or 1)
