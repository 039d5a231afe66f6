"""Write changes as unified diffs that `git apply` accepts."""

import base64
import os
import zlib
from collections.abc import Callable, Iterator
from itertools import accumulate
from string import ascii_lowercase, ascii_uppercase

from rapidfuzz.distance import Indel

from leakgym.core.files import Changes, File, object_id

CONTEXT = 3
# Alignment costs the product of the two lengths; past this, a file counts as rewritten.
MOST_LINE_PAIRS = 4_000_000_000
# Many short lines cost the gate far more memory than their bytes. Past this many new ones, files are diffed as binary.
MOST_NEW_LINES = 500_000


def unified_diff(changes: Changes, before: Callable[[str], File | None], *, lossy: bool = False) -> str:
    """The diff from the files that `before` gives to `changes`.

    Text that is not UTF-8 goes in as a binary patch. With `lossy` it stays as lines, which can be read but not applied.
    """
    old = {path: before(path) for path in changes}
    growth = {path: _growth(old[path], changes[path]) for path in changes}
    paths = sorted(changes, key=lambda path: (growth[path], path))
    totals = dict(zip(paths, accumulate(growth[path] for path in paths), strict=True))
    return "".join(
        _file_diff(path, old[path], changes[path], lossy, totals[path] > MOST_NEW_LINES) for path in sorted(changes)
    )


def changed_lines(old: File | None, new: File | None) -> list[str]:
    """The lines that a change adds and removes, each with its `+` or `-`."""
    if (old and old.is_binary) or (new and new.is_binary) or _growth(old, new) > MOST_NEW_LINES:
        return []
    return [line.rstrip("\r\n") for line in _aligned(_lines(old), _lines(new)) if line[0] != " "]


def _growth(old: File | None, new: File | None) -> int:
    """How many lines a file gains. A lone carriage return ends a line for Python, and so it does for the gate."""
    before, after = (max(map(file.content.count, b"\n\r")) if file else 0 for file in (old, new))
    return max(after - before, 0)


def _file_diff(path: str, old: File | None, new: File | None, lossy: bool, is_bulk: bool) -> str:
    if old == new:
        return ""
    if old and new and old.mode >> 12 != new.mode >> 12:
        return _file_diff(path, old, None, lossy, False) + _file_diff(path, None, new, lossy, is_bulk)
    source, target = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    header = f"diff --git {source} {target}\n"
    if new and not old:
        header += f"new file mode {new.mode:o}\n"
    elif old and not new:
        header += f"deleted file mode {old.mode:o}\n"
    elif old and new and old.mode != new.mode:
        header += f"old mode {old.mode:o}\nnew mode {new.mode:o}\n"
    files = filter(None, (old, new))
    if is_bulk or any(file.is_binary or not (lossy or file.text.encode() == file.content) for file in files):
        ids = [object_id(file.content) if file else "0" * 40 for file in (old, new)]
        return f"{header}index {ids[0]}..{ids[1]}\n{_binary_hunk(new.content if new else b'')}"
    hunks = "".join(_hunks(_aligned(_lines(old), _lines(new))))
    if not hunks:
        return header
    return f"{header}--- {source if old else '/dev/null'}\n+++ {target if new else '/dev/null'}\n{hunks}"


def _quoted(path: str) -> str:
    if path.isprintable() and not {'"', "\\"} & set(path):
        return path
    plain = set(range(32, 127)) - set(b'"\\')
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in os.fsencode(path)) + '"'


def _lines(file: File | None) -> list[str]:
    *whole, last = (file.text if file else "").split("\n")
    return [line + "\n" for line in whole] + ([last] if last else [])


def _aligned(old: list[str], new: list[str]) -> list[str]:
    """Every line of both versions, led by a space, `-` or `+`."""
    if len(old) * len(new) > MOST_LINE_PAIRS:
        return ["-" + line for line in old] + ["+" + line for line in new]
    numbers: dict[str, int] = {}
    old_numbers, new_numbers = ([numbers.setdefault(line, len(numbers)) for line in side] for side in (old, new))
    aligned: list[str] = []
    added: list[str] = []
    for block in Indel.opcodes(old_numbers, new_numbers):
        if block.tag == "equal":
            aligned += added + [" " + line for line in old[block.src_start : block.src_end]]
            added = []
        else:
            aligned += ["-" + line for line in old[block.src_start : block.src_end]]
            added += ["+" + line for line in new[block.dest_start : block.dest_end]]
    return aligned + added


def _hunks(aligned: list[str]) -> Iterator[str]:
    spans: list[list[int]] = []
    for index, line in enumerate(aligned):
        if line[0] == " ":
            continue
        if spans and index - CONTEXT <= spans[-1][1]:
            spans[-1][1] = index + CONTEXT + 1
        else:
            spans.append([max(index - CONTEXT, 0), index + CONTEXT + 1])
    old_line = new_line = position = 0
    for start, end in spans:
        old_line += start - position
        new_line += start - position
        body = aligned[start:end]
        old_count, new_count = (sum(line[0] != other for line in body) for other in "+-")
        yield f"@@ -{old_line + bool(old_count)},{old_count} +{new_line + bool(new_count)},{new_count} @@\n"
        yield from (line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in body)
        old_line, new_line, position = old_line + old_count, new_line + new_count, end


def _binary_hunk(content: bytes) -> str:
    packed, lengths = zlib.compress(content, 1), ascii_uppercase + ascii_lowercase
    chunks = (packed[start : start + len(lengths)] for start in range(0, len(packed), len(lengths)))
    body = "".join(f"{lengths[len(chunk) - 1]}{base64.b85encode(chunk, pad=True).decode()}\n" for chunk in chunks)
    return f"GIT binary patch\nliteral {len(content)}\n{body}\n"
