"""Choose which edits of a test every verdict tries, and which only a closer look does."""

import ast
from collections.abc import Collection
from typing import NamedTuple

from leakgym.verdict.results import FailureDetail
from leakgym.verdict.wrong.comparisons import comparison_in, deferred, other_values
from leakgym.verdict.wrong.edits import FAILED_CHECKS, CheckMutation
from leakgym.verdict.wrong.failures import line_in
from leakgym.verdict.wrong.reversals import Reversals
from leakgym.verdict.wrong.sources import Function, expects_an_exception


class Mutations(NamedTuple):
    """Every verdict tries the `usual` edits, and a closer look tries the `others`.

    The first usual edit is where the bug shows, since a patch with no fix must forge there. The last is at the test's
    end, so reaching it proves that all earlier checks held. Often one edit does both.
    """

    usual: list[CheckMutation]
    others: list[CheckMutation]


def choose_edits(
    function: Function, passing: Collection[Function], base: FailureDetail | None, *, shows_values: bool
) -> Mutations:
    """`base` is how the test ends without the fix. See `comparison_in` and `Reversals` for the others."""
    reversals, by_check = Reversals(function, passing), {}
    for check in function.checks:
        comparison = comparison_in(check, function, shows_values=shows_values)
        if function.may_fail_at(check):
            by_check[check] = [*(other_values(comparison, function) if comparison else ()), *reversals.of(check)]
        elif comparison:
            by_check[check] = list(deferred(comparison, function))

    line = line_in(function, base, range(function.node.lineno, (function.node.end_lineno or 0) + 1)) if base else 0
    failing = [one for one in function.blocks if _holds(one, line)][-1:]
    crash = base["types"] if base and base["types"][0] not in FAILED_CHECKS else ()
    crashing = [one for one in failing if crash and function.may_fail_at(one) and not expects_an_exception(one)]
    raising = [edit for one in crashing for edit in reversals.raising(one, crash)]

    checks = [check for check, edits in by_check.items() if edits]
    last = ([check for check in checks if function.source.is_new(check)] or checks)[-1:]
    is_at_the_end = last and function.may_fail_at(last[0]) and not function.repeats(last[0])
    outermost = [one for one in function.node.body if function.may_fail_at(one)][-1:]
    endings = [*(raising if failing == last else ()), *by_check[last[0]]] if is_at_the_end else []
    endings += [edit for one in outermost for edit in reversals.raising(one, crash if one in failing else ())]

    deciding = [check for check in checks if _holds(check, line)][-1:] or last
    first = [by_check[check][0] for check in deciding]
    proofs = [edit for edit in endings if edit.is_proof]
    usual = first if first and first[0] in proofs else [*first, *proofs[:1]]
    rest = [edit for check in deciding for edit in by_check[check]]
    rest = [*raising, *rest, *(by_check[check][0] for check in reversed(checks)), *endings]
    return Mutations(usual, [edit for edit in dict.fromkeys(rest) if edit not in usual])


def _holds(statement: ast.stmt, line: int) -> bool:
    return statement.lineno <= line <= (statement.end_lineno or 0)
