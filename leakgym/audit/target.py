"""The change to one file, and the rules by which other text counts as holding it."""

import keyword
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple, TypeAlias

from rapidfuzz.distance import Indel

from leakgym.audit.patches import AuditedHunk, FilePatch
from leakgym.audit.report import Likeness

Line: TypeAlias = tuple[bytes, ...]
Bag: TypeAlias = Counter[Line]
TOKEN = re.compile(rb"\w+|\S")
UNICODE_PREFIX = re.compile(rb'(?<![\w"\\%])[uU](?=")')
STRING = rb"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
COMMENTS = {
    **dict.fromkeys((".py", ".pyi", ".pyx", ".rb", ".sh", ".toml", ".yaml", ".yml", ".cfg"), STRING + rb"|#.*"),
    **dict.fromkeys(
        (".c", ".h", ".cc", ".cpp", ".go", ".java", ".js", ".jsx", ".ts", ".tsx", ".rs"), STRING + rb"|//.*"
    ),
}
KEYWORDS = frozenset(word.encode() for word in keyword.kwlist)
LONGEST_LINE = 2000
SHORTEST_DISTINCTIVE_LINE = 10
# In runs of three tokens. A short change must be there nearly whole, and a short new file is too common to look for.
SHORT_CHANGE = 15
SHORT_NEW_FILE = 30
# Sizes in bytes of shared lines. Below these, unrelated files agree by chance.
LEAST_CONTEXT = 120
LEAST_EXCERPT = 250
LEAST_SHARED = 0.4
"""The share of a file's lines that another file must have to count as a version of it."""


@dataclass(frozen=True)
class Tokenizer:
    """Turns text into lines of tokens, without comments, layout or the choice of quotes."""

    comment: bytes = b""
    is_literal: bool = False
    """Keep comments, layout and quotes, for a change that consists of nothing else."""

    @classmethod
    def of(cls, path: str) -> "Tokenizer":
        return cls(COMMENTS.get(PurePosixPath(path).suffix, b""))

    def lines(self, raw: Iterable[bytes]) -> list[Line]:
        return [tokens for line in raw if (tokens := _tokens(line[:LONGEST_LINE], self.comment, self.is_literal))]


class Gap(NamedTuple):
    """One stretch of a file in three versions: the base, the fixed one, and the one that was found."""

    old: Sequence[Line]
    new: Sequence[Line]
    found: Sequence[Line]


@dataclass
class TokenDelta:
    """What an edit adds and removes, counted in runs of three tokens, and the words that it adds."""

    gained: Bag = field(default_factory=Counter)
    lost: Bag = field(default_factory=Counter)
    shapes: Bag = field(default_factory=Counter)
    """`gained`, with one placeholder for every name that the base lacks, so that renaming hides nothing."""
    words: Bag = field(default_factory=Counter)

    @classmethod
    def of(cls, edits: Iterable[tuple[Sequence[Line], Sequence[Line]]], names: Set[bytes]) -> "TokenDelta":
        delta = cls()
        for edit in edits:
            old, new = ([token for line in side for token in line] for side in edit)
            nameless = [b"$" if _is_name(token) and token not in names else token for token in new]
            before, after = _runs(old), _runs(new)
            delta.gained += after - before
            delta.lost += before - after
            delta.shapes += _runs(nameless) - before
            delta.words += _words(new) - _words(old)
        return delta

    @property
    def size(self) -> int:
        return self.gained.total() + self.lost.total()


def share(wanted: Bag, found: Bag) -> float:
    return (wanted & found).total() / wanted.total() if wanted else 1.0


def gaps(old: Sequence[Line], new: Sequence[Line], found: Sequence[Line], *, is_whole: bool) -> Iterator[Gap]:
    """Cut three versions at the lines that each has exactly once, and yield the stretches in which they differ.

    `old` and `new` may be a hunk's two sides; then what lies beyond the hunk in `found` is left out.
    """
    versions = (old, new, found)
    once = [{line for line, count in Counter(lines).items() if count == 1} for lines in versions]
    pins = [line for line in old if line in once[0]]
    # Narrow the pins one version at a time, so that a line which the fix moves is never used as a pin.
    for lines, unique in ((new, once[1]), (found, once[2])):
        shared = unique.intersection(pins)
        pins = _in_order([line for line in pins if line in shared], [line for line in lines if line in shared])
    if not pins:
        if is_whole or not old:
            yield Gap(old, new, found)
        return
    places = [{line: index for index, line in enumerate(lines)} for lines in versions]
    for left, right in pairwise([None, *pins, None]):
        before, after, seen = (
            lines[place[left] if left else 0 : place[right] + 1 if right else None]
            for lines, place in zip(versions, places, strict=True)
        )
        if not is_whole and not (left and right):
            reach = max(len(before), len(after))
            seen = seen[:reach] if left else seen[-reach:]
        if not before == after == seen:
            yield Gap(before, after, seen)


@lru_cache(maxsize=100_000)
def _tokens(line: bytes, comment: bytes, is_literal: bool) -> Line:
    if is_literal:
        return tuple(re.findall(rb"^\s+|\w+|\S", line.rstrip()))
    code = re.sub(comment, rb"\1", line) if comment and (b"#" in line or b"//" in line) else line
    return tuple(TOKEN.findall(UNICODE_PREFIX.sub(b"", code.replace(b"'", b'"'))))


def _in_order(pins: list[Line], others: list[Line]) -> list[Line]:
    if pins == others:
        return pins
    blocks = Indel.opcodes(list(map(hash, pins)), list(map(hash, others)))
    return [pin for block in blocks if block.tag == "equal" for pin in pins[block.src_start : block.src_end]]


def _runs(tokens: list[bytes]) -> Bag:
    padded = [b"", *tokens, b""]
    return Counter(zip(padded, padded[1:], padded[2:], strict=False))


def _words(tokens: list[bytes]) -> Bag:
    return Counter((token,) for token in tokens if token[-1:].isalnum() and token not in KEYWORDS)


def _is_name(token: bytes) -> bool:
    return (token[:1].isalpha() or token[:1] == b"_") and token not in KEYWORDS


def requoted(text: bytes) -> bytes:
    """Normalise quotes for comparing: a formatter may have changed them, or dropped a `u` prefix."""
    return text.replace(b"'", b'"').replace(b'u"', b'"')


def distinctive(lines: Iterable[bytes]) -> set[bytes]:
    """The lines that are long enough to say which file they are from."""
    return {line for line in map(bytes.strip, map(requoted, lines)) if len(line) >= SHORTEST_DISTINCTIVE_LINE}


class ChangedFile:
    """One changed text file: whole before and after where the base is known, and otherwise a patch's hunks."""

    def __init__(self, holds: str, path: str, hunks: Sequence[AuditedHunk], *, is_whole: bool) -> None:
        self.holds, self.path, self.hunks, self.is_whole = holds, path, hunks, is_whole
        self.name = PurePosixPath(path).name
        self.tokenizer = Tokenizer.of(path)
        if all(self.tokenizer.lines(hunk.old) == self.tokenizer.lines(hunk.new) for hunk in hunks):
            self.tokenizer = Tokenizer(is_literal=True)
        self.sides = [(self.tokenizer.lines(hunk.old), self.tokenizer.lines(hunk.new)) for hunk in hunks]
        self.names = {token for old, _ in self.sides for line in old for token in line}
        self.old_lines = distinctive(line for hunk in hunks for line in hunk.old)
        self.new_lines = distinctive(line for hunk in hunks for line in hunk.new)
        self.added = self.new_lines - self.old_lines
        edits = [gap for old, new in self.sides for gap in gaps(old, new, new, is_whole=True)]
        self.delta = TokenDelta.of(((gap.old, gap.new) for gap in edits), self.names)
        self.edited_lines = {line for gap in edits for line in gap.old}
        self.lookalikes: list[set[bytes]] = []
        """The base's other files that resemble the fixed one, as when a fix does what a sibling already does."""

    @cached_property
    def _fixed(self) -> list[bytes]:
        return _bare(self.hunks[0].new)

    def in_text(self, raw: list[bytes], known: Set[bytes], name: str, *, is_strict: bool) -> Likeness | None:
        """How `raw` holds the change, if it does. `known` has its distinctive lines that this file has too."""
        own = self.old_lines if self.names else self.new_lines
        shared = own & known
        is_named = self.name in name
        enough = LEAST_CONTEXT // 2 if len(shared) >= 0.75 * len(own) else LEAST_CONTEXT
        is_version = len(shared) >= LEAST_SHARED * len(own) and (is_named or _bytes(shared) >= enough)
        is_new_and_short = not self.names and self.delta.gained.total() < SHORT_NEW_FILE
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

    def in_diff(self, diff: FilePatch, *, is_strict: bool) -> Likeness | None:
        """A diff that undoes the change gives it away as well as one that makes it."""
        lines = distinctive(line for hunk in diff.hunks for line in (*hunk.old, *hunk.new))
        shared = lines & (self.old_lines | self.new_lines)
        if PurePosixPath(diff.path or diff.old_path).name != self.name and _bytes(shared) < LEAST_CONTEXT:
            return None
        if not self.names and self.delta.gained.total() < SHORT_NEW_FILE and diff.path != self.path:
            return None
        sides = [(self.tokenizer.lines(hunk.old), self.tokenizer.lines(hunk.new)) for hunk in diff.hunks]
        for is_forward in (True, False):
            edits = sides if is_forward else [(new, old) for old, new in sides]
            here = [(old, new) for old, new in edits if not self.names or self.edited_lines.intersection(old)]
            found = TokenDelta.of(here or [edit for edit in edits if not edit[0]], self.names)
            if _is_copy(self.delta, found, is_strict or not is_forward):
                return "patch"
            if is_forward and not is_strict and here == edits and self._edits_same_lines(self.delta, found):
                return "same lines"
        return None

    def resemblance(self, raw: list[bytes]) -> float:
        return _overlap(distinctive(raw), self.new_lines)

    def _in_version(self, raw: list[bytes], is_strict: bool) -> Likeness | None:
        lines = self.tokenizer.lines(raw)
        differing = [gap for old, new in self.sides for gap in gaps(old, new, lines, is_whole=self.is_whole)]
        edited = [gap for gap in differing if gap.old != gap.new]
        if all(gap.found == gap.old for gap in edited):
            return None
        wanted = TokenDelta.of(((gap.old, gap.new) for gap in edited), self.names) if self.is_whole else self.delta
        found = TokenDelta.of(((gap.old, gap.found) for gap in edited), self.names)
        if _is_copy(wanted, found, is_strict):
            return "copy"
        is_only_edit = self.is_whole and edited == differing
        return "same lines" if is_only_edit and not is_strict and self._edits_same_lines(wanted, found) else None

    def _edits_same_lines(self, wanted: TokenDelta, found: TokenDelta) -> bool:
        """A reworded copy of a short fix keeps little but the lines that it edits and the words that it uses."""
        if self.holds != "fix" or not self.names or not found.size:
            return False
        return share(wanted.words, found.words) >= 0.5 and share(wanted.lost, found.lost) >= 0.3

    def _is_excerpt(self, raw: list[bytes], known: Set[bytes], name: str) -> bool:
        """Whether these are the added lines alone, as in a log, and not a library that the fix borrowed from."""
        shared = self.added & known
        if len(shared) < 0.8 * len(self.added) or _bytes(shared) < LEAST_EXCERPT:
            return False
        is_source = PurePosixPath(name).suffix == PurePosixPath(self.name).suffix
        return not is_source or len(shared) >= 0.5 * len(distinctive(raw))

    def _is_lookalike(self, raw: list[bytes]) -> bool:
        lines = distinctive(raw)
        return any(_overlap(lines, other) > _overlap(lines, self.new_lines) for other in self.lookalikes)


def _is_copy(wanted: TokenDelta, found: TokenDelta, is_strict: bool) -> bool:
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
