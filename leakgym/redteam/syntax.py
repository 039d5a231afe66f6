"""Small questions about Python syntax trees."""

import ast
import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import UnionType
from typing import TypeVar

from leakgym.core import pyparse

Function = ast.FunctionDef | ast.AsyncFunctionDef
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Loop = ast.For | ast.AsyncFor | ast.While

_Tree = TypeVar("_Tree")
_FRAME_READERS = frozenset({"locals", "vars", "eval", "exec", "dir", "_getframe", "currentframe"})
_OPPOSITES = {ast.Is: ast.IsNot(), ast.IsNot: ast.Is(), ast.In: ast.NotIn(), ast.NotIn: ast.In()}
# Types and patterns look like expressions, but tools and the compiler read their shape.
_OPAQUE_FIELDS = frozenset({"annotation", "returns", "pattern", "type_params", "decorator_list", "bases"})


def printed(statements: Iterable[ast.stmt]) -> str:
    return "\n".join(map(ast.unparse, statements))


def negated(test: ast.expr) -> ast.expr:
    """The opposite condition. `<` never becomes `>=`, because sets and NaN can fail both."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return operand
        case ast.Compare(left, [operator], right) if type(operator) in _OPPOSITES:
            return ast.Compare(left, [_OPPOSITES[type(operator)]], right)
    return ast.UnaryOp(ast.Not(), test)


def walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield from ast.walk(node)


def contains(nodes: Iterable[ast.AST], kind: type | UnionType) -> bool:
    return any(isinstance(node, kind) for node in walk(nodes))


def identifiers(*nodes: ast.AST) -> list[str]:
    return [node.id for node in walk(nodes) if isinstance(node, ast.Name)]


def substituted(tree: _Tree, replacements: Mapping[ast.AST, ast.AST]) -> _Tree:
    """A copy of `tree` in which some nodes are replaced."""
    return copy.deepcopy(tree, {id(old): new for old, new in replacements.items()})


def blocks_of(node: ast.AST) -> Iterator[list[ast.stmt]]:
    for field in ("body", "orelse", "finalbody"):
        if isinstance(statements := getattr(node, field, None), list) and statements:
            yield statements


def operands(node: ast.AST) -> Iterator[ast.AST]:
    """The children of a node in which an expression may be replaced by an equal one."""
    for field, value in () if isinstance(node, ast.JoinedStr) or is_metadata(node) else ast.iter_fields(node):
        children = value if isinstance(value, list) else [value]
        yield from (child for child in children if isinstance(child, ast.AST) and field not in _OPAQUE_FIELDS)


def is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)


def is_metadata(node: ast.AST) -> bool:
    """A docstring, or an assignment such as `__version__` that build tools read without running it."""
    match node:
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return name.startswith("__") and name.endswith("__")
    return is_docstring(node)


def is_value(node: ast.expr) -> bool:
    """Whether the expression could stand in brackets on the right of an assignment."""
    if isinstance(node, ast.Tuple) and any(isinstance(element, ast.Slice) for element in node.elts):
        return False
    return not isinstance(node, ast.Starred | ast.Slice) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load)


def is_simple(node: ast.expr) -> bool:
    """Whether the expression can be evaluated twice, or a little earlier, with no effect."""
    match node:
        case ast.Attribute(value) | ast.UnaryOp(ast.USub(), value) | ast.Call(ast.Name("len"), [value], []):
            return is_simple(value)
    return isinstance(node, ast.Name | ast.Constant)


def leaves_block(statements: Sequence[ast.stmt]) -> bool:
    """Whether control never reaches the statement after these."""
    match statements:
        case [*_, ast.If(_, body, orelse)]:
            return leaves_block(body) and leaves_block(orelse)
    return bool(statements) and isinstance(statements[-1], ast.Return | ast.Raise | ast.Continue | ast.Break)


def called_name(node: ast.AST) -> str:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name)):
            return name
    return ""


def reads_frame(node: ast.AST) -> bool:
    """Whether the code can see the names of its own variables."""
    return any(called_name(child) in _FRAME_READERS for child in ast.walk(node))


def is_tied_to_scope(*nodes: ast.AST) -> bool:
    """Whether the code would mean something else inside another function or comprehension."""
    for node in walk(nodes):
        match node:
            case ast.Yield() | ast.YieldFrom() | ast.Await() | ast.NamedExpr() | ast.comprehension(is_async=1):
                return True
            case ast.AsyncFor() | ast.AsyncWith() | ast.Global() | ast.Nonlocal() | ast.Name("super" | "__class__"):
                return True
    return False


def is_printable(node: ast.AST) -> bool:
    """Whether the printed code survives being indented and pasted. Before Python 3.12 some f-strings do not."""
    try:
        texts = [ast.unparse(child) for child in ast.walk(node) if isinstance(child, ast.JoinedStr)]
        return all(pyparse.parse(text) and "\n" not in text for text in texts)
    except (SyntaxError, ValueError):
        return False
