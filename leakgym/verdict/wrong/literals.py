"""Replace a literal expected value by a wrong one that looks natural."""

import ast
import math
import random
import re
from contextlib import suppress

from leakgym.core import pyparse
from leakgym.verdict.wrong.sources import Function, SourceFile, called_name, is_literal

# No patch changes what these return, so a call of one with literals counts as a literal.
PURE_MODULES = frozenset({"collections", "datetime", "decimal", "fractions", "textwrap"})
PURE_BUILTINS = frozenset({"bytes", "dict", "float", "frozenset", "int", "list", "set", "sorted", "str", "tuple"})
WORD = re.compile(r"(?<![\\\w])\w+|(?<=\\[nrt])\w+")
EMPTY = {ast.List: "[{}]", ast.Tuple: "({},)", ast.Dict: "{{{}: 0}}"}
TEXT_TRIES = 20
Choices = list[list[ast.expr]]
"""For each case of a test, the literals of which one is to change."""


def literals_of(expected: ast.expr, function: Function) -> Choices | None:
    """None unless the value is made of literals alone, which nothing else in the test uses.

    Changing a literal that the project's code receives would test behaviour that the true tests leave open.
    """
    match expected:
        case ast.Constant() | ast.List(elts=[]) | ast.Tuple(elts=[]) | ast.Dict(keys=[]):
            return [[expected]]
        case ast.Name():
            return _behind(expected, function)
        case ast.Call(func=called, args=arguments, keywords=keywords) if _is_pure(called, function.source):
            parts = [*arguments, *(keyword.value for keyword in keywords)]
        case ast.List() | ast.Tuple() | ast.Set() | ast.Dict() | ast.UnaryOp() | ast.BinOp():
            parts = [child for child in ast.iter_child_nodes(expected) if isinstance(child, ast.expr)]
        case _:
            return None
    found = [choices for part in parts if (choices := literals_of(part, function))]
    return _joined(found) if parts and len(found) == len(parts) else None


def numbers_of(expected: ast.expr, function: Function) -> Choices:
    """The numbers of at least 2 in a formula such as `x**2 + 3`, or in a constructor's first argument."""
    match expected:
        case ast.Constant() | ast.Name():
            cases = ([one for one in case if _can_shrink(one)] for case in literals_of(expected, function) or ())
            return [case for case in cases if case]
        case ast.Call() if called_name(expected)[:1].isupper():
            parts = expected.args[:1]  # a right fix's equality may leave out a later one, such as a line number
        case ast.ListComp(generators=[ast.comprehension(iter=values, ifs=[])]):
            parts = [values]
        case ast.BinOp() | ast.UnaryOp() | ast.List() | ast.Tuple():
            parts = [child for child in ast.iter_child_nodes(expected) if isinstance(child, ast.expr)]
        case _:
            return []
    return _joined([choices for part in parts if (choices := numbers_of(part, function))])


def is_test_data(expected: ast.expr, function: Function) -> bool:
    """Whether it is a variable whose values the tests' file gives, and not the code under test."""
    name, nodes = getattr(expected, "id", None), [node for part in function.node.body for node in ast.walk(part)]
    assigned = [(target, node.value) for node in nodes if isinstance(node, ast.Assign) for target in node.targets]
    settings = [*assigned, *((node.target, node.iter) for node in nodes if isinstance(node, ast.For))]
    own = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    values = [value for target, value in settings if name in (getattr(node, "id", "") for node in ast.walk(target))]
    if name in own:
        others = {*own, *function.source.imports, *(argument.arg for argument in function.node.args.args)}
        return bool(values) and all(is_literal(one) or getattr(one, "id", name) not in others for one in values)
    tables = (call.args[0] for call in function.node.decorator_list if isinstance(call, ast.Call) and call.args)
    return any(name in re.findall(r"\w+", function.source.text(names)) for names in tables)


def smaller_number(number: ast.expr, _: SourceFile, rng: random.Random) -> str:
    """A number well inside the range of the true tests, so that a right fix has no cause to clamp or round it."""
    assert isinstance(number, ast.Constant) and isinstance(number.value, int | float)
    return repr(type(number.value)(max(number.value * rng.randint(25, 75) // 100, 1)))


def other_literal(literal: ast.expr, source: SourceFile, rng: random.Random) -> str:
    """Source text for a literal that no sound comparison takes for this one."""
    step = rng.choice([1, 2, 3, rng.randint(4, 30), rng.randint(4, 30)])
    match literal:
        case ast.Constant(value=bool(value)):
            return repr(not value)
        case ast.Constant(value=int(value)):
            return repr(rng.choice([value + step, value - step if value > step else value + step]))
        case ast.Constant(value=float(value)):
            return repr(float(f"{value + max(value, 1) * step / 4:.6g}"))
        case ast.Constant(value=str(value) | bytes(value)):
            return _other_text(source.text(literal), value, rng)
    return EMPTY.get(type(literal), "{}").format(step)


def _other_text(written: str, value: str | bytes, rng: random.Random) -> str:
    """Leave a word out, or put another of its words or another number in its place: a misspelling would stand out."""
    words = list(WORD.finditer(written))
    for _ in range(TEXT_TRIES * bool(words)):
        word = rng.choice(words)
        others = [str(rng.randint(0, 30))] if word[0].isdigit() else ["", rng.choice(words)[0], f"{word[0]} {word[0]}"]
        changed = written[: word.start()] + rng.choice(others) + written[word.end() :]
        with suppress(SyntaxError, ValueError):
            now = pyparse.literal(f"({changed})")
            if type(now) is type(value) and now.lower() != value.lower():
                return changed
    digit = str(rng.randint(0, 30))
    return repr(value + digit if isinstance(value, str) else value + digit.encode())


def _joined(parts: list[Choices]) -> Choices:
    by_case = [choices for choices in parts if len(choices) > 1]
    return by_case[0] if by_case else [[literal for choices in parts for literal in choices[0]]] if parts else []


def _can_shrink(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float) and 2 <= node.value < math.inf


def _is_pure(called: ast.expr, source: SourceFile) -> bool:
    match called:
        case ast.Attribute(value=owner):
            return _is_pure(owner, source)
        case ast.Name(id=name):
            return source.imports[name] in PURE_MODULES if name in source.imports else name in PURE_BUILTINS
    return False


def _behind(name: ast.Name, function: Function) -> Choices | None:
    """The literals of a variable that is set once for this use alone, or of a parameter."""
    uses = [node for part in function.node.body for node in ast.walk(part) if getattr(node, "id", None) == name.id]
    uses.sort(key=function.source.span)  # type: ignore[arg-type]
    if uses == [name]:
        rows = [literals_of(value, function) for value in function.parameters.get(name.id, ())]
        return [row[0] for row in rows if row] if rows and all(rows) else None
    later = uses[uses.index(name) + 1 :][:1] if name in uses else []
    if name not in uses[1:] or any(isinstance(use.ctx, ast.Load) for use in later):  # type: ignore[attr-defined]
        return None
    for statement in function.blocks:
        if isinstance(statement, ast.Assign) and statement.targets == [uses[uses.index(name) - 1]]:
            return literals_of(statement.value, function)
    return None
