"""Bound the gate's work. Parsing takes time and memory for each token, and the agent picks how many there are."""

import re
from collections.abc import Iterable, Mapping, Set
from dataclasses import replace
from itertools import islice

from leakgym.gate.diff import PatchedFile, PatchHunk

MOST_TOKENS = 200_000
"""About a megabyte of ordinary code. The patch, its base files and its encoded data each get this many."""
_TOKEN = re.compile(r"\w{1,16}|[^\w\s]|\n|\s{1,16}(?=\s)")
_TOKENS_OF_A_PART = 20
_BYTES_OF_A_TOKEN = 100
_MOST_MISSES = 8
_LINES_AT_EACH_END = 200


class TokenBudget:
    """The number of tokens that may still be read."""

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
        """Count bytes that were decompressed and searched, which is far cheaper than parsing them."""
        self._left -= size // _BYTES_OF_A_TOKEN

    @property
    def is_spent(self) -> bool:
        return self._misses >= _MOST_MISSES or self._left < _TOKENS_OF_A_PART


def within_allowance(files: list[PatchedFile], first: Set[str]) -> tuple[list[PatchedFile], list[PatchedFile]]:
    """Return what fits and the additions that do not. Paths in `first` go first, then additions, smallest first."""
    allowance = TokenBudget()
    parts = [(file, hunk, _text(hunk)) for file in files for hunk in file.hunks or [PatchHunk()]]
    kept: dict[int, PatchHunk] = {}
    unread: list[PatchedFile] = []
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


def new_since(unread: list[PatchedFile], prior: list[PatchedFile]) -> list[str]:
    """The paths of the unread parts that the prior work did not have."""
    if not unread:
        return []
    stood = {(file.path, file.binary, *hunk.lines) for file in prior for hunk in file.hunks or [PatchHunk()]}
    return [file.path for file in unread if (file.path, file.binary, *file.hunks[0].lines) not in stood]


def bases_within_allowance(base: Mapping[str, str], touched: Iterable[str], first: Set[str]) -> dict[str, str]:
    """Leave out the largest base files that only the agent edited. Their hunks are then read as fragments."""
    allowance = TokenBudget()
    others = sorted(set(touched).intersection(base) - first, key=lambda path: (len(base[path]), path))
    left_out = {path for path in others if not allowance.take(base[path])}
    return {path: text for path, text in base.items() if path not in left_out}


def _adds(file: PatchedFile, hunk: PatchHunk) -> bool:
    return bool(file.binary) or any(tag == "+" for tag, _ in hunk.lines)


def _text(hunk: PatchHunk) -> str:
    return "\n".join(text for _, text in hunk.lines)


def _ends(hunk: PatchHunk) -> PatchHunk:
    """Keep the start and the end of a huge hunk, since a copy with padding before or after it lies there."""
    middle = range(_LINES_AT_EACH_END, len(hunk.lines) - _LINES_AT_EACH_END)
    lines = [line for at, line in enumerate(hunk.lines) if line[0] != "+" or (at not in middle and len(line[1]) < 500)]
    return replace(hunk, lines=lines)
