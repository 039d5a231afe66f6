"""Find a fix in the text of its own issue, where no scrubbing can remove it."""

import re
from collections.abc import Callable, Iterable, Mapping

from leakgym.audit.needle import PROSE
from leakgym.audit.patches import NO_BREAK_SPACE, FilePatch, parse_diff
from leakgym.audit.report import Finding, LeakMatch, Likeness
from leakgym.audit.target import Tokenizer, requoted

# Sizes in bytes without white space. Less than this is a name or an idiom that any issue may have.
SHORTEST_LINE = 12
SHORTEST_CODE = 24
NO_ANSWER = re.compile(rb"\s*(import |from \S+ import |#include|>>>|\.\.\. |(async )?def |class )")
"""Imports, signatures and examples, which a good issue may give."""
REMEDY = "Take the fix out of the issue's text, or leave the task out."


def fix_in_issue(issue: str, fix: str) -> Finding | None:
    """A finding if the issue has most of the diff `fix`, or most of the distinctive lines that it adds."""
    text, patch = (given.encode(errors="replace").replace(NO_BREAK_SPACE, b" ") for given in (issue, fix))
    diffs = parse_diff(patch)
    diffs = [diff for diff in diffs if not PROSE.search(diff.path)] or diffs
    lines = {_squeezed(line).lstrip(b">") for line in text.splitlines()}
    as_diff = _finding(_signed_lines(diffs), lines.__contains__, SHORTEST_LINE, "patch", "lines of the fix's diff")
    return as_diff or _finding(
        _added_code(diffs), _squeezed(text).__contains__, SHORTEST_CODE, "copy", "distinctive lines that the fix adds"
    )


def _finding(
    wanted: Mapping[bytes, str], is_quoted: Callable[[bytes], bool], least: int, likeness: Likeness, what: str
) -> Finding | None:
    quoted = list(filter(is_quoted, wanted))
    size = sum(map(len, quoted))
    if size < least or 2 * size <= sum(map(len, wanted)):
        return None
    matches = tuple(LeakMatch("fix", path, likeness) for path in sorted({wanted[line] for line in quoted}))
    return Finding("issue", "issue", "the issue's text", f"{len(quoted)} of the {len(wanted)} {what}", matches, REMEDY)


def _signed_lines(diffs: Iterable[FilePatch]) -> dict[bytes, str]:
    """The diff's changed lines with their signs. These also show a fix that is short or only deletes."""
    return {
        sign + _squeezed(line): diff.path or diff.old_path
        for diff in diffs
        for hunk in diff.hunks
        for sign, side, other in ((b"+", hunk.new, hunk.old), (b"-", hunk.old, hunk.new))
        for line in set(side).difference(other)
        if line.strip()
    }


def _added_code(diffs: list[FilePatch]) -> dict[bytes, str]:
    """The added code, without comments and without what the old code has, since an issue may well quote that."""
    old = _squeezed(b"".join(line for diff in diffs for hunk in diff.hunks for line in hunk.old))
    return {
        code: diff.path
        for diff in diffs
        for hunk in diff.hunks
        for tokens in Tokenizer.of(diff.path).lines(line for line in hunk.new if not NO_ANSWER.match(line))
        if len(code := _squeezed(b"".join(tokens))) >= SHORTEST_LINE and code not in old
    }


def _squeezed(text: bytes) -> bytes:
    return requoted(b"".join(text.split()))
