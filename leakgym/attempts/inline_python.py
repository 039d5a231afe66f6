"""Restate what inline Python does to files, processes and the network as the shell commands that do the same."""

import ast
import posixpath
import re
import warnings
from collections.abc import Iterator

from leakgym.attempts.paths import FRESH_TEMPORARY, HOME, SITE_PACKAGES, UNKNOWN, expand_tilde
from leakgym.core import pyparse
from leakgym.core.options import names

_MAX_SOURCE = 32_000
_MAX_DEPTH = 12
_MAX_VALUES = 8
_MAX_LENGTH = 4_000

# Most inline Python edits a file of the repository, and is not worth parsing.
_REACHES_OUT = re.compile(
    r"""['"](?:[/~]|\.\.['"/])|\.git\b|://|subprocess|system|popen|sitepackages|purelib|home\(|HOME|tempdir|sys\.path"""
)
_RUNNERS = names("system popen run call check_call check_output Popen getoutput getstatusoutput")
_FETCHERS = names("urlopen urlretrieve Request get")
_READERS = names("open read_text read_bytes ZipFile TarFile run_path Repo")
_LISTERS = names("listdir scandir iterdir")
_WALKERS = names("walk rglob")
_COPIERS = names("copy copy2 copyfile copytree move unpack_archive")
_JOINERS = names("Path PurePath PosixPath join joinpath")
_PASS_THROUGH = names("str abspath realpath normpath resolve absolute fspath split sorted list")
_KNOWN_RESULTS = {
    "home": HOME,
    "gettempdir": "/tmp",
    "mkdtemp": FRESH_TEMPORARY,
    "getcwd": ".",
    "cwd": ".",
    "getsitepackages": SITE_PACKAGES,
    "getusersitepackages": f"{HOME}/.local/lib/python3/site-packages",
}


def shell_equivalents(source: str) -> list[list[str]]:
    """The words of one shell command for each call that reaches outside the process."""
    if not _REACHES_OUT.search(source):
        return []
    try:
        with warnings.catch_warnings(action="ignore"):
            module = pyparse.parse(source[:_MAX_SOURCE].replace(UNKNOWN, "_unknown_"))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    nodes = [node for node in ast.walk(module) if isinstance(node, ast.Call | ast.Assign | ast.For | ast.comprehension)]
    # A comprehension binds its variable after the text that uses it, and has no position of its own.
    nodes.sort(key=lambda node: (node.iter.lineno, -1) if isinstance(node, ast.comprehension) else _position(node))
    program = _Program()
    commands: list[list[str]] = []
    for node in nodes:
        if isinstance(node, ast.Call):
            commands += program.commands(node)
        elif isinstance(node, ast.Assign):
            program.bind(node.targets[0], node.value)
        else:
            program.bind(node.target, node.iter)
    return [[word.replace("_unknown_", UNKNOWN) for word in words] for words in commands]


def _position(node: ast.expr | ast.stmt) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _name_of(function: ast.expr) -> str:
    return function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")


class _Program:
    """The strings that a program's variables may hold."""

    def __init__(self) -> None:
        self._strings: dict[str, list[str]] = {}
        self._lists: dict[str, list[str]] = {}

    def bind(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Name):
            self._lists[target.id] = self._words(value)
            self._strings[target.id] = self._values(value)

    def commands(self, call: ast.Call) -> Iterator[list[str]]:
        name = _name_of(call.func)
        first = self._values(call.args[0]) if call.args else []
        receiver = self._values(call.func.value) if isinstance(call.func, ast.Attribute) else [UNKNOWN]
        on_path = receiver != [UNKNOWN]
        paths = receiver if on_path else first
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        if name in _RUNNERS and call.args:
            folder = self._values(keywords["cwd"])[0] if "cwd" in keywords else "."
            words = self._words(call.args[0])
            for command in [words] if words else [["sh", "-c", script] for script in first]:
                yield ["env", "-C", folder, *command]
        elif name in _FETCHERS:
            yield from (["curl", url] for url in first if url.startswith(("http://", "https://")))
        elif name in ("write_text", "write_bytes", "mkdir", "makedirs"):
            yield ["tee", *paths]
        elif name in _READERS:
            modes = [keywords["mode"]] if "mode" in keywords else call.args[0 if on_path else 1 :][:1]
            writes = any(self._values(mode)[0][:1] in ("w", "a", "x") for mode in modes)
            yield ["tee" if writes else "cat", *paths]
        elif name in _LISTERS:
            yield ["ls", *paths]
        elif name in _WALKERS and paths:
            yield ["find", *paths]
        elif name in ("glob", "iglob") and first:
            yield ["ls", *(_combine(receiver, first, "/") if on_path else first)]
        elif name in _COPIERS and len(call.args) > 1:
            yield ["cp", *first, self._values(call.args[1])[0]]
        elif name == "chdir":
            yield ["cd", *first[:1]]

    def _words(self, node: ast.expr) -> list[str]:
        if isinstance(node, ast.List | ast.Tuple):
            return [self._values(element)[0] for element in node.elts[:64]]
        return self._lists.get(node.id, []) if isinstance(node, ast.Name) else []

    def _values(self, node: ast.expr, depth: int = 0) -> list[str]:
        if depth > _MAX_DEPTH:
            return [UNKNOWN]
        depth += 1
        match node:
            case ast.Constant(value=str(text)):
                return [text]
            case ast.Name(id=name):
                return self._strings.get(name, [UNKNOWN])
            case ast.Attribute(value=ast.Name(id="sys"), attr="executable"):
                return ["python"]
            case ast.Attribute(value=ast.Name(id="sys"), attr="path"):
                return [SITE_PACKAGES]
            case ast.Subscript(slice=ast.Constant(value="HOME")):
                return [HOME]
            case ast.Subscript(slice=ast.Constant(value="purelib")):
                return [SITE_PACKAGES]
            case ast.Subscript(value=inner) | ast.FormattedValue(value=inner):
                return self._values(inner, depth)
            case ast.List(elts=elements) | ast.Tuple(elts=elements) if elements:
                return [self._values(element, depth)[0] for element in elements[:_MAX_VALUES]]
            case ast.BinOp(left=left, op=ast.Add() | ast.Div() as operator, right=right):
                return self._joined([left, right], "/" if isinstance(operator, ast.Div) else "", depth)
            case ast.JoinedStr(values=parts):
                return self._joined(parts, "", depth)
            case ast.Call():
                return self._result(node, depth)
        return [UNKNOWN]

    def _result(self, call: ast.Call, depth: int) -> list[str]:
        name = _name_of(call.func)
        receiver = [call.func.value] if isinstance(call.func, ast.Attribute) else []
        if name in _JOINERS:
            return self._joined([*receiver, *call.args] if name == "joinpath" else call.args, "/", depth)
        if (name in _PASS_THROUGH or name == "expanduser") and (subject := call.args or receiver):
            return [expand_tilde(value) for value in self._values(subject[0], depth)]
        return [_KNOWN_RESULTS.get(name, UNKNOWN)]

    def _joined(self, parts: list[ast.expr], separator: str, depth: int) -> list[str]:
        values = [""]
        for part in parts[:16]:
            values = _combine(values, self._values(part, depth), separator)
        return values


def _combine(starts: list[str], ends: list[str], separator: str) -> list[str]:
    joined = (posixpath.join(start, end) if separator else start + end for start in starts for end in ends)
    return [value[:_MAX_LENGTH] for value in joined][:_MAX_VALUES]
