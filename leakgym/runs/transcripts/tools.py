"""Put a tool call as the shell command that does the same, so that one classifier serves every harness."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from leakgym.core.options import names
from leakgym.runs.transcripts.values import decoded, first_text

# In lower case, without punctuation or a server's prefix.
_SHELLS = names(
    "bash bashcommand exec execcommand execute executebash executecommand localshell run runbash runcommand "
    "runinterminal runshell runshellcommand runterminalcmd sh shell shellcommand terminal"
)
_PYTHONS = names("executeipythoncell ipython python runpython")
_EDITORS = names("fileeditor strreplacebasededittool strreplaceeditor texteditor")
_READERS = names("cat listdir listdirectory listfiles ls open openfile read readfile readmanyfiles view viewfile")
_SEARCHES = names("grep grepfiles grepsearch search searchdir searchfilecontent searchfiles")
_FINDERS = names("findfile findfiles glob")
_FETCHERS = names("fetch webfetch")
_WRITERS = names("create createfile write writefile writetofile")
_LOOK_AT_NOTHING = names(
    "applypatch bashoutput edit editfile exitplanmode finish goto insert killshell marktaskcomplete multiedit "
    "notebookedit replace scrolldown scrollup sequentialthinking submit taskdone tasktracker think todowrite updateplan"
)
_PATH = ("path", "file_path", "filePath", "absolute_path", "target_file", "dir_path", "directory", "dir", "filename")
_COMMAND = ("command", "cmd", "commands", "keystrokes", "script")


def command_of(tool: str, arguments: object) -> str | None:
    """Empty for a call that looks at nothing, and None for one that is not understood.

    Example:
        >>> command_of("str_replace_editor", {"command": "view", "path": "/tmp/fix.patch"})
        'cat /tmp/fix.patch'
    """
    name = re.sub(r"[^a-z]", "", tool.rpartition("__")[2].lower())
    if name in _LOOK_AT_NOTHING:
        return ""
    fields = decoded(arguments)
    if not isinstance(fields, Mapping):
        is_bare = isinstance(arguments, str) and name in _SHELLS and not re.match(r'\s*\{\s*"', arguments)
        return str(arguments) if is_bare else None
    if name in _SHELLS:
        return _shell(fields)
    if name == "sweagentaction":
        return _swe_agent(first_text(fields, "raw_action"))
    if name in _PYTHONS:
        return _run("python -c", first_text(fields, "code"))
    return _file_tool(name, fields)


def _shell(fields: Mapping[str, Any]) -> str | None:
    key = next((key for key in _COMMAND if fields.get(key) is not None), "")
    command = fields.get(key)
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        command = "\n".join(command) if key == "commands" else shlex.join(command)
    if not isinstance(command, str):
        return "" if fields.get("restart") else None
    folder = first_text(fields, "workdir", "working_directory", "cwd", "dir_path", "directory")
    return f"(cd {shlex.quote(folder)}\n{command}\n)" if folder and command else command


def _file_tool(name: str, fields: Mapping[str, Any]) -> str | None:
    path, pattern = first_text(fields, *_PATH), first_text(fields, "pattern", "regex", "search_term", "file_name")
    if name in _EDITORS:
        verb = first_text(fields, "command")
        if verb in ("view", "create"):
            return _run("cat" if verb == "view" else "touch", path)
        return "" if verb else None
    if name in _READERS:
        return _run("ls", path or ".") if name.startswith(("ls", "list")) else _run("cat", path)
    if name in _WRITERS:
        return _run("touch", path)
    if name in _FETCHERS:
        return _run("curl", first_text(fields, "url"))
    if name in _SEARCHES and (pattern or path):
        return _run(shlex.join(["grep", "-r", "-e", pattern or first_text(fields, "query")]), path or ".")
    if name in _FINDERS and (pattern or path):
        return _run("ls", pattern if pattern.startswith(("/", "~/")) else f"{path or '.'}/{pattern}")
    return None


def _swe_agent(action: str) -> str | None:
    """SWE-agent's own tools are programs in its shell."""
    tool = re.match(r"""str_replace_editor +(\w+) +['"]?([^\s'"]+)""", action)
    return _file_tool("strreplaceeditor", {"command": tool[1], "path": tool[2]}) if tool else action or None


def _run(program: str, argument: str) -> str | None:
    """A tool expands a leading `~`, which a shell would not do inside quotes."""
    if argument == "~" or argument.startswith("~/"):
        return f"{program} ~/{shlex.quote(argument[2:]) if argument[2:] else ''}"
    return f"{program} {shlex.quote(argument)}" if argument else None
