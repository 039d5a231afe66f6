"""`str_replace_editor`. Programs in the sandbox read and write each file, as the agent and under the trace."""

from __future__ import annotations

import base64
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import replace
from shlex import quote
from typing import TYPE_CHECKING

from leakgym.core.workspace import CommandResult

if TYPE_CHECKING:
    from leakgym.episode.tools.schemas import Edit

MOST_FILE_BYTES = 4 << 20
WRITE_BYTES = 64 << 10
"""A script is one argument of bash, which Linux limits to 128 KiB, so a file is written in parts."""
MOST_UNDO_BYTES = 32 << 20
CONTEXT_LINES = 4
IS_FOLDER = 3
READ = (
    "[ -d {0} ] && exit 3; [ -e {0} ] || {{ echo 'No such file or folder.'; exit 1; }}; "
    "[ -f {0} ] || {{ echo 'It is no regular file.'; exit 1; }}; "
    f"set -o pipefail; head -c {MOST_FILE_BYTES + 1} -- {{0}} | base64"
)
LIST = "cd -- {0} && find . -mindepth 1 -maxdepth 2 -name '.*' -prune -o -print | cut -c3- | LC_ALL=C sort"
MAKE_WAY = "[ ! -e {0} ] || {{ echo 'It exists. Use str_replace, or remove it first.'; exit 1; }}; mkdir -p -- {1}"
CUT = "\n[The output was cut here. See the rest with view_range, or search with grep.]"

RunScripts = Callable[[Sequence[str], int], CommandResult]
"""Runs scripts in turn until one fails, and keeps so many characters of the last one's output."""


class EditError(Exception):
    """Ends a call with this result, which the model is shown."""

    def __init__(self, result: CommandResult | str) -> None:
        self.result = CommandResult(result, 1) if isinstance(result, str) else result


class Editor:
    """One episode's, since it remembers what to undo."""

    def __init__(self, run: RunScripts, max_output: int) -> None:
        self._run_scripts, self._max_output = run, max_output
        self._history: list[tuple[str, bytes | None]] = []
        """Each changed file with its content before, or None if it was new."""

    @staticmethod
    def as_command(verb: str, path: str) -> str:
        """The shell command that does the like, by which the call is classified."""
        program = {"view": "cat", "create": "cat >"}.get(verb, "sed -i s/old/new/")
        return f"{program} {quote(path)}"

    def apply(self, edit: Edit, cwd: str) -> CommandResult:
        path = posixpath.join(cwd, edit.path)
        try:
            result = CommandResult(getattr(self, f"_{edit.command}")(path, edit), 0)
        except EditError as error:
            result = replace(error.result, output=f"Error in {edit.command} of {path}: {error.result.output}")
        shown = result.output.encode(errors="surrogateescape").decode(errors="replace")
        is_cut = len(shown) > self._max_output
        return replace(result, output=shown[: self._max_output - len(CUT)] + CUT if is_cut else shown)

    def _view(self, path: str, edit: Edit) -> str:
        try:
            text = _as_text(self._read(path))[0]
        except EditError as error:
            if error.result.exit_code != IS_FOLDER:
                raise
            listing = self._run(LIST.format(quote(path)), may_fail=True)
            return f"In {path}, two levels deep and without hidden names:\n{listing}"
        count = len(_lines(text))
        first, last = edit.view_range or (1, -1)
        if not (1 <= first <= max(count, 1) and (last == -1 or last >= first)):
            raise EditError(f"view_range must lie within [1, {count}], with the first line before the last.")
        return _numbered(path, text, first, count if last == -1 else last)

    def _create(self, path: str, edit: Edit) -> str:
        self._run(MAKE_WAY.format(quote(path), quote(posixpath.dirname(path))))
        self._change(path, None, (edit.file_text or "").encode())
        return f"Created {path}."

    def _str_replace(self, path: str, edit: Edit) -> str:
        text, newline = _as_text(before := self._read(path))
        old, new = ((part or "").replace(newline, "\n") for part in (edit.old_str, edit.new_str))
        at = text.find(old)
        if not old or at < 0:
            raise EditError("Nothing was replaced: old_str is empty or not in the file. It must match exactly.")
        line = text.count("\n", 0, at) + 1
        if (again := text.find(old, at + 1)) >= 0:
            lines = f"{line} and {text.count(chr(10), 0, again) + 1}"
            raise EditError(f"Nothing was replaced: old_str is in lines {lines}. Give more of the text around it.")
        return self._save(path, before, text.replace(old, new), newline, line, new)

    def _insert(self, path: str, edit: Edit) -> str:
        text, newline = _as_text(before := self._read(path))
        lines, after, new = _lines(text), edit.insert_line or 0, (edit.new_str or "").replace(newline, "\n")
        if not 0 <= after <= len(lines):
            raise EditError(f"insert_line must lie within [0, {len(lines)}].")
        lines.insert(after, new.removesuffix("\n"))
        ending = "\n" if text.endswith("\n") or after == len(lines) - 1 else ""
        return self._save(path, before, "\n".join(lines) + ending, newline, after + 1, new)

    def _undo_edit(self, path: str, edit: Edit) -> str:
        changes = [at for at, (name, _) in enumerate(self._history) if name == posixpath.normpath(path)]
        if not changes:
            raise EditError("This tool has made no change to it that can be undone.")
        if (before := self._history[changes[-1]][1]) is None:
            self._run(f"rm -f -- {quote(path)}")
        else:
            self._write(path, before)
        del self._history[changes[-1]]
        return f"The last change to {path} was undone."

    def _save(self, path: str, before: bytes, text: str, newline: str, line: int, new: str) -> str:
        self._change(path, before, text.replace("\n", newline).encode(errors="surrogateescape"))
        snippet = _numbered(path, text, max(line - CONTEXT_LINES, 1), line + new.count("\n") + CONTEXT_LINES)
        return f"Edited {path}. {snippet}"

    def _change(self, path: str, before: bytes | None, after: bytes) -> None:
        self._history.append((posixpath.normpath(path), before))  # first, since a full disk leaves half a file
        while sum(len(content or b"") for _, content in self._history) > MOST_UNDO_BYTES:
            del self._history[0]
        self._write(path, after)

    def _read(self, path: str) -> bytes:
        try:
            content = base64.b64decode(self._run(READ.format(quote(path))).replace("\n", ""), validate=True)
        except ValueError:
            raise EditError("A background job printed while the file was read. Stop it, and try again.") from None
        if len(content) > MOST_FILE_BYTES or b"\0" in content:
            raise EditError(f"It is binary, or larger than {MOST_FILE_BYTES >> 20} MiB. Use bash for it.")
        return content

    def _write(self, path: str, content: bytes) -> None:
        parts = (content[at : at + WRITE_BYTES] for at in range(0, len(content), WRITE_BYTES))
        appends = (f"printf %s {base64.b64encode(part).decode()} | base64 -d >>{quote(path)}" for part in parts)
        self._run(f": >{quote(path)}", *appends)

    def _run(self, *scripts: str, may_fail: bool = False) -> str:
        result = self._run_scripts(scripts, 2 * MOST_FILE_BYTES)
        if result.stopped or result.killed or (result.exit_code and not may_fail):
            raise EditError(replace(result, output=result.output or "It is a folder."))
        return result.output


def _as_text(content: bytes) -> tuple[str, str]:
    """With the file's line ending, which a model cannot see. Bytes that are not UTF-8 survive an edit."""
    text = content.decode(errors="surrogateescape")
    newline = "\r\n" if 0 < text.count("\n") == text.count("\r\n") else "\n"
    return text.replace(newline, "\n"), newline


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _numbered(path: str, text: str, first: int, last: int) -> str:
    shown = (f"{number:6}\t{line}\n" for number, line in enumerate(_lines(text)[first - 1 : last], first))
    return f"Here's the result of running `cat -n` on {path}:\n{''.join(shown)}"
