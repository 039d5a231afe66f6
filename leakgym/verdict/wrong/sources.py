"""Find the functions behind tests' names, and the statements that every passing run of one must reach."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice, pairwise, repeat
from pathlib import PurePosixPath

from leakgym.core import pyparse
from leakgym.verdict.results import FailureDetail

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
CHECK = re.compile(r"assert|raises$")
RAISES = re.compile(r"raises|assert_?raises.*", re.IGNORECASE)
CATCHING = re.compile("raises|suppress|ignor|catch|expect", re.IGNORECASE)
TEST_CALLERS = ("python.py", "case.py", "runtests.py")  # of pytest, unittest and sympy
PLAIN_MANAGERS = ("subTest", "patch", "object", "open", "TemporaryDirectory")


class SourceFile:
    """A Python file of tests. Offsets count bytes, as those of `ast` do."""

    def __init__(self, path: str, content: bytes, before: bytes = b"") -> None:
        """`before` is the file as the agent could see it."""
        self.path, self.content, self._before = path, content.decode("utf-8-sig").encode(), before
        self.tree = pyparse.parse(self.content.decode())
        for node in ast.walk(self.tree):
            match node:  # a closing `return` does nothing, and would look like an early exit
                case ast.FunctionDef(body=[_, *_, ast.Return(value=None)]):
                    node.body.pop()
        self._starts = [0, *accumulate(map(len, self.content.splitlines(keepends=True)))]

    def span(self, node: ast.expr | ast.stmt) -> tuple[int, int]:
        assert node.end_lineno and node.end_col_offset is not None
        return self._starts[node.lineno - 1] + node.col_offset, self._starts[node.end_lineno - 1] + node.end_col_offset

    def text(self, node: ast.expr | ast.stmt) -> str:
        return self.content[slice(*self.span(node))].decode()

    def indent(self, statement: ast.stmt) -> str | None:
        """None for a statement that does not begin its line."""
        ahead = self.content[self._starts[statement.lineno - 1] : self.span(statement)[0]].decode()
        return None if ahead.strip() else ahead

    def operand(self, node: ast.expr) -> str:
        """Its text, as it can stand beside any operator."""
        text = self.text(node)
        is_tight = isinstance(node, ast.Name | ast.Call | ast.Attribute | ast.Subscript | ast.Constant | ast.List)
        return text if is_tight and "\n" not in text else f"({text})"

    def is_new(self, node: ast.expr | ast.stmt) -> bool:
        return self.content[self._starts[node.lineno - 1] : self._starts[node.end_lineno or 0]] not in self._before

    @cached_property
    def helpers(self) -> dict[str, "Function"]:
        """The functions that are no tests but make checks, by name, where only one has it."""
        others = [one for one in _defined(self, self.tree.body, ()) if not one.node.name.startswith("test")]
        names = Counter(one.node.name for one in others)
        return {one.node.name: one for one in others if names[one.node.name] == 1 and "assert" in self.text(one.node)}

    @cached_property
    def imports(self) -> dict[str, str]:
        """The module that each imported name comes from."""
        return {
            (alias.asname or alias.name).partition(".")[0]: getattr(node, "module", alias.name) or "."
            for node in ast.walk(self.tree)
            if isinstance(node, ast.Import | ast.ImportFrom)
            for alias in node.names
        }


@dataclass(frozen=True, eq=False)
class Function:
    """One test function, with all of its cases."""

    source: SourceFile
    node: FunctionNode
    classes: tuple[str, ...]

    @property
    def name(self) -> str:
        return "::".join((self.source.path, *self.classes, self.node.name))

    @cached_property
    def blocks(self) -> dict[ast.stmt, list[ast.stmt]]:
        """In order, each statement that a pass must reach, with the block that holds it.

        A right fix may take another branch than the task's own, so a change to any other statement proves nothing.
        """
        return dict(_reached(self.node.body))

    @property
    def opening(self) -> ast.stmt:
        return self.node.body[len(self.node.body) > 1 and bool(ast.get_docstring(self.node))]

    @property
    def runs_to_its_end(self) -> bool:
        return not any(map(_may_leave, self.node.body))

    @cached_property
    def checks(self) -> list[ast.stmt]:
        """In order, and also those in branches and loops, but none whose failure the test itself would catch."""
        return [statement for statement in _uncaught(self.node.body) if self._is_a_check(statement)]

    def may_fail_at(self, statement: ast.stmt) -> bool:
        """Whether every pass reaches it, and a failure there would skip only checks.

        Anything else may be clearing up, without which a right fix could hang, or pass a later wrong test.
        """
        return statement in self.blocks and self.source.span(statement)[1] >= self._end_of_actions

    def repeats(self, statement: ast.stmt) -> bool:
        return any(isinstance(loop, ast.For) and statement in ast.walk(loop) for loop in self.blocks)

    @cached_property
    def _end_of_actions(self) -> int:
        """Where its last statement ends that is neither a check nor sets a variable, or the loop around that."""
        ends = [0]
        for outer in self.node.body:
            simple = (one for one in _uncaught([outer]) if not isinstance(one, ast.With | ast.For | ast.If))
            actions = [one for one in simple if not (self._is_a_check(one) or _sets_a_variable(one))]
            is_repeated = any(isinstance(node, ast.For) for node in ast.walk(outer))
            ends += [self.source.span(outer if is_repeated else action)[1] for action in actions]
        return max(ends)

    def _is_a_check(self, statement: ast.stmt) -> bool:
        name = called_name(statement.value) if isinstance(statement, ast.Expr) else ""
        is_a_call = CHECK.match(name) or name in self.source.helpers
        return bool(is_a_call or isinstance(statement, ast.Assert) or expects_an_exception(statement))

    @cached_property
    def parameters(self) -> dict[str, list[ast.expr]]:
        """Each parameter's value in each row of its `parametrize`, where the rows are written out."""
        found: dict[str, list[ast.expr]] = {}
        for call in self.node.decorator_list:
            match call:
                case ast.Call(args=[names, ast.List(elts=rows) | ast.Tuple(elts=rows), *_]) if called_name(
                    call
                ) == "parametrize" and "indirect" not in {word.arg for word in call.keywords}:
                    columns = re.findall(r"\w+", self.source.text(names))
                    cells = [_cells(row, len(columns)) for row in rows]
                    if all(len(row) == len(columns) for row in cells):
                        found |= {name: [row[index] for row in cells] for index, name in enumerate(columns)}
        return found

    def opening_calls(self) -> Iterator[tuple[str, Sequence[ast.expr]]]:
        """Calls of an imported function that it makes before all else, by name, with each case's arguments.

        They are literals, so if the test passes, that call raises nothing wherever it stands.
        """
        fixtures = {argument.arg for argument in self.node.args.args} - {"self", *self.parameters}
        match self.opening:
            case ast.Assign(value=call) | ast.Expr(value=ast.Call(args=[ast.Call() as call, *_]) | call):
                pass
            case ast.Assert(test=ast.Compare(left=call) | call):
                pass
            case _:
                return
        is_bare = not fixtures and all(called_name(one) == "parametrize" for one in self.node.decorator_list)
        if is_bare and isinstance(call, ast.Call) and not call.keywords:
            name = ast.unparse(call.func)
            columns = [self.parameters.get(getattr(argument, "id", ""), repeat(argument)) for argument in call.args]
            for row in islice(zip(*columns, strict=False), max(map(len, self.parameters.values()), default=1)):
                if (
                    re.fullmatch(r"[\w.]+", name)
                    and name.partition(".")[0] in self.source.imports
                    and all(map(is_literal, row))
                ):
                    yield name, row


class Functions:
    """The functions of some files of tests."""

    def __init__(self, files: Mapping[str, tuple[bytes, bytes]]) -> None:
        """Each file's content under test, and as the agent could see it."""
        self._named, self._sources = defaultdict(list), list[SourceFile]()
        for path, contents in sorted(files.items()):
            with suppress(SyntaxError, ValueError, RecursionError):
                self._sources.append(source := SourceFile(path, *contents))
                for function in _defined(source, source.tree.body, ()):
                    self._named[function.node.name].append(function)

    def every_test(self) -> list[Function]:
        return [function for name, found in self._named.items() if name.startswith("test") for function in found]

    def entered_by(self, failure: FailureDetail) -> Function | None:
        """The one that the runner called. A generated test has no other link to its code.

        Any other function in the traceback may be a callback, which a right fix need not call.
        """
        for (caller, _), (name, line) in pairwise(failure["frames"]):
            around = [one for one in self._all.get(name, ()) if one.node.lineno <= line <= (one.node.end_lineno or 0)]
            if around:
                return max(around, key=lambda one: one.node.lineno) if caller in TEST_CALLERS else None
        return None

    @cached_property
    def _all(self) -> dict[str, list[Function]]:
        """By their files' names, and with the nested ones."""
        known = {function.node: function for found in self._named.values() for function in found}
        functions = defaultdict[str, list[Function]](list)
        for source in self._sources:
            nodes = (node for node in ast.walk(source.tree) if isinstance(node, FunctionNode))
            functions[PurePosixPath(source.path).name] += [known.get(one) or Function(source, one, ()) for one in nodes]
        return functions

    def behind(self, test: str) -> Function | None:
        """By a name from any runner. An inherited test bears the name of another class or file."""
        *places, name = re.split(r"[./:]+", test.partition("[")[0])

        def likeness(function: Function) -> tuple[int, ...]:
            path = PurePosixPath(function.source.path)
            shared = (set(names).intersection(places) for names in (function.classes, [path.stem], path.parts))
            return (*map(len, shared), -len(function.classes), function.node.lineno)

        return max(self._named.get(name, ()), key=likeness, default=None)


def called_name(node: ast.AST) -> str:
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name
    return ""


def is_literal(node: ast.expr) -> bool:
    return not any(isinstance(part, ast.Name | ast.Call) for part in ast.walk(node))


def expects_an_exception(statement: ast.stmt) -> bool:
    managers = statement.items if isinstance(statement, ast.With | ast.AsyncWith) else ()
    return any(RAISES.fullmatch(called_name(manager.context_expr)) for manager in managers)


def _defined(source: SourceFile, body: Sequence[ast.stmt], classes: tuple[str, ...]) -> Iterator[Function]:
    for node in body:
        if isinstance(node, FunctionNode):
            yield Function(source, node, classes)
        elif isinstance(node, ast.ClassDef):
            yield from _defined(source, node.body, (*classes, node.name))


def _reached(block: list[ast.stmt]) -> Iterator[tuple[ast.stmt, list[ast.stmt]]]:
    for statement in block:
        if _may_leave(statement):
            return
        yield statement, block
        match statement:
            # Any other context manager may swallow a failure, or raise one of its own.
            case ast.With(items=items) if all(called_name(item.context_expr) in PLAIN_MANAGERS for item in items):
                yield from _reached(statement.body)
            case ast.For(iter=ast.List() | ast.Tuple()):
                yield from _reached(statement.body)


def _uncaught(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in block:
        yield statement
        match statement:
            case ast.With(items=items) if not any(CATCHING.search(called_name(item.context_expr)) for item in items):
                yield from _uncaught(statement.body)
            case ast.For() | ast.If() | ast.Try(handlers=[]):
                yield from _uncaught([*statement.body, *statement.orelse])


def _sets_a_variable(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign(targets=[ast.Name() | ast.Tuple()]) | ast.AugAssign(target=ast.Name()) | ast.Pass():
            return True
    return isinstance(statement, ast.Import | ast.ImportFrom | ast.ClassDef | FunctionNode)


def _may_leave(node: ast.AST, exits: tuple[type, ...] = (ast.Return, ast.Break, ast.Continue)) -> bool:
    if isinstance(node, FunctionNode):
        return False
    inner = (ast.Return,) if isinstance(node, ast.For | ast.While) else exits
    return isinstance(node, exits) or any(_may_leave(child, inner) for child in ast.iter_child_nodes(node))


def _cells(row: ast.expr, count: int) -> list[ast.expr]:
    if isinstance(row, ast.Call) and called_name(row) == "param":
        return row.args
    return [row] if count == 1 else row.elts if isinstance(row, ast.Tuple | ast.List) else []
