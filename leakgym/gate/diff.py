"""Read unified diffs as people and models write them, which is less strictly than `git apply` does."""

import base64
import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from leakgym.core.errors import InputError

_HUNK = re.compile(r"@@+ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_SURROGATE = re.compile("[\ud800-\udfff]")
# Python ends a line at a lone carriage return too, so code can follow one in what looks like a comment.
_LINE_END = re.compile(r"\r*\n|\r")
_REACH = 3
_SHORTEST_LANDMARK = 12
"""Shorter lines, such as `else:`, are all over a file."""


@dataclass
class PatchHunk:
    """A run of lines, each tagged " ", "+" or "-", and where the diff says that it starts."""

    old_start: int = 1
    new_start: int = 1
    lines: list[tuple[str, str]] = field(default_factory=list)

    def without(self, tag: str) -> list[str]:
        """The old side (without "+") or the new side (without "-")."""
        return [text for line_tag, text in self.lines if line_tag != tag]


@dataclass
class PatchedFile:
    """The edits to one file."""

    old_path: str = ""
    path: str = ""
    hunks: list[PatchHunk] = field(default_factory=list)
    binary: bytes = b""
    """The new content of a binary file, still deflated."""


def split_lines(text: str) -> list[str]:
    """Split a file as a diff's lines are split."""
    lines = _LINE_END.split(_parsable(text))
    return lines if lines[-1] else lines[:-1]


def parse_diff(text: object, argument: str) -> list[PatchedFile]:
    """Parse `text`. Errors name it as `argument`."""
    if not isinstance(text, str):
        raise InputError(f"{argument} must be a unified diff in a str, not {type(text).__name__}.")
    rows = [row.rstrip("\r") for row in _parsable(text).rstrip("\r\n").lstrip("\ufeff").split("\n")]
    files: list[PatchedFile] = []
    at = 0
    announced = False
    while at < len(rows):
        row = rows[at]
        at += 1
        if row.startswith("diff --git "):
            files.append(PatchedFile(*_git_paths(row.removeprefix("diff --git "))))
            announced = True
        elif _is_file_header(rows, at - 1):
            old, new = _path(row[4:]), _path(rows[at][4:])
            if announced:
                files.pop()
            files.append(PatchedFile(old, new or old))
            announced = False
            at += 1
        elif row.startswith("@@") and (files or _HUNK.match(row)):
            files = files or [PatchedFile()]
            hunk, at = _read_hunk(rows, at - 1)
            files[-1].hunks.append(hunk)
            announced = False
        elif row == "GIT binary patch" and files:
            files[-1].binary, at = _read_binary(rows, at)
            announced = False
    if not files and text.strip():
        raise InputError(
            f"{argument} is not a unified diff: it has no file header and no hunk. Pass the output of `git diff`."
        )
    return files


def _parsable(text: str) -> str:
    return _SURROGATE.sub("\ufffd", text).replace("\0", " ")


def _is_file_header(rows: list[str], at: int) -> bool:
    return rows[at].startswith("--- ") and at + 1 < len(rows) and rows[at + 1].startswith("+++ ")


def _path(name: str) -> str:
    name = name.split("\t")[0].strip()
    if len(name) > 1 and name[0] == name[-1] == '"':
        try:
            name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1").decode(errors="replace")
        except UnicodeError:
            name = name[1:-1]
    if name == "/dev/null":
        return ""
    return name[2:] if name.startswith(("a/", "b/")) else name


def _git_paths(names: str) -> tuple[str, str]:
    middle = len(names) // 2
    if _path(names[:middle]) != _path(names[middle:]):
        middle = max(names.rfind(" b/"), names.rfind(' "b/'), 0)
    return _path(names[:middle]), _path(names[middle:])


def _read_hunk(rows: list[str], at: int) -> tuple[PatchHunk, int]:
    header = _HUNK.match(rows[at])
    old_start, old_left, new_start, new_left = (int(n or 1) for n in header.groups()) if header else (1, 0, 1, 0)
    # An empty side names the line before the edit.
    hunk = PatchHunk(old_start + (header is not None and not old_left), max(new_start, 1))
    at += 1
    while at < len(rows) and not rows[at].startswith(("@@", "diff ")):
        # Counts are often wrong, so they only decide whether "--- x", "+++ y" is part of this hunk or starts a file.
        if _is_file_header(rows, at):
            opens_hunk = at + 2 < len(rows) and rows[at + 2].startswith("@@")
            if (old_left, new_left) != (1, 1) and (opens_hunk or min(old_left, new_left) <= 0):
                break
        tag, text = rows[at][:1] or " ", rows[at][1:]
        if tag in " +-":
            hunk.lines.extend((tag, part) for part in text.split("\r"))
            old_left -= tag != "+"
            new_left -= tag != "-"
        at += 1
    return hunk, at


def _read_binary(rows: list[str], at: int) -> tuple[bytes, int]:
    chunks = []
    at += 1
    while at < len(rows) and rows[at] and " " not in rows[at]:
        size, data = ord(rows[at][0]), rows[at][1:]
        try:
            chunks.append(base64.b85decode(data)[: size - 64 if size <= ord("Z") else size - 70])
        except ValueError:
            chunks.append(data.encode())
        at += 1
    return b"".join(chunks), at


def edit_same_place(patch: list[PatchedFile], leak: list[PatchedFile]) -> bool:
    """Whether `patch` edits within a few lines of `leak`. Diffs may be misnumbered, so the old text counts too."""
    return not set(_landmarks(leak, _REACH)).isdisjoint(_landmarks(patch, 0))


def _landmarks(files: list[PatchedFile], reach: int) -> Iterator[tuple[str, int | str]]:
    for file in files:
        for hunk in file.hunks:
            old, at, edited = hunk.without("+"), 0, set()
            for tag, text in hunk.lines:
                if tag != " " and text.strip():
                    edited.add(at)
                at += tag != "+"
            for at in edited:
                yield from ((file.path, hunk.old_start + at + offset) for offset in range(-reach, reach + 1))
                beside = (text.strip() for text in old[max(at - 1 - reach, 0) : at + 1 + reach])
                yield from ((file.path, text) for text in beside if len(text) >= _SHORTEST_LANDMARK)
