"""Patches of small changes to large files, quickly enough for a reset."""

import re
from collections.abc import Callable

from rapidfuzz.distance import Postfix, Prefix

from leakgym.core.diffs import CONTEXT, unified_diff
from leakgym.core.files import Changes, File

HUNK = re.compile(r"^@@ -(\d+)(,\d+) \+(\d+)", re.MULTILINE)


def patch_of(changes: Changes, before: Callable[[str], File | None]) -> bytes:
    """What `unified_diff` gives, without aligning the lines at either end of a file that have not changed."""
    return "".join(_file_patch(path, before(path), changes[path]) for path in sorted(changes)).encode()


def _file_patch(path: str, old: File | None, new: File | None) -> str:
    if not (old and new and old.mode == new.mode and all(map(_is_text, (old, new)))):
        return unified_diff({path: new}, lambda _: old)
    head = Prefix.similarity(old.content, new.content)
    end = len(old.content) - Postfix.similarity(old.content[head:], new.content[head:])
    for _ in range(CONTEXT + 1):
        head = max(old.content.rfind(b"\n", 0, head), 0)
        end = old.content.find(b"\n", end) + 1 or len(old.content)
    head += bool(head)
    tail, skipped = len(old.content) - end, old.content.count(b"\n", 0, head)
    old_part, new_part = (File(file.content[head : len(file.content) - tail], file.mode) for file in (old, new))
    diff = unified_diff({path: new_part}, lambda _: old_part)
    return HUNK.sub(lambda hunk: f"@@ -{int(hunk[1]) + skipped}{hunk[2]} +{int(hunk[3]) + skipped}", diff)


def _is_text(file: File) -> bool:
    return not file.is_binary and (file.content.isascii() or file.text.encode() == file.content)
