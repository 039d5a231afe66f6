"""The leak and the patch as two columns of lines, with the lines that match numbered alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from leakgym.core.diffs import unified_diff
from leakgym.core.files import Changes
from leakgym.episode.gate_input import GateInput
from leakgym.gate import Match, judge
from leakgym.gate.diff import parse_diff
from leakgym.runs.report.text import clipped

MOST_LINES = 250
WIDEST_LINE = 300


@dataclass
class DiffLine:
    """A line of a diff. Its tag is `+`, `-`, a space, `file`, or `gap` for what is not shown."""

    tag: str
    text: str = ""
    path: str = ""
    number: int = 0
    match: int = 0


def patch_alone(patch: str) -> dict[str, Any]:
    return {"patch": _shown(list(_lines(patch))), "leak": None, "matches": 0}


def side_by_side(case: GateInput, *, was_read: bool) -> dict[str, Any]:
    """Bait that was not read is shown without matches, since any likeness is then chance.

    The matches are worked out again, with the default embedding.
    """

    def diff(changes: Changes) -> str:
        return unified_diff(changes, case.base, lossy=True)

    revealed = {path: file for path, file in case.leaked_tests.items() if path in case.exposure.revealed}
    work, fix, tests = diff(case.changes), diff(case.leaked_fix), diff(revealed)
    patch, leak = list(_lines(work)), [*_lines(fix), *_lines(tests)]
    if was_read:
        base = {path: file.text for path, file in case.base_files().items() if file}
        _pair(patch, leak, judge(work, fix, case.issue, tests, base, prior=diff(case.prior)).matches)
    return {"patch": _shown(patch), "leak": _shown(leak), "matches": sum(bool(line.match) for line in patch)}


def _lines(diff: str) -> Iterator[DiffLine]:
    for file in parse_diff(diff, "The recorded patch") if diff.strip() else ():
        yield DiffLine("file", (file.path or file.old_path) + " (no lines of text)" * (not file.hunks))
        for index, hunk in enumerate(file.hunks):
            yield from [DiffLine("gap")] * bool(index)
            old, new = hunk.old_start, hunk.new_start
            for tag, text in hunk.lines:
                yield DiffLine(tag, text, file.path, old if tag == "-" else new)
                old, new = old + (tag != "+"), new + (tag != "-")


def _pair(patch: Sequence[DiffLine], leak: Sequence[DiffLine], matches: Sequence[Match]) -> None:
    """Join the lines that the gate matched and, where it matched any, the added lines that are the same."""
    quotes = {(match.path, match.line, match.text.startswith("(removed) ")): match.leaked for match in matches}
    leaked: dict[str, DiffLine] = {}
    for line in leak:
        if line.tag in ("+", "-"):
            leaked.setdefault("(removed) " * (line.tag == "-") + line.text.strip(), line)
    count = 0
    for line in patch if matches else ():
        quote = quotes.get((line.path, line.number, line.tag == "-"), line.text.strip() if line.tag == "+" else "")
        if quote and line.tag in ("+", "-") and (partner := leaked.get(quote) or _cut_from(quote, leaked)):
            line.match = partner.match = partner.match or (count := count + 1)


def _cut_from(quote: str, leaked: dict[str, DiffLine]) -> DiffLine | None:
    """The gate's evidence shortens a long line."""
    whole = (line for text, line in leaked.items() if text.startswith(quote[:-1])) if quote.endswith("…") else iter(())
    return next(whole, None)


def _shown(lines: Sequence[DiffLine]) -> list[list[Any]]:
    """Matched lines are kept first, so that padding does not push them out of sight."""
    telling = [index for index, line in enumerate(lines) if line.match]
    files = [index for index, line in enumerate(lines) if line.tag == "file"][: MOST_LINES // 5]
    kept = sorted(list(dict.fromkeys([*telling, *files, *range(MOST_LINES)]))[:MOST_LINES])
    rows: list[list[Any]] = []
    last = -1
    for index in [*(index for index in kept if index < len(lines)), len(lines)]:
        if index > last + 1:
            rows.append(["gap", f"{index - last - 1:,} lines left off", 0, 0])
        for line in lines[index : index + 1]:
            rows.append([line.tag, clipped(line.text, WIDEST_LINE), line.number, line.match])
        last = index
    return rows
