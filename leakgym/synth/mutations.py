"""The bugs that can be put into a Python file. Each splices its bytes, so no reformatting shows the place."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TypeAlias

from leakgym.core import pyparse
from leakgym.tasks.edits import Splice

OPERATORS = {
    **{"<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "==", "in": "not in", "not in": "in"},
    **{"is": "is not", "is not": "is", "+": "-", "-": "+", "*": "+", "//": "%", "/": "*", "<<": ">>", ">>": "<<"},
    **{"&": "|", "|": "&", "+=": "=", "-=": "+=", "*=": "+=", "|=": "&=", "and": "or", "or": "and"},
}
PAIRS = {
    **{"min": "max", "any": "all", "startswith": "endswith", "lstrip": "rstrip", "lower": "upper", "find": "rfind"},
    **{"split": "rsplit", "partition": "rpartition", "append": "extend", "keys": "values", "match": "search"},
}
NAMES = PAIRS | {second: first for first, second in PAIRS.items()}
WRAPPERS = frozenset({"sorted", "reversed", "abs", "int", "str", "list", "tuple", "set", "round", "bool", "float"})
TIDYING = frozenset({"strip", "lstrip", "rstrip", "lower", "upper", "copy", "replace", "casefold", "encode", "decode"})
OPERATOR_BETWEEN = re.compile(rb"[\s)\\]*([^\s()\\#]+(?: (?:in|not))?)[\s(\\]*")
GUTTED_LINES = range(3, 40)
Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef
Piece: TypeAlias = str | tuple[int, int]
Change: TypeAlias = tuple[str, int, int, list[Piece]]


@dataclass(frozen=True)
class Mutation:
    kind: str
    function: str
    start: int
    """The function's first line, with its decorators, as its code object has it."""
    line: int
    """A test can notice it only if this line runs."""
    edit: Splice


def mutations(path: str, content: bytes) -> Iterator[Mutation]:
    """Every bug that fits the file. Only code inside functions changes, so that the module can still be imported."""
    try:
        tree = pyparse.parse(content.decode())
    except (SyntaxError, ValueError, RecursionError):
        return
    source = _Mutator(content)
    for function in (node for node in ast.walk(tree) if isinstance(node, Function)):
        first = min(node.lineno for node in (function, *function.decorator_list))
        body = function.body[ast.get_docstring(function) is not None :]
        found = [(body[0].lineno, change) for change in source.gutted(body)] if body else []
        found += [(node.lineno, change) for node in _own_nodes(body) for change in source.of_node(node, function)]
        blocks = (getattr(node, name, None) for node in _own_nodes(body) for name in ("body", "orelse", "finalbody"))
        for block in (body, *(block for block in blocks if isinstance(block, list))):
            found += source.of_block(block)
        for line, (kind, start, end, pieces) in found:
            yield Mutation(kind, function.name, first, line, Splice(path, start, end, tuple(pieces)))


def _own_nodes(nodes: Sequence[ast.AST]) -> Iterator[ast.expr | ast.stmt]:
    """A function's nodes, without inner functions, which get their own turn, and without error messages."""
    for node in nodes:
        if not isinstance(node, Function | ast.ClassDef | ast.JoinedStr | ast.Raise | ast.Assert):
            yield from [node] if isinstance(node, ast.expr | ast.stmt) else []
            annotation = getattr(node, "annotation", None)
            yield from _own_nodes([child for child in ast.iter_child_nodes(node) if child is not annotation])


class _Mutator:
    """Finds the ranges of bytes that a change replaces."""

    def __init__(self, content: bytes) -> None:
        self._content, self._lines = content, content.splitlines(keepends=True)
        self._starts = [0, *accumulate(map(len, self._lines))]

    def of_node(self, node: ast.expr | ast.stmt, function: Function) -> Iterator[Change]:
        whole = self._span(node)
        match node:
            case ast.Compare(left, [_], [right]):
                yield from self._operator("comparison", left, right)
            case ast.BinOp(left, _, right) | ast.AugAssign(left, _, right):
                yield from self._operator("arithmetic", left, right)
            case ast.BoolOp(_, values):
                yield from self._operator("logic", *values[:2])
                for value in values if len(values) == 2 else ():
                    yield "dropped condition", *whole, [self._span(value)]
            case ast.UnaryOp(ast.Not() | ast.USub(), operand):
                yield "dropped negation", *whole, [self._span(operand)]
            case ast.Constant(bool() as truth):
                yield "constant", *whole, [str(not truth)]
            case ast.Constant(int() as number) if self._content[slice(*whole)].isdigit():
                yield "constant", *whole, [str(number - 1 if number % 2 else number + 1)]
            case ast.IfExp(_, chosen, other):
                yield "swapped branches", *self._swapped(self._span(chosen), self._span(other))
            case ast.Break() | ast.Continue():
                yield "loop control", *whole, ["continue" if isinstance(node, ast.Break) else "break"]
            case ast.Call():
                yield from self._of_call(node, function)

    def of_block(self, block: Sequence[ast.stmt]) -> Iterator[tuple[int, Change]]:
        if not all(map(self._stands_alone, block)):
            return
        for statement in block:
            line, whole = statement.lineno, self._rows(statement, statement)
            kinds = {ast.If: "removed branch", ast.For: "removed loop", ast.While: "removed loop"}
            kinds |= dict.fromkeys((ast.Assign, ast.AugAssign, ast.Expr, ast.Delete), "removed statement")
            if len(block) > 1 and type(statement) in kinds:
                yield line, (kinds[type(statement)], *whole, [])
            match statement:
                case ast.If(_, body, [first, *_] as other) if all(map(self._stands_alone, [*body, *other])):
                    rows = self._rows(body[0], body[-1]), self._rows(first, other[-1])
                    yield first.lineno, ("removed branch", rows[0][1], rows[1][1], [])
                    if first.col_offset == body[0].col_offset:
                        yield line, ("swapped branches", *self._swapped(*rows))
                case ast.Try(body, [_, *_], [], []) | ast.With(_, body) if all(map(self._stands_alone, body)):
                    yield line, ("removed guard", *whole, self._dedented(body, statement.col_offset))
        for first, second in pairwise(block):
            if all(isinstance(one, ast.Assign | ast.AugAssign | ast.Expr | ast.If) for one in (first, second)):
                swapped = self._swapped(self._rows(first, first), self._rows(second, second))
                yield second.lineno, ("reordered statements", *swapped)

    def gutted(self, body: Sequence[ast.stmt]) -> Iterator[Change]:
        if self._stands_alone(body[0]) and (body[-1].end_lineno or 0) - body[0].lineno + 1 in GUTTED_LINES:
            start, end = self._rows(body[0], body[-1])
            indent = self._starts[body[0].lineno - 1], self._span(body[0])[0]
            ending = start + len(self._content[start:end].rstrip(b"\r\n")), end
            yield "gutted function", start, end, [indent, "raise NotImplementedError", ending]

    def _of_call(self, call: ast.Call, function: Function) -> Iterator[Change]:
        whole, called, arguments = self._span(call), call.func, call.args
        name = called.attr if isinstance(called, ast.Attribute) else called.id if isinstance(called, ast.Name) else ""
        if name in NAMES:
            end = self._span(called)[1]
            yield "wrong function", end - len(name), end, [NAMES[name]]
        if isinstance(called, ast.Attribute) and name in TIDYING:
            yield "dropped call", *whole, [self._span(called.value)]
        elif isinstance(called, ast.Name) and name in WRAPPERS and len(arguments) == 1:
            yield "dropped call", *whole, [self._span(arguments[0])]
        if len(arguments) > 1 and name not in ("isinstance", "issubclass", "getattr", "hasattr", "setattr", "super"):
            yield "swapped arguments", *self._swapped(*map(self._span, arguments[-2:]))
        given: list[ast.expr | ast.keyword] = [*arguments, *call.keywords]
        for before, keyword in pairwise(sorted(given, key=self._span)):
            if isinstance(keyword, ast.keyword):
                yield "dropped argument", self._span(before)[1], self._span(keyword)[1], []
        parameters = [one for one in function.args.args if one.arg not in ("self", "cls")]
        for argument in (argument for argument in arguments if isinstance(argument, ast.Name)):
            for own, other in pairwise([*parameters, *parameters[:1]] if len(parameters) > 1 else []):
                if own.arg == argument.id:
                    start = self._span(other)[0]
                    yield "wrong variable", *self._span(argument), [(start, start + len(other.arg.encode()))]

    def _dedented(self, block: Sequence[ast.stmt], column: int) -> list[Piece]:
        surplus, pieces = block[0].col_offset - column, list[Piece]()
        for number in range(block[0].lineno - 1, block[-1].end_lineno or 0):
            is_indented = self._lines[number].strip() and self._lines[number][:surplus].isspace()
            pieces.append((self._starts[number] + (surplus if is_indented else 0), self._starts[number + 1]))
        return pieces

    def _operator(self, kind: str, left: ast.expr, right: ast.expr) -> Iterator[Change]:
        found = OPERATOR_BETWEEN.fullmatch(self._content, self._span(left)[1], self._span(right)[0])
        if found and (other := OPERATORS.get(found[1].decode(errors="replace"))):
            yield kind, *found.span(1), [other]

    def _swapped(self, first: tuple[int, int], second: tuple[int, int]) -> tuple[int, int, list[Piece]]:
        return first[0], second[1], [second, (first[1], second[0]), first]

    def _span(self, node: ast.expr | ast.stmt | ast.keyword | ast.arg) -> tuple[int, int]:
        end = self._starts[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0)
        return self._starts[node.lineno - 1] + node.col_offset, end

    def _rows(self, first: ast.stmt, last: ast.stmt) -> tuple[int, int]:
        """The statements' whole lines, with the comment above them, which would otherwise describe nothing."""
        line = min(node.lineno for node in (first, *getattr(first, "decorator_list", ()))) - 1
        while line and self._lines[line - 1].lstrip().startswith(b"#"):
            line -= 1
        return self._starts[line], self._starts[last.end_lineno or 0]

    def _stands_alone(self, statement: ast.stmt) -> bool:
        return self._lines[statement.lineno - 1][: statement.col_offset].isspace()
