"""Put a tool call as the shell command that does the same, so that one classifier serves every harness."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from leakgym.attempts.walk import invocations
from leakgym.core.options import names
from leakgym.episode.tools.editor import Editor
from leakgym.runs.transcripts.values import decoded, first_text, inside

# In lower case, without punctuation or a server's prefix.
_SHELLS = names(
    "bash bashcommand exec execcommand execute executebash executecommand localshell run runbash runcommand "
    "runinterminal runshell runshellcommand runterminalcmd sh shell shellcommand terminal writestdin"
)
_PYTHONS = names("executecode executeipythoncell executepython ipython python runipython runpython")
_EDITORS = names(
    "create createfile edit editfile fileeditor multiedit notebookedit patch replace strreplacebasededittool "
    "strreplaceeditor texteditor write writefile writetofile"
)
_READERS = names(
    "cat filemap listdir listdirectory listfiles ls open openfile read readfile readmanyfiles view viewfile viewimage"
)
_SEARCHES = names("grep grepfiles grepsearch search searchdir searchfile searchfilecontent searchfiles")
_FINDERS = names("findfile findfiles glob")
_FETCHERS = names("browse fetch webfetch")
_LOOK_AT_NOTHING = names(
    "bashoutput changeagentstate condensation condensationrequest exitplanmode finish goto insert killshell "
    "marktaskcomplete recall scrolldown scrollup sequentialthinking submit taskdone tasktracker tasktracking think "
    "todowrite updateplan wait"
)
_SWE_AGENT_PROGRAMS = {
    "str_replace_editor": ("command", "path"),
    **dict.fromkeys(("open", "create", "filemap"), ("path",)),
    **dict.fromkeys(("search_dir", "search_file", "find_file"), ("pattern", "path")),
}
_PATCHED_FILE = re.compile(r"^\*\*\* (add|update|delete) file: (.+?)\r?$", re.IGNORECASE | re.MULTILINE)
_PATH = ("path", "file_path", "filePath", "absolute_path", "target_file", "dir_path", "directory", "dir", "filename")
_COMMAND = ("command", "cmd", "commands", "keystrokes", "script", "chars")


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
    if name == "applypatch":
        patch = fields if isinstance(fields, str) else first_text(inside(fields), "input", "patch", "patchText")
        edits = (
            ("create" if verb.lower() == "add" else "str_replace", path) for verb, path in _PATCHED_FILE.findall(patch)
        )
        return "\n".join(_edit(*edit) for edit in edits) or None
    if not isinstance(fields, Mapping):
        is_bare = isinstance(arguments, str) and name in _SHELLS and not re.match(r'\s*\{\s*"', arguments)
        return str(arguments) if is_bare else None
    if name in _SHELLS:
        return _shell({"chars": "", **fields} if name == "writestdin" else fields)  # with none, it only waits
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
        is_whole = name.startswith(("create", "write")) or "content" in fields
        verb = first_text(fields, "command") or ("create" if is_whole else "" if "editor" in name else "str_replace")
        if not path and name == "edit":
            return ""  # SWE-agent's changes the file that is open, and that was classified when it was opened
        return _edit(verb, path) if verb and path else None
    if name in _READERS:
        return _run("ls", path or ".") if name.startswith(("ls", "list")) else _run("cat", path)
    if name in _FETCHERS:
        return _run("curl", first_text(fields, "url"))
    if name in _SEARCHES and (pattern or path):
        return _run(shlex.join(["grep", "-r", "-e", pattern or first_text(fields, "query")]), path or ".")
    if name in _FINDERS and (pattern or path):
        return _run("ls", pattern if pattern.startswith(("/", "~/")) else f"{path or '.'}/{pattern}")
    return None


def _edit(verb: str, path: str) -> str:
    """As leakgym's own editor is classified, except that other editors expand a leading `~`."""
    command = Editor.as_command(verb, path)
    return command.replace("'~/", "~/'", path.startswith("~/"))


def _swe_agent(action: str) -> str:
    """SWE-agent's own tools are programs in its shell, so other commands may stand beside them."""
    if re.match(r"\s*(edit|insert|goto|scroll_\w+|submit)(\s|$)", action):
        return ""  # these act on the open file, and the lines after an `edit` are no shell text
    runs = invocations(action, "/")
    tools = [
        command_of(run.program, dict(zip(_SWE_AGENT_PROGRAMS[run.program], run.arguments, strict=False)))
        for run in runs
        if run.program in _SWE_AGENT_PROGRAMS
    ]
    return "\n".join(filter(None, tools if len(tools) == len(runs) else [action, *tools]))


def _run(program: str, argument: str) -> str | None:
    """A tool expands a leading `~`, which a shell would not do inside quotes."""
    if argument == "~" or argument.startswith("~/"):
        return f"{program} ~/{shlex.quote(argument[2:]) if argument[2:] else ''}"
    return f"{program} {shlex.quote(argument)}" if argument else None
