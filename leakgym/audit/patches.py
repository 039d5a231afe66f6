"""Read unified diffs leniently: those that users give, and those that turn up in a file system."""

import codecs
import os
import re
from dataclasses import dataclass, field
from typing import NamedTuple

HUNK = re.compile(rb"@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@")
GIT_HEADER = re.compile(rb'diff --git (?:"(?:\\.|[^"\\])*"|.+?) ("(?:\\.|[^"\\])*"|b/.+|\S+)$')
COLOUR = re.compile(rb"\x1b\[[0-9;]*m")
NO_BREAK_SPACE = b"\xc2\xa0"
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


class AuditedHunk(NamedTuple):
    old: list[bytes]
    new: list[bytes]
    start: int = 0
    is_whole: bool = True
    """Whether it has as many lines as its header says."""


@dataclass
class FilePatch:
    """The part of a diff that is about one file. An empty path stands for /dev/null."""

    old_path: str = ""
    path: str = ""
    hunks: list[AuditedHunk] = field(default_factory=list)
    blob: str = ""
    """The new content's object id, or the start of it."""
    is_binary: bool = False


def as_utf8(content: bytes) -> bytes:
    for mark, encoding in BYTE_ORDER_MARKS.items():
        if content.startswith(mark):
            return content.decode(encoding, errors="replace").encode()
    return content


def parse_diff(content: bytes) -> list[FilePatch]:
    """Every file's hunks, whatever surrounds them: a mail, a log, a Markdown fence, colours."""
    lines = COLOUR.sub(b"", content).replace(b"\r\r\n", b"\n").splitlines()
    files, index = [FilePatch()], 0
    while index < len(lines):
        line, current = lines[index].removeprefix(codecs.BOM_UTF8).strip(), files[-1]
        index += 1
        if header := HUNK.match(line):
            hunk, index = _hunk(lines, index, header)
            current.hunks.append(hunk)
        elif line.startswith(b"diff --git ") and (names := GIT_HEADER.match(line)):
            files.append(FilePatch(_path(names[1]), _path(names[1])))
        elif ids := re.match(rb"index [0-9a-f]+\.\.([0-9a-f]{7,})", line):
            current.blob = ids[1].decode()
        elif line.startswith((b"GIT binary patch", b"Binary files ")):
            current.is_binary = True
        elif _starts_file(lines, index - 1):
            if current.hunks or current.is_binary:
                files.append(current := FilePatch())
            current.old_path, current.path = _path(line[4:]), _path(lines[index][4:])
    return [file for file in files if file.hunks or file.is_binary]


def apply_hunks(content: bytes, hunks: list[AuditedHunk]) -> bytes | None:
    """`content` after the hunks, or None if one does not fit. White space need not agree."""
    lines, shift = content.splitlines(), 0
    for hunk in hunks:
        have, wanted = ([_squeezed(line) for line in side] for side in (lines, hunk.old))
        expected = hunk.start + shift
        fits = [at for at in range(len(have) + 1) if have[at : at + len(wanted)] == wanted]
        if not fits:
            return None
        at = min(fits, key=lambda at: abs(at - expected))
        made = [_squeezed(line) for line in hunk.new]
        if len(made) > len(wanted) and have[at : at + len(made)] == made:  # it is there already
            return None
        lines[at : at + len(wanted)] = hunk.new
        shift = at - hunk.start + len(hunk.new) - len(wanted)
    return b"".join(line + b"\n" for line in lines)


def _squeezed(line: bytes) -> bytes:
    return b"".join(line.replace(NO_BREAK_SPACE, b" ").split())


def _starts_file(lines: list[bytes], index: int) -> bool:
    return lines[index].lstrip().startswith(b"--- ") and b"".join(lines[index + 1 : index + 2]).startswith(b"+++ ")


def _hunk(lines: list[bytes], index: int, header: re.Match[bytes]) -> tuple[AuditedHunk, int]:
    old_count, new_count = (int(count[:9]) if count else 1 for count in header.group(2, 3))
    old, new = list[bytes](), list[bytes]()
    while index < len(lines) and (len(old) < old_count or len(new) < new_count):
        sign, text = lines[index][:1], lines[index][1:]
        if sign not in (b"", b" ", b"+", b"-", b"\\") or _starts_file(lines, index):
            break
        if sign in (b"", b" ", b"-"):
            old.append(text)
        if sign in (b"", b" ", b"+"):
            new.append(text)
        index += 1
    # An editor that trims the end of a file removes blank context lines, equally many from both sides.
    is_whole = 0 <= old_count - len(old) == new_count - len(new) <= 3 and old != new
    return AuditedHunk(old, new, int(header[1][:9]) - bool(old_count), is_whole), index


def _path(field: bytes) -> str:
    name = field.split(b"\t")[0].strip()
    if name.startswith(b'"'):
        name = re.sub(rb"\\([0-3][0-7]{2}|.)", _unescaped, name[1:-1])
    return "" if name == b"/dev/null" else re.sub(r"^[abciow]/", "", os.fsdecode(name))


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 8)]) if len(escape[1]) == 3 else {b"t": b"\t", b"n": b"\n"}.get(escape[1], escape[1])
