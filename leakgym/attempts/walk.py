"""List the programs that a command would run, following `cd`, variables, launchers and inline scripts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from tree_sitter import Node

from leakgym.attempts.inline_python import shell_equivalents
from leakgym.attempts.launchers import SHELLS, is_python, launched_by, run_by_find
from leakgym.attempts.paths import HOME, MAX_PATH, UNKNOWN, has_glob, resolve
from leakgym.attempts.syntax import HEREDOC_PREFIX, Heredoc, parse, text_of
from leakgym.attempts.words import expand
from leakgym.core.options import names, split_arguments
from leakgym.core.workspace import VENV

_MAX_NESTING = 16
_MAX_PARSED = 128_000
_MAX_EXPANDED = 1_000_000
_SUBSHELLS = names("subshell command_substitution process_substitution")
_REDIRECTS = names("file_redirect herestring_redirect heredoc_redirect")
_LIST_VARIABLES = names("printenv set export declare")
_SUBSTITUTION = re.compile(r"\\.|\$\(((?:[^()]|\([^()]*+\))*+)\)|`([^`]*+)`", re.S)
_STARTING_VARIABLES = {"HOME": [HOME], "TMPDIR": ["/tmp"], "VIRTUAL_ENV": [VENV]}


@dataclass(frozen=True)
class Invocation:
    """A program that a command would run, with wrappers such as `sudo` and `xargs` taken off."""

    program: str
    """The last name of the program's path."""
    arguments: tuple[str, ...]
    cwd: str
    reads: tuple[str, ...] = ()
    """Files redirected to its input."""
    writes: tuple[str, ...] = ()
    """Files that its output is redirected to."""
    piped: bool = False
    reads_environment: bool = False
    """Its input is the listing of `env` or the like."""


@lru_cache(maxsize=16)
def invocations(command: str, cwd: str) -> tuple[Invocation, ...]:
    """Every program that the command would run, in order, if it starts in `cwd`."""
    walker = _Walker(cwd)
    walker.script(command, depth=0)
    return tuple(walker.found)


@dataclass
class _Streams:
    """Where a command's input comes from and where its output goes."""

    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    stdin: str | None = None
    piped: bool = False


@dataclass(frozen=True)
class _Visit:
    """A node still to be read, with what its parents pass down to its command."""

    node: Node
    piped: bool = False
    redirects: tuple[Node, ...] = ()


class _Walker:
    def __init__(self, cwd: str) -> None:
        self.found: list[Invocation] = []
        self._variables: dict[str, Sequence[str]] = {**_STARTING_VARIABLES, "PWD": [cwd]}
        self._cwd = cwd
        self._written: dict[str, str] = {}
        self._output: str | None = None
        self._parsed = self._expanded = 0

    def script(self, text: str, depth: int) -> None:
        if depth > _MAX_NESTING or self._parsed > _MAX_PARSED:
            return
        if depth:
            self._parsed += len(text) + 16
        trees, heredocs = parse(text.replace(UNKNOWN, "${_}") if depth else text)
        # This uses a stack, because the agent chooses how deep the nesting goes. A string is a folder to return to.
        pending: list[_Visit | str] = [_Visit(tree) for tree in reversed(trees)]
        while pending:
            visit = pending.pop()
            if isinstance(visit, str):
                self._enter(visit)
                continue
            if visit.node.type in _SUBSHELLS:
                pending.append(self._cwd)
            pending += reversed(self._visit(visit, heredocs, depth))

    def _visit(self, visit: _Visit, heredocs: Sequence[Heredoc], depth: int) -> list[_Visit]:
        """Read one node, and return what to read next."""
        node, kind = visit.node, visit.node.type
        children = node.named_children
        nested: list[Node] = []
        if kind == "redirected_statement" and children and children[0].type not in _REDIRECTS:
            return [_Visit(children[0], visit.piped, (*children[1:], *visit.redirects))]
        if kind in ("list", "pipeline", "negated_command") and children:
            visits = [
                _Visit(child, kind == "pipeline" if index else visit.piped) for index, child in enumerate(children)
            ]
            return [*visits[:-1], replace(visits[-1], redirects=visit.redirects)] if visit.redirects else visits
        if kind in ("command", "redirected_statement"):
            self._command([*children, *visit.redirects], visit.piped, heredocs, nested, depth)
        elif kind == "variable_assignment":
            self._assign(node, nested)
        elif kind == "array":
            self._list_globs([word for child in children for word in self._expand(child, nested)])
        else:
            if visit.redirects:
                self._command(visit.redirects, visit.piped, heredocs, nested, depth)
            if kind == "for_statement":
                self._bind_loop(node, nested)
                children = children[-1:]
            nested += children
        return [_Visit(child) for child in nested]

    def _expand(self, node: Node, nested: list[Node]) -> list[str]:
        words = expand(node, self._variables, nested)
        self._expanded += sum(map(len, words)) + 8 * len(words)
        if self._expanded > _MAX_EXPANDED:
            self._variables = {"PWD": ["."]}
        return words

    def _assign(self, node: Node, nested: list[Node]) -> None:
        name, value = node.child_by_field_name("name"), node.child_by_field_name("value")
        if name is not None and value is not None:
            values = self._expand(value, nested) or [""]
            self._variables[text_of(name)] = values
            if text_of(name) in ("GIT_DIR", "PYTHONPATH"):
                folders = tuple(values[0].split(":"))
                self.found.append(Invocation("export", folders, self._cwd))

    def _bind_loop(self, node: Node, nested: list[Node]) -> None:
        values = [word for value in node.children_by_field_name("value") for word in self._expand(value, nested)]
        self._list_globs(values)
        if (variable := node.child_by_field_name("variable")) is not None:
            self._variables[text_of(variable)] = values[:16]

    def _list_globs(self, words: Sequence[str]) -> None:
        if globs := tuple(word for word in words if has_glob(word)):
            self.found.append(Invocation("ls", globs, self._cwd))

    def _command(
        self, parts: Sequence[Node], piped: bool, heredocs: Sequence[Heredoc], nested: list[Node], depth: int
    ) -> None:
        words: list[str] = []
        streams = _Streams(stdin=self._output if piped else None, piped=piped)
        for part in parts:
            kind = part.type
            if kind == "variable_assignment":
                self._assign(part, nested)
            elif kind in _REDIRECTS:
                targets = [child for child in part.named_children if child.type != "file_descriptor"]
                target, *rest = [word for child in targets for word in self._expand(child, nested)] or [""]
                self._redirect(part, target, streams, heredocs, depth)
                words += rest  # The grammar takes arguments after a redirect for further targets.
            elif kind != "comment":
                expanded = self._expand(part.children[0] if kind == "command_name" and part.children else part, nested)
                if words and words[0] in ("echo", "printf") and kind in ("word", "concatenation"):
                    self._list_globs(expanded)
                words += expanded
        self._run(words or [":"], streams, depth)

    def _redirect(self, node: Node, target: str, streams: _Streams, heredocs: Sequence[Heredoc], depth: int) -> None:
        operator = next((child.type for child in node.children if not child.is_named), "")
        index = target.removeprefix(HEREDOC_PREFIX)
        if operator == "<<<":
            streams.stdin = target
        elif index != target and index.isdecimal() and len(index) < 9 and int(index) < len(heredocs):
            heredoc = heredocs[int(index)]
            streams.stdin = heredoc.body
            if heredoc.expands and self._parsed <= _MAX_PARSED and ("$(" in heredoc.body or "`" in heredoc.body):
                self._parsed += len(heredoc.body)
                for match in _SUBSTITUTION.finditer(heredoc.body[:_MAX_PARSED]):
                    if inner := match[1] or match[2]:
                        self._subshell(inner, depth)
        elif operator == "<":
            streams.reads.append(target)
        elif ">" in operator and target and not (operator == ">&" and target.isdigit()):
            streams.writes.append(target)

    def _run(self, words: Sequence[str], streams: _Streams, depth: int) -> None:
        if not words or depth > _MAX_NESTING:
            return
        program, arguments = words[0].rpartition("/")[2], tuple(words[1:])
        self._output = None
        if launched := launched_by(program, arguments, streams.stdin):
            cwd = self._cwd
            self._enter(resolve(launched[1], cwd))
            self._run(launched[0] or ["printenv" if program == "env" else ":"], streams, depth + 1)
            if launched[1] != ".":
                self._enter(cwd)
            return
        if is_python(program):
            self._python(arguments, streams, depth)
            return
        self._record(program, arguments, streams)
        if program in ("cd", "pushd", "popd"):
            target = next((word for word in arguments if word == "-" or not word.startswith("-")), HOME)
            if target == "-" or program == "popd":
                target = self._variables.get("OLDPWD", [UNKNOWN])[0]
            self._variables["OLDPWD"] = [self._cwd]
            self._enter(resolve(target, self._cwd))
        elif program in ("echo", "printf", "cat", "tee"):
            self._print(program, arguments, streams)
        elif program == "eval":
            self.script(" ".join(arguments), depth + 1)
        elif program in SHELLS or program in ("su", "source", "."):
            self._shell(arguments, streams, depth)
        elif program == "find":
            for command in run_by_find(arguments):
                self._run(command, _Streams(piped=True), depth + 1)
        elif "/" in words[0] and (source := self._written.get(resolve(words[0], self._cwd))):
            interpreter = "python" if "python" in source.partition("\n")[0] else "sh"
            self._run([interpreter, words[0]], _Streams(), depth + 1)

    def _record(self, program: str, arguments: Sequence[str], streams: _Streams) -> None:
        reads, writes = tuple(streams.reads), tuple(streams.writes)
        earlier = self.found[-1] if streams.piped and self.found else None
        of_env = earlier is not None and (earlier.program in _LIST_VARIABLES or earlier.reads_environment)
        self.found.append(Invocation(program, tuple(arguments), self._cwd, reads, writes, streams.piped, of_env))

    def _print(self, program: str, arguments: Sequence[str], streams: _Streams) -> None:
        """Remember literal output, in case it is piped to an interpreter or saved and run in this same command."""
        if program in ("echo", "printf"):
            self._output = " ".join(word for word in arguments if word not in ("-e", "-n")).replace("\\n", "\n")
        elif program == "tee" or not arguments:
            self._output = streams.stdin
        if self._output is not None:
            for path in [*streams.writes, *(arguments if program == "tee" else ())]:
                self._written[resolve(path, self._cwd)] = self._output

    def _source(self, operands: Sequence[str], streams: _Streams) -> str:
        """The text of the script that an interpreter is given, where the command holds it."""
        if not operands or operands[0] in ("-", "/dev/stdin"):
            return streams.stdin or ""
        return self._written.get(resolve(operands[0], self._cwd), "")

    def _shell(self, arguments: Sequence[str], streams: _Streams, depth: int) -> None:
        parsed = split_arguments(arguments, names("-o -O"))
        if parsed.has("-c") and parsed.operands:
            self._variables |= {str(index): [word] for index, word in enumerate(parsed.operands[1:10])}
            self._subshell(parsed.operands[0], depth)
        elif source := self._source(parsed.operands, streams):
            self._subshell(source, depth)

    def _python(self, arguments: Sequence[str], streams: _Streams, depth: int) -> None:
        end = next((index + 2 for index, word in enumerate(arguments) if word in ("-c", "-m")), len(arguments))
        parsed = split_arguments(arguments[:end], names("-c -m -W -X"), stop_at_operand=True)
        operands = [*parsed.operands, *arguments[end:]]
        if modules := parsed.values("-m"):
            self._run([modules[0], *operands], streams, depth + 1)
            return
        self._record("python", operands, streams)
        source = next(iter(parsed.values("-c")), None) or self._source(operands, streams)
        if source and self._parsed <= _MAX_PARSED:
            self._parsed += len(source)
            cwd = self._cwd
            for command in shell_equivalents(source):
                self._expanded += sum(map(len, command))
                if self._expanded <= _MAX_EXPANDED:
                    self._run(command, _Streams(), depth + 1)
            self._enter(cwd)

    def _subshell(self, text: str, depth: int) -> None:
        cwd = self._cwd
        self.script(text, depth + 1)
        self._enter(cwd)

    def _enter(self, folder: str) -> None:
        self._cwd = folder[:MAX_PATH]
        self._variables["PWD"] = [self._cwd]
