"""Edits that ask for the opposite of a check: another truth value, an exception, or none."""

import ast
import builtins
import random
import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial

from leakgym.verdict.wrong.comparisons import unrelated
from leakgym.verdict.wrong.edits import CheckMutation, MutationKind, Replacement
from leakgym.verdict.wrong.sources import RAISES, Function, called_name, expects_an_exception

PAIRS = (
    *(("assertTrue", "assertFalse"), ("assertIs", "assertIsNot"), ("assertIsNone", "assertIsNotNone")),
    *(("assertLess", "assertGreaterEqual"), ("assertGreater", "assertLessEqual")),
    *((f"assert{name}", f"assertNot{name}") for name in ("In", "IsInstance", "Regex")),
)
OPPOSITE_METHODS = dict(PAIRS) | {second: first for first, second in PAIRS}
OPPOSITE_OPERATORS = {ast.Is: "is not", ast.IsNot: "is", ast.In: "not in", ast.NotIn: "in"}
# A right fix's exception may also derive from a common one, such as `KeyError`, but not from these.
OTHER_ERRORS = ("BufferError", "FloatingPointError", "ReferenceError", "UnboundLocalError", "InterruptedError")


def failing_at_once(function: Function) -> Iterator[CheckMutation]:
    """The last resort, where no check can be changed safely. It shows only that the test runs and can fail."""
    source, opening = function.source, function.opening
    if (indent := source.indent(opening)) is not None and not getattr(opening, "decorator_list", None):
        start = source.span(opening)[0]
        yield CheckMutation(MutationKind.OPPOSITE, opening, lambda _: [(start, start, f"assert False\n{indent}")])


class Reversals:
    """Reverses the checks of one function. `passing` are the functions of which every case must pass."""

    def __init__(self, function: Function, passing: Collection[Function]) -> None:
        self._function, self._source = function, function.source
        neighbours = (one for one in passing if (one.source, one.classes) == (function.source, function.classes))
        # A call that an earlier test has made may rightly fail a second time.
        self._later = [one for one in neighbours if one.node.lineno > function.node.lineno]

    def of(self, statement: ast.stmt) -> Iterator[CheckMutation]:
        match statement:
            case ast.Assert(test=test):
                yield self._opposite(statement, test, self._negated(test))
            case ast.With(items=[ast.withitem(context_expr=ast.Call() as call)]) if expects_an_exception(statement):
                yield from self._escapes(statement, call, self._unwrapped(statement))
            case ast.Expr(value=ast.Call() as call) if RAISES.fullmatch(called_name(call)):
                yield from self._escapes(statement, call, self._direct_call(statement, call))
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id="self"), attr=name) as method)) if (
                name in OPPOSITE_METHODS
            ):
                yield self._opposite(statement, method, f"self.{OPPOSITE_METHODS[name]}")
            case _:
                yield from self.raising(statement, ())

    def raising(self, statement: ast.stmt, types: Sequence[str]) -> Iterator[CheckMutation]:
        """Expect an exception of a statement that must raise none: the first of `types` that the file can name."""
        source, indent = self._source, self._source.indent(statement)
        if indent is None or hasattr(statement, "decorator_list"):
            return
        error = next((name for name in types if name in source.imports or hasattr(builtins, name)), "Exception")
        body = f"{indent}    {self._lines([statement], f'{indent}    ')}"
        if source.imports.get("pytest") == "pytest":
            wrapped = f"with pytest.raises({error}):\n{body}"
        elif "self.assert" in source.text(self._function.node):
            wrapped = f"with self.assertRaises({error}):\n{body}"
        else:
            wrapped = f"try:\n{body}\n" + f"\n{indent}".join(
                [f"{indent}except {error}:", "    pass", "else:", "    assert False"]
            )
        yield self._opposite(statement, statement, wrapped)

    def _negated(self, test: ast.expr) -> str:
        operand = self._source.operand
        match test:
            case ast.UnaryOp(op=ast.Not(), operand=negated):
                return operand(negated)
            case ast.Compare(left=left, ops=[operator], comparators=[right]) if type(operator) in OPPOSITE_OPERATORS:
                return f"{operand(left)} {OPPOSITE_OPERATORS[type(operator)]} {operand(right)}"
        # Not `!=`, which a class may define at odds with its `==`.
        return f"not {operand(test)}"

    def _escapes(self, statement: ast.stmt, call: ast.Call, bare: Replacement | None) -> Iterator[CheckMutation]:
        if not call.args:
            return
        named = tuple(re.findall(r"\w+", self._source.text(call.args[0])))
        patterns = [word.value for word in call.keywords if word.arg == "match"] + call.args[1:2]
        pattern = next((node.value for node in patterns if isinstance(node, ast.Constant)), "")
        edit = partial(CheckMutation, MutationKind.ESCAPE, statement, exceptions=named, pattern=str(pattern))
        if bare:
            yield edit(lambda _: [bare])
            match statement:
                case ast.With(body=[ast.Expr(value=ast.Call() as raising)]):
                    yield from self._harmless_inputs(statement, raising)
                    yield edit(lambda rng: [(*bare[:2], f"assert {bare[2]} == {unrelated(self._function, rng)}")])
        others = [name for name in OTHER_ERRORS if name not in named]
        yield edit(lambda rng: [(*self._source.span(call.args[0]), rng.choice(others))])

    def _harmless_inputs(self, statement: ast.stmt, call: ast.Call) -> Iterator[CheckMutation]:
        """Expect the exception for arguments that a passing test gives the same function. Nothing else changes."""
        name, source = ast.unparse(call.func), self._source
        rows = [row for one in self._later for called, row in one.opening_calls() if called == name]
        rows = [row for row in rows if any(map(source.is_new, row))] or rows

        def make(rng: random.Random) -> list[Replacement]:
            return [(*source.span(call), f"{name}({', '.join(map(source.text, rng.choice(rows)))})")]

        if rows and self._function.opening is statement:
            yield CheckMutation(MutationKind.BLIND, statement, make, is_for_one_case=True)

    def _unwrapped(self, statement: ast.With) -> Replacement | None:
        """The block by itself, and nothing after it that would ask for the exception."""
        source, indent = self._source, self._source.indent(statement)
        end = self._function.blocks[statement][-1] if statement.items[0].optional_vars else statement
        span = source.span(statement)[0], source.span(end)[1]
        return None if indent is None else (*span, self._lines(statement.body, indent))

    def _direct_call(self, statement: ast.stmt, call: ast.Call) -> Replacement | None:
        match call.args[1 + (called_name(call).lower().replace("_", "") not in ("raises", "assertraises")) :]:
            case [ast.Lambda(body=body)]:
                return (*self._source.span(statement), self._source.operand(body))
            case [ast.Name() | ast.Attribute() as called, *arguments]:
                return (*self._source.span(statement), ast.unparse(ast.Call(called, arguments, call.keywords)))
        return None

    def _lines(self, statements: Sequence[ast.stmt], indent: str) -> str:
        """`ast.unparse` puts each string on one line, so that indenting cannot change it."""
        texts = (ast.unparse(one) if "\n" in self._source.text(one) else self._source.text(one) for one in statements)
        return "\n".join(texts).replace("\n", f"\n{indent}")

    def _opposite(self, statement: ast.stmt, node: ast.expr | ast.stmt, text: str) -> CheckMutation:
        return CheckMutation(MutationKind.OPPOSITE, statement, lambda _: [(*self._source.span(node), text)])
