"""Measure how much of a change another version of the same text has made."""

import keyword
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple, TypeAlias

from rapidfuzz.distance import Indel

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


@dataclass(frozen=True)
class Reader:
    """Turns text into lines of tokens, without comments, layout or the choice of quotes."""

    comment: bytes = b""
    is_literal: bool = False
    """Keep all three, for a change that consists of nothing else."""

    @classmethod
    def of(cls, path: str) -> "Reader":
        return cls(COMMENTS.get(PurePosixPath(path).suffix, b""))

    def lines(self, raw: Iterable[bytes]) -> list[Line]:
        return [tokens for line in raw if (tokens := _tokens(line[:LONGEST_LINE], self.comment, self.is_literal))]


class Gap(NamedTuple):
    """One stretch of a file in three versions: the base, the fixed one, and the one that was found."""

    old: Sequence[Line]
    new: Sequence[Line]
    found: Sequence[Line]


@dataclass
class Shift:
    """What an edit adds and takes away, counted in runs of three tokens, and the words that it adds."""

    gained: Bag = field(default_factory=Counter)
    lost: Bag = field(default_factory=Counter)
    shapes: Bag = field(default_factory=Counter)
    """`gained`, with every name that the base lacks made the same."""
    words: Bag = field(default_factory=Counter)

    @classmethod
    def of(cls, edits: Iterable[tuple[Sequence[Line], Sequence[Line]]], names: Set[bytes]) -> "Shift":
        shift = cls()
        for edit in edits:
            old, new = ([token for line in side for token in line] for side in edit)
            nameless = [b"$" if _is_name(token) and token not in names else token for token in new]
            before, after = _runs(old), _runs(new)
            shift.gained += after - before
            shift.lost += before - after
            shift.shapes += _runs(nameless) - before
            shift.words += _words(new) - _words(old)
        return shift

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
    # One version after the other, so that a line which the fix moves is no pin however little else `found` has kept.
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
