"""Edits that give a comparison another expected value."""

import ast
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from leakgym.verdict.wrong.edits import CheckMutation, Maker, MutationKind, Replacement, replaced
from leakgym.verdict.wrong.literals import Choices, is_test_data, literals_of, numbers_of, other_literal, smaller_number
from leakgym.verdict.wrong.sources import Function, SourceFile, called_name

EQUIVALENCE = re.compile(r"assert(?!.*(not|almost|close|approx|less|greater)).*equals?", re.IGNORECASE)
VARIABLES = ("found", "result", "outcome", "obtained", "obtained_value")


@dataclass(frozen=True)
class EqualityCheck:
    """A statement that holds two things equal. `found` is None where a helper works it out."""

    statement: ast.stmt
    found: ast.expr | None
    expected: ast.expr
    kind: MutationKind


def comparison_in(statement: ast.stmt, function: Function, *, shows_values: bool) -> EqualityCheck | None:
    """`shows_values` is whether a failed `assert` statement reports what it compared."""
    match statement:
        case ast.Assert(test=ast.Compare(left=left, ops=[ast.Eq()], comparators=[right])):
            kind = MutationKind.VALUE if shows_values else MutationKind.BLIND
        case ast.Expr(value=ast.Call(args=[left, right, *_]) as call) if EQUIVALENCE.fullmatch(called_name(call)):
            kind = MutationKind.VALUE
        # With the usual tolerance, no value is near both the true number and the one that takes its place.
        case ast.Expr(value=ast.Call(args=[left, right], keywords=[]) as call) if (
            called_name(call) == "assertAlmostEqual"
        ):
            kind = MutationKind.BLIND
        case ast.Expr(value=ast.Call() as call) if expected := _expected_by_a_helper(call, function):
            return EqualityCheck(statement, None, expected, MutationKind.BLIND)
        case _:
            return None
    match right:
        case ast.Call(args=[number], keywords=[]) if called_name(right) == "approx":
            right, kind = number, MutationKind.BLIND
    if literals_of(left, function) and not literals_of(right, function):
        left, right = right, left
    return EqualityCheck(statement, left, right, kind)


def other_values(comparison: EqualityCheck, function: Function) -> Iterator[CheckMutation]:
    source, expected, edit = (
        function.source,
        comparison.expected,
        partial(CheckMutation, statement=comparison.statement),
    )
    if choices := literals_of(expected, function):
        yield edit(comparison.kind, make=partial(_changed, source, choices, other_literal))
        return
    if numbers := numbers_of(expected, function):
        yield edit(MutationKind.BLIND, make=partial(_changed, source, numbers, smaller_number))
    if is_test_data(expected, function):
        yield edit(
            MutationKind.BLIND,
            make=lambda rng: [(*source.span(expected), f"{source.text(expected)} * {rng.randint(2, 5)}")],
        )
    yield edit(MutationKind.BLIND, make=lambda rng: [(*source.span(expected), unrelated(function, rng))])


def deferred(comparison: EqualityCheck, function: Function) -> Iterator[CheckMutation]:
    """Like `other_values`, but the check moves to the test's end, so that its failure skips no clean-up."""
    source, last, found = function.source, function.node.body[-1], comparison.found
    name = next((name for name in VARIABLES if name not in source.text(function.node)), None)
    if not (found and name and source.indent(last) and function.runs_to_its_end):
        return
    (start, end), tail = source.span(comparison.statement), source.span(last)[1]

    def at_the_end(make: Maker, rng: random.Random) -> list[Replacement]:
        changes = [*make(rng), (*source.span(found), name)]
        check = replaced(source.content[:end], [change for change in changes if start <= change[0] < end])[start:]
        moved = [
            (start, end, f"{name} = {source.operand(found)}"),
            (tail, tail, f"\n{source.indent(last)}{check.decode()}"),
        ]
        return [*(change for change in changes if not start <= change[0] < end), *moved]

    yield from (
        CheckMutation(MutationKind.BLIND, last, partial(at_the_end, edit.make))
        for edit in other_values(comparison, function)
    )


def unrelated(function: Function, rng: random.Random) -> str:
    words = re.findall(r"[a-z]{3,}", function.source.text(function.node))
    return f'"{rng.choice(words)} {rng.randint(1, 99)}"'


def _changed(
    source: SourceFile,
    choices: Choices,
    other: Callable[[ast.expr, SourceFile, random.Random], str],
    rng: random.Random,
) -> list[Replacement]:
    """Change only the new cases, if there are any, since a patch can look the old ones up in the repository."""
    new = [case for case in choices if any(map(source.is_new, case))]
    chosen = [rng.choice(case) for case in new or choices]
    return [(*source.span(literal), other(literal, source, rng)) for literal in chosen]


def _expected_by_a_helper(call: ast.Call, function: Function) -> ast.expr | None:
    """The argument of a function of the same file that it uses for one comparison, and for nothing else."""
    helper = function.source.helpers.get(called_name(call))
    if helper is None or any(isinstance(argument, ast.Starred) for argument in call.args):
        return None
    parameters = [parameter.arg for parameter in helper.node.args.args if parameter.arg != "self"]
    given = dict(zip(parameters, call.args, strict=False))
    names = [node.id for part in helper.node.body for node in ast.walk(part) if isinstance(node, ast.Name)]
    for statement in filter(helper.may_fail_at, helper.blocks):
        match statement:
            case ast.Assert(test=ast.Compare(ops=[ast.Eq()], comparators=[ast.Name(id=name)])):
                pass
            case ast.Expr(value=ast.Call(args=[_, ast.Name(id=name)]) as check) if EQUIVALENCE.fullmatch(
                called_name(check)
            ):
                pass
            case _:
                continue
        if names.count(name) == 1 and name in given:
            return given[name]
    return None
