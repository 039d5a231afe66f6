"""A file before and after a diff: whole where the base is known, otherwise the fragments that the hunks show."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from leakgym.gate.diff import PatchedFile, PatchHunk, split_lines

_PLACES_TRIED = 20


@dataclass
class DiffSide:
    """One side of a diff of one file."""

    path: str
    whole: bool
    language: str = ""
    lines: dict[int, str] = field(default_factory=dict)
    """By line number, ascending. A gap separates two fragments."""
    changed: set[int] = field(default_factory=set)

    def fragments(self) -> list[list[tuple[int, str]]]:
        runs: list[list[tuple[int, str]]] = []
        for number, text in self.lines.items():
            if number - 1 not in self.lines:
                runs.append([])
            runs[-1].append((number, text))
        return runs

    def changed_lines(self) -> list[tuple[int, str]]:
        return [(number, self.lines[number]) for number in sorted(self.changed)]

    def unchanged_text(self) -> str:
        return "\n".join(text for number, text in self.lines.items() if number not in self.changed)

    def extend(self, lines: Iterable[tuple[str, str]], start: int = 0) -> None:
        for number, (tag, text) in enumerate(lines, max(start, next(reversed(self.lines), 0) + 1)):
            self.lines[number] = text
            if tag != " ":
                self.changed.add(number)


def new_file(path: str, text: str, language: str) -> DiffSide:
    """A file of which every line is new."""
    source = DiffSide(path, whole=True, language=language)
    source.extend(("+", line) for line in split_lines(text))
    return source


def sides(file: PatchedFile, base: str | None) -> tuple[DiffSide, DiffSide]:
    """The old and the new side of `file`."""
    whole = None if base is None else _widen(file.hunks, split_lines(base))
    is_whole = whole is not None or (bool(file.path) and not file.old_path)
    old, new = DiffSide(file.path, is_whole), DiffSide(file.path, is_whole)
    for hunk in [whole] if whole else file.hunks:
        old.extend((line for line in hunk.lines if line[0] != "+"), hunk.old_start)
        new.extend((line for line in hunk.lines if line[0] != "-"), hunk.new_start)
    return old, new


def _widen(hunks: list[PatchHunk], base: list[str]) -> PatchHunk | None:
    """One hunk with the whole file as its context, or None if `hunks` do not fit `base`."""
    positions: defaultdict[str, list[int]] = defaultdict(list)
    for position, text in enumerate(base):
        positions[text].append(position)
    whole, done = PatchHunk(), 0
    for hunk in hunks:
        old, stated = hunk.without("+"), max(hunk.old_start - 1, done)
        candidates = positions[old[0]] if old else [min(stated, len(base))]
        middle = bisect_left(candidates, stated)
        near = sorted(
            candidates[max(middle - _PLACES_TRIED, 0) : middle + _PLACES_TRIED], key=lambda n: abs(n - stated)
        )
        start = next((n for n in near if n >= done and base[n : n + len(old)] == old), None)
        if start is None:
            return None
        whole.lines += [(" ", text) for text in base[done:start]] + hunk.lines
        done = start + len(old)
    whole.lines += [(" ", text) for text in base[done:]]
    return whole
