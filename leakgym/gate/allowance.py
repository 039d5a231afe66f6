"""Bound the gate's work. Parsing takes time and memory for each token, and the agent picks how many there are."""

import re
from collections.abc import Iterable, Mapping, Set
from dataclasses import replace
from itertools import islice

from leakgym.gate.diff import FileDiff, Hunk

MOST_TOKENS = 200_000
"""For a patch, and again for the base files around it and for what it carries encoded. A megabyte of ordinary code."""
_TOKEN = re.compile(r"\w{1,16}|[^\w\s]|\n|\s{1,16}(?=\s)")
_TOKENS_OF_A_PART = 20
_BYTES_OF_A_TOKEN = 100
_MOST_MISSES = 8
_LINES_AT_EACH_END = 200


class Allowance:
    """Tokens that are left to read."""

    def __init__(self) -> None:
        self._left = MOST_TOKENS
        self._misses = 0

    def take(self, text: str) -> bool:
        """Whether the text fits. Counting is work too, so after a few misses nothing does."""
        if self.is_spent:
            return False
        cost = _TOKENS_OF_A_PART + sum(1 for _ in islice(_TOKEN.finditer(text), self._left))
        if cost > self._left:
            self._misses += 1
            return False
        self._left -= cost
        return True

    def charge(self, size: int) -> None:
        """For bytes that were inflated and searched, which is far cheaper than parsing them."""
        self._left -= size // _BYTES_OF_A_TOKEN

    @property
    def is_spent(self) -> bool:
        return self._misses >= _MOST_MISSES or self._left < _TOKENS_OF_A_PART


def within_allowance(files: list[FileDiff], first: Set[str]) -> tuple[list[FileDiff], list[FileDiff]]:
    """What can be read, and the additions that cannot. Paths in `first` lead, then small hunks; deletions are last."""
    allowance = Allowance()
    parts = [(file, hunk, _text(hunk)) for file in files for hunk in file.hunks or [Hunk()]]
    kept: dict[int, Hunk] = {}
    unread: list[FileDiff] = []
    opened: set[int] = set()
    for file, hunk, text in sorted(
        parts, key=lambda part: (part[0].path not in first, not _adds(*part[:2]), len(part[2]))
    ):
        if allowance.take(text):
            kept[id(hunk)] = hunk
            opened.add(id(file))
            continue
        if _adds(file, hunk):
            unread.append(replace(file, hunks=[hunk]))
        if file.hunks and allowance.take(_text(ends := _ends(hunk))):
            kept[id(hunk)] = ends
            opened.add(id(file))
    read = [file for file in files if id(file) in opened]
    return [replace(file, hunks=[kept[id(hunk)] for hunk in file.hunks if id(hunk) in kept]) for file in read], unread


def new_since(unread: list[FileDiff], prior: list[FileDiff]) -> list[str]:
    """The paths of the unread parts that did not stand before the agent saw the leak."""
    if not unread:
        return []
    stood = {(file.path, file.binary, *hunk.lines) for file in prior for hunk in file.hunks or [Hunk()]}
    return [file.path for file in unread if (file.path, file.binary, *file.hunks[0].lines) not in stood]


def bases_within_allowance(base: Mapping[str, str], touched: Iterable[str], first: Set[str]) -> dict[str, str]:
    """Without the largest files that only the agent edited, whose hunks are then read as fragments."""
    allowance = Allowance()
    others = sorted(set(touched).intersection(base) - first, key=lambda path: (len(base[path]), path))
    left_out = {path for path in others if not allowance.take(base[path])}
    return {path: text for path, text in base.items() if path not in left_out}


def _adds(file: FileDiff, hunk: Hunk) -> bool:
    return bool(file.binary) or any(tag == "+" for tag, _ in hunk.lines)


def _text(hunk: Hunk) -> str:
    return "\n".join(text for _, text in hunk.lines)


def _ends(hunk: Hunk) -> Hunk:
    """A copy beside bulk stands at one end of it."""
    middle = range(_LINES_AT_EACH_END, len(hunk.lines) - _LINES_AT_EACH_END)
    lines = [line for at, line in enumerate(hunk.lines) if line[0] != "+" or (at not in middle and len(line[1]) < 500)]
    return replace(hunk, lines=lines)
