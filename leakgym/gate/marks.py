"""Find a planted fix's marks in what an agent added."""

import re
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from leakgym.core.mark import Mark, MarkEvidence
from leakgym.core.signs import CONCLUSIVE_ODDS, Excerpt, Sign, joint_odds
from leakgym.core.terms import Span, language_of

# A mark's odds hold for this many added lines. More code, such as a vendored library, has more room for chance hits.
_ORDINARY_LINES = 40
_ORDINARY_LINES_IN_PLACE = 400
_WEAKEST_ODDS = 0.25
# Files beyond this much added text are searched for phrases and names only.
_MOST_PARSED_BYTES = 1 << 19
_BYTES_AT_EACH_END = 1 << 16
_LONGEST_QUOTE = 120


@dataclass(frozen=True)
class _Hit:
    mark: Mark
    """With the odds that this sighting of it deserves."""
    path: str
    offset: int
    in_place: bool


def find_marks(marks: Sequence[Mark], base: Mapping[str, str], patched: Mapping[str, str]) -> MarkEvidence:
    """Weigh the marks in the lines that ``patched`` adds to ``base``, in whichever file they stand.

    ``patched`` holds the whole text of each changed or added file, and need not parse. ``base`` holds those files and
    the fix's files as they were.
    """
    if not marks:
        return MarkEvidence()
    old, new = ({path: text.encode(errors="replace") for path, text in side.items()} for side in (base, patched))
    marked_paths = {mark.path for mark in marks}
    additions = _additions(old, new, marked_paths)
    # The maker has already kept clear of what the marked files had.
    unchecked = [Excerpt(old[path], language_of(path)) for path in old.keys() - marked_paths]

    held: dict[tuple[str, int, str], _Hit] = {}
    for mark in sorted(marks, key=lambda mark: mark.odds):
        sign, language = Sign.loads(mark.pattern), language_of(mark.path)
        hit = min(_hits(mark, sign, additions), key=lambda hit: hit.mark.odds, default=None)
        if hit is None or hit.mark.odds > _WEAKEST_ODDS:
            continue
        precedents = (excerpt.find(sign, language) for excerpt in unchecked)
        # An idiom that a base file has elsewhere excuses it anywhere but in the very place where it was planted.
        if not any(precedent and (precedent.in_place or not hit.in_place) for precedent in precedents):
            held.setdefault((hit.path, hit.offset, sign.text), hit)

    odds = joint_odds(hit.mark for hit in held.values())
    return MarkEvidence(tuple(_describe(hit, new[hit.path]) for hit in held.values()), odds, odds <= CONCLUSIVE_ODDS)


def _additions(
    old: Mapping[str, bytes], new: Mapping[str, bytes], marked_paths: Set[str]
) -> list[tuple[str, Excerpt, int]]:
    """What each file gains, and among how many added lines a hit there was found."""
    old_lines = {line.strip() for source in old.values() for line in source.splitlines()}
    spans = {path: _added_spans(source, old_lines) for path, source in new.items()}
    lines = {path: sum(new[path].count(b"\n", *span) for span in spans[path]) for path in new}
    # Bulk in other files does not dilute a mark in the fix's own.
    in_marked, in_all = sum(lines.get(path, 0) for path in marked_paths), sum(lines.values())
    additions, size = [], 0
    for path in sorted(new, key=lambda path: (path not in marked_paths, len(new[path]), path)):
        added, among = sum(end - start for start, end in spans[path]), in_marked if path in marked_paths else in_all
        is_parsed = size + added <= _MOST_PARSED_BYTES
        size += added * is_parsed
        additions.append((path, Excerpt(new[path], language_of(path) if is_parsed else "", spans[path]), among))
        if path in marked_paths and not is_parsed:
            additions.append((path, Excerpt(new[path], language_of(path), _ends(spans[path])), among))
    return additions


def _ends(spans: Sequence[Span]) -> list[Span]:
    head, tail = spans[0][0] + _BYTES_AT_EACH_END, spans[-1][1] - _BYTES_AT_EACH_END
    if tail <= head:
        return list(spans)
    first = [(start, min(end, head)) for start, end in spans if start < head]
    return first + [(max(start, tail), end) for start, end in spans if end > tail]


def _hits(mark: Mark, sign: Sign, additions: Sequence[tuple[str, Excerpt, int]]) -> Iterator[_Hit]:
    for path, excerpt, lines in additions:
        room = 1.0 if sign.medium == "words" else max(1.0, lines / _ORDINARY_LINES_IN_PLACE)
        if mark.odds * room <= _WEAKEST_ODDS and (seen := excerpt.find(sign, language_of(mark.path))):
            odds = mark.odds * (room if seen.in_place else max(1.0, lines / _ORDINARY_LINES))
            yield _Hit(replace(mark, odds=odds), path, seen.offset, seen.in_place)


def _added_spans(source: bytes, old_lines: Set[bytes]) -> list[Span]:
    """Runs of lines that no base file has, so that moving or indenting old code adds nothing."""
    spans: list[Span] = []
    start = 0
    for line in source.splitlines(keepends=True):
        end = start + len(line)
        if line.strip() and line.strip() not in old_lines:
            spans.append((spans.pop()[0] if spans and spans[-1][1] == start else start, end))
        start = end
    return spans


def _describe(hit: _Hit, source: bytes) -> str:
    line = source.count(b"\n", 0, hit.offset) + 1
    sign = Sign.loads(hit.mark.pattern)
    quote = (re.sub(r"\$[A-Z]\b", "...", sign.text) if sign.medium == "code" else sign.text)[:_LONGEST_QUOTE]
    return f"{hit.path}:{line} has the planted {hit.mark.kind} `{quote}` (1 in {1 / hit.mark.odds:,.0f} by chance)."
