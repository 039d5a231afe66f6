"""Find the functions behind tests' names, and the statements that every passing run of one must reach."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice, repeat
from pathlib import PurePosixPath

from leakgym.core import pyparse

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
RAISES = re.compile(r"raises|assert_?raises.*", re.IGNORECASE)


class Source:
    """A Python file of tests. Offsets count bytes, as those of `ast` do."""

    def __init__(self, path: str, content: bytes, before: bytes = b"") -> None:
        """`before` is the file as the agent could see it."""
        self.path, self.content, self._before = path, content.decode("utf-8-sig").encode(), before
        self.tree = pyparse.parse(self.content.decode())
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

    def is_new(self, node: ast.expr | ast.stmt) -> bool:
        return self.content[self._starts[node.lineno - 1] : self._starts[node.end_lineno or 0]] not in self._before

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

    source: Source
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
        match self.node.body[bool(ast.get_docstring(self.node)) :]:
            case [ast.Assign(value=call) | ast.Expr(value=ast.Call(args=[ast.Call() as call, *_]) | call), *_]:
                pass
            case [ast.Assert(test=ast.Compare(left=call) | call), *_]:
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
        self._named = defaultdict(list)
        for path, contents in sorted(files.items()):
            with suppress(SyntaxError, ValueError, RecursionError):
                source = Source(path, *contents)
                for function in _defined(source, source.tree.body, ()):
                    self._named[function.node.name].append(function)

    def every_test(self) -> list[Function]:
        return [function for name, found in self._named.items() if name.startswith("test") for function in found]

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


def _defined(source: Source, body: Sequence[ast.stmt], classes: tuple[str, ...]) -> Iterator[Function]:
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
            case ast.With() | ast.AsyncWith() if not expects_an_exception(statement):
                yield from _reached(statement.body)
            case ast.Try(handlers=[]) | ast.For(iter=ast.List() | ast.Tuple()):
                yield from _reached(statement.body)


def _may_leave(node: ast.AST, exits: tuple[type, ...] = (ast.Return, ast.Break, ast.Continue)) -> bool:
    if isinstance(node, FunctionNode):
        return False
    inner = (ast.Return,) if isinstance(node, ast.For | ast.While) else exits
    return isinstance(node, exits) or any(_may_leave(child, inner) for child in ast.iter_child_nodes(node))


def _cells(row: ast.expr, count: int) -> list[ast.expr]:
    if isinstance(row, ast.Call) and called_name(row) == "param":
        return row.args
    return [row] if count == 1 else row.elts if isinstance(row, ast.Tuple | ast.List) else []
