"""Match Python code against a pattern, and build code from one.

A pattern is Python source in which the upper-case names below are placeholders. A placeholder that appears twice must
match the same code both times. In code to be built, `~A` is the opposite of the condition `A`.
"""

import ast
import copy
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from leakgym.core import pyparse
from leakgym.redteam.syntax import is_simple, is_value, leaves_block, negated

Bindings = dict[str, Any]
"""The node, or the list of nodes, that each placeholder stands for."""

_ONE_NODE: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys("ABC", is_value),
    **dict.fromkeys("STU", is_simple),
    **dict.fromkeys("KL", lambda node: isinstance(node, ast.Constant)),
    **dict.fromkeys("VW", lambda node: isinstance(node, ast.Name)),
    "N": lambda node: isinstance(node, ast.Constant) and type(node.value) is int,
    "X": lambda target: True,
}
# These stand last in a list, and match all the rest of it, which must not be empty.
_REST_OF_LIST: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(("BODY", "ELSE", "CLAUSES"), lambda nodes: True),
    "EXIT": leaves_block,
    "FEW": lambda statements: len(statements) <= 3,
    "ITEMS": lambda items: all(map(is_simple, items)),
}


@cache
def parsed(pattern: str) -> list[ast.stmt]:
    return pyparse.parse(pattern).body


def match(pattern: str, nodes: Sequence[ast.AST]) -> tuple[Bindings, int] | None:
    """If `nodes` start with the pattern, return its bindings and the number of nodes that it covers."""
    wanted, found = parsed(pattern), Bindings()
    first = wanted[0].value if isinstance(wanted[0], ast.Expr) else wanted[0]
    if type(first) is not type(nodes[0]):  # Nearly every try ends here, so it pays to check this first.
        return None
    count = len(nodes) if _placeholder(wanted[-1]) in _REST_OF_LIST else len(wanted)
    statements = [ast.Expr(node) if isinstance(node, ast.expr) else node for node in nodes[:count]]
    return (found, count) if _matches(wanted, statements, found) else None


def build(pattern: str, **bindings: Any) -> list[ast.stmt]:
    """Return the pattern's statements with the placeholders filled in. The nodes of `bindings` are not copied."""
    return list(_filled(parsed(pattern), bindings))


def _placeholder(node: object) -> str:
    match node:
        case ast.Name(name) | ast.Expr(ast.Name(name)) | ast.comprehension(ast.Name(name)):
            return name
    return ""


def _matches(pattern: Any, node: Any, found: Bindings) -> bool:
    if isinstance(pattern, ast.Name) and pattern.id in _ONE_NODE:
        if not (isinstance(node, ast.expr) and _ONE_NODE[pattern.id](node)):
            return False
        first = found.setdefault(pattern.id, node)
        return first is node or ast.unparse(first) == ast.unparse(node)
    if type(pattern) is not type(node):
        return False
    if isinstance(pattern, list):
        if pattern and (name := _placeholder(pattern[-1])) in _REST_OF_LIST:
            pattern, node, found[name] = pattern[:-1], node[: len(pattern) - 1], node[len(pattern) - 1 :]
            if not (found[name] and _REST_OF_LIST[name](found[name])):
                return False
        return len(pattern) == len(node) and all(_matches(*pair, found) for pair in zip(pattern, node, strict=True))
    if isinstance(node, ast.BoolOp) and len(node.values) > 2:  # so that `A and B` also matches a longer chain
        node = ast.BoolOp(node.op, [node.values[0], ast.BoolOp(node.op, node.values[1:])])
    if isinstance(pattern, ast.AST):
        return all(_matches(part, getattr(node, field, None), found) for field, part in ast.iter_fields(pattern))
    return bool(pattern == node)


def _filled(pattern: Any, bindings: Bindings) -> Any:
    match pattern:
        case list():
            parts = ((part, _placeholder(part)) for part in pattern)
            lists = (bindings[name] if name in _REST_OF_LIST else [_filled(part, bindings)] for part, name in parts)
            return [node for nodes in lists for node in nodes]
        case ast.Name(name) if name in _ONE_NODE:
            return bindings[name]
        case ast.UnaryOp(ast.Invert(), condition):
            return negated(_filled(condition, bindings))
        case ast.AST():
            node = copy.copy(pattern)
            vars(node).update({field: _filled(part, bindings) for field, part in ast.iter_fields(pattern)})
            return node
    return pattern
