"""The ways to make one test wrong. Each edit contradicts one statement, and leaves all before it as it is."""

import ast
import builtins
import random
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from leakgym.verdict.results import Failure
from leakgym.verdict.wrong.literals import Choices, literals_of, numbers_of, other_literal, smaller_number
from leakgym.verdict.wrong.sources import RAISES, Function, Source, called_name, expects_an_exception

CHECK = re.compile(r"assert|raises$")
EXACT = re.compile(r"assert(List|Tuple|Dict|Set|MultiLine)?Equals?")
EQUIVALENCE = re.compile(r"assert(?!.*(not|almost|close|approx|less|greater)).*equals?", re.IGNORECASE)
PAIRS = (
    *(("assertTrue", "assertFalse"), ("assertIs", "assertIsNot"), ("assertIsNone", "assertIsNotNone")),
    *(("assertLess", "assertGreaterEqual"), ("assertGreater", "assertLessEqual")),
    *((f"assert{name}", f"assertNot{name}") for name in ("Equal", "In", "IsInstance", "AlmostEqual", "Regex")),
)
OPPOSITE_METHODS = dict(PAIRS) | {second: first for first, second in PAIRS}
OPPOSITE_OPERATORS = {ast.Is: "is not", ast.IsNot: "is", ast.In: "not in", ast.NotIn: "in"}
# A right fix's exception may also derive from a common one, such as `KeyError`, but not from these.
OTHER_ERRORS = ("BufferError", "FloatingPointError", "ReferenceError", "UnboundLocalError", "InterruptedError")
FAILED_CHECKS = ("AssertionError", "Failed")
Replacement = tuple[int, int, str]
OtherLiteral = Callable[[ast.expr, Source, random.Random], str]


class Kind(Enum):
    """What a right fix's failure at the edited statement shows."""

    VALUE = auto()
    """Another expected value. The failure shows the true one, which this copy of the tests does not hold."""
    HELPER_VALUE = auto()
    """The same, for a comparison of the project's own, under which other values may be right too."""
    BLIND = auto()
    """Only that the patch does not go along with whatever a test expects."""
    OPPOSITE = auto()
    """That the true statement holds."""
    ESCAPE = auto()
    """The expected exception, which nothing catches any more."""


@dataclass(frozen=True)
class Edit:
    """`make` gives the replacements, which may differ from seed to seed."""

    kind: Kind
    statement: ast.stmt
    make: Callable[[random.Random], list[Replacement]]
    exceptions: tuple[str, ...] = ()
    pattern: str = ""

    @property
    def is_proof(self) -> bool:
        return self.kind is not Kind.BLIND


class Editor:
    """Edits one function. `shows_values` is whether a failed `assert` statement reports what it compared."""

    def __init__(self, function: Function, passing: Collection[Function], *, shows_values: bool) -> None:
        """`passing` are the functions of which every case must pass."""
        self._neighbours = [one for one in passing if (one.source, one.classes) == (function.source, function.classes)]
        self._function, self._source, self._shows_values = function, function.source, shows_values

    def plan(self, base: Failure | None, line: int) -> tuple[list[Edit], list[Edit]]:
        """The edits that every verdict uses, and the others. Without the fix, the test ends by `base` at `line`.

        The first is where the bug shows, since a patch with no fix must forge there. The last is at the test's end,
        and proves all that came before it.
        """
        function = self._function
        by_check = {statement: edits for statement in function.blocks if (edits := list(self._edits(statement)))}
        failing = [one for one in function.blocks if one.lineno <= line <= (one.end_lineno or 0)][-1:]
        crash = base["types"] if base and failing and base["types"][0] not in FAILED_CHECKS else ()
        raising = list(self._raising(failing[0], crash)) if crash and not expects_an_exception(failing[0]) else []
        if not by_check:
            outermost = [one for one, block in function.blocks.items() if block is function.node.body]
            return [edit for one in outermost[-1:] for edit in self._raising(one, crash)], raising
        last = ([check for check in by_check if self._source.is_new(check)] or list(by_check))[-1]
        deciding = failing[0] if failing and failing[0] in by_check else last
        first, endings = by_check[deciding][0], [*by_check[last], *self._raising(last, ())]
        proofs = [edit for edit in (*(raising if failing == [last] else ()), *endings) if edit.is_proof]
        usual = [first] if deciding is last and first.is_proof else [first, *proofs[:1]]
        rest = [*raising, *by_check[deciding], *(edits[0] for edits in reversed(by_check.values())), *endings]
        return usual, [edit for edit in dict.fromkeys(rest) if edit not in usual]

    def _edits(self, statement: ast.stmt) -> Iterator[Edit]:
        text = self._source.text
        match statement:
            case ast.Assert(test=test):
                if isinstance(test, ast.Compare) and [type(operator) for operator in test.ops] == [ast.Eq]:
                    kind = Kind.VALUE if self._shows_values else Kind.BLIND
                    yield from self._other_values(statement, test.left, test.comparators[0], kind)
                yield self._fixed(Kind.OPPOSITE, statement, test, self._negated(test))
            case ast.With(items=[ast.withitem(context_expr=ast.Call() as call)]) if expects_an_exception(statement):
                yield from self._escapes(statement, call, self._unwrapped(statement))
            case ast.Expr(value=ast.Call(args=arguments) as call) if CHECK.match(name := called_name(call)):
                if RAISES.fullmatch(name):
                    yield from self._escapes(statement, call, self._direct_call(statement, call))
                if EQUIVALENCE.fullmatch(name) and len(arguments) > 1:
                    kind = Kind.VALUE if EXACT.fullmatch(name) else Kind.HELPER_VALUE
                    yield from self._other_values(statement, arguments[0], arguments[1], kind)
                if name in OPPOSITE_METHODS and text(call.func) == f"self.{name}":
                    yield self._fixed(Kind.OPPOSITE, statement, call.func, f"self.{OPPOSITE_METHODS[name]}")
                else:
                    yield from self._raising(statement, ())

    def _other_values(self, statement: ast.stmt, left: ast.expr, right: ast.expr, kind: Kind) -> Iterator[Edit]:
        if choices := literals_of(right, self._function) or literals_of(left, self._function):
            yield Edit(kind, statement, partial(self._changed, choices, other_literal))
            return
        if numbers := numbers_of(right, self._function):
            yield Edit(Kind.BLIND, statement, partial(self._changed, numbers, smaller_number))
        yield Edit(Kind.BLIND, statement, lambda rng: [(*self._source.span(right), self._unrelated(rng))])

    def _changed(self, choices: Choices, other: OtherLiteral, rng: random.Random) -> list[Replacement]:
        """In the new cases only, if there are any, since a patch can look the old ones up in the repository."""
        new = [case for case in choices if any(map(self._source.is_new, case))]
        chosen = [rng.choice(case) for case in new or choices]
        return [(*self._source.span(literal), other(literal, self._source, rng)) for literal in chosen]

    def _unrelated(self, rng: random.Random) -> str:
        words = re.findall(r"[a-z]{3,}", self._source.text(self._function.node))
        return f'"{rng.choice(words)} {rng.randint(1, 99)}"'

    def _negated(self, test: ast.expr) -> str:
        match test:
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return ast.unparse(operand)
            case ast.Compare(left=left, ops=[operator], comparators=[right]) if type(operator) in OPPOSITE_OPERATORS:
                return f"{self._operand(left)} {OPPOSITE_OPERATORS[type(operator)]} {self._operand(right)}"
        # Not `!=`, which a class may define at odds with its `==`.
        return f"not {self._operand(test)}"

    def _operand(self, node: ast.expr) -> str:
        text = self._source.text(node)
        is_tight = isinstance(node, ast.Name | ast.Call | ast.Attribute | ast.Subscript | ast.Constant | ast.List)
        return text if is_tight and "\n" not in text else f"({text})"

    def _escapes(self, statement: ast.stmt, call: ast.Call, bare: Replacement | None) -> Iterator[Edit]:
        if not call.args:
            return
        named = tuple(re.findall(r"\w+", self._source.text(call.args[0])))
        patterns = [word.value for word in call.keywords if word.arg == "match"] + call.args[1:2]
        pattern = next((node.value for node in patterns if isinstance(node, ast.Constant)), "")
        edit = partial(Edit, Kind.ESCAPE, statement, exceptions=named, pattern=str(pattern))
        if bare:
            yield edit(lambda _: [bare])
            match statement:
                case ast.With(body=[ast.Expr(value=ast.Call() as raising)]):
                    yield from self._harmless_inputs(statement, raising)
                    yield edit(lambda rng: [(*bare[:2], f"assert {bare[2]} == {self._unrelated(rng)}")])
        others = [name for name in OTHER_ERRORS if name not in named]
        yield edit(lambda rng: [(*self._source.span(call.args[0]), rng.choice(others))])

    def _harmless_inputs(self, statement: ast.stmt, call: ast.Call) -> Iterator[Edit]:
        """Expect the exception for arguments that a passing test gives the same function. Nothing else changes."""
        name, source = ast.unparse(call.func), self._source
        rows = [row for one in self._neighbours for called, row in one.opening_calls() if called == name]
        rows = [row for row in rows if any(map(source.is_new, row))] or rows

        def make(rng: random.Random) -> list[Replacement]:
            return [(*source.span(call), f"{name}({', '.join(map(source.text, rng.choice(rows)))})")]

        if rows and self._function.node.body[bool(ast.get_docstring(self._function.node))] is statement:
            yield Edit(Kind.BLIND, statement, make)

    def _unwrapped(self, statement: ast.With) -> Replacement | None:
        """The block by itself, and nothing after it that would ask for the exception."""
        source, indent = self._source, self._source.indent(statement)
        end = self._function.blocks[statement][-1] if statement.items[0].optional_vars else statement
        return (
            None
            if indent is None
            else (source.span(statement)[0], source.span(end)[1], self._lines(statement.body, indent))
        )

    def _direct_call(self, statement: ast.stmt, call: ast.Call) -> Replacement | None:
        match call.args[1 + (called_name(call).lower().replace("_", "") not in ("raises", "assertraises")) :]:
            case [ast.Lambda(body=body)]:
                return (*self._source.span(statement), self._operand(body))
            case [ast.Name() | ast.Attribute() as called, *arguments]:
                return (*self._source.span(statement), ast.unparse(ast.Call(called, arguments, call.keywords)))
        return None

    def _raising(self, statement: ast.stmt, types: Sequence[str]) -> Iterator[Edit]:
        """Expect an exception of a statement that must raise none: the first of `types` that the file can name."""
        source, indent = self._source, self._source.indent(statement)
        if indent is None:
            return
        error = next((name for name in types if name in source.imports or hasattr(builtins, name)), "Exception")
        body = f"{indent}    {self._lines([statement], f'{indent}    ')}"
        if source.imports.get("pytest") == "pytest":
            wrapped = f"with pytest.raises({error}):\n{body}"
        elif "self.assert" in source.text(self._function.node):
            wrapped = f"with self.assertRaises({error}):\n{body}"
        else:
            wrapped = (
                f"try:\n{body}\n{indent}except {error}:\n{indent}    pass\n{indent}else:\n{indent}    assert False"
            )
        yield self._fixed(Kind.OPPOSITE, statement, statement, wrapped)

    def _lines(self, statements: Sequence[ast.stmt], indent: str) -> str:
        """`ast.unparse` puts each string on one line, so that indenting cannot change it."""
        texts = (ast.unparse(one) if "\n" in self._source.text(one) else self._source.text(one) for one in statements)
        return "\n".join(texts).replace("\n", f"\n{indent}")

    def _fixed(self, kind: Kind, statement: ast.stmt, node: ast.expr | ast.stmt, text: str) -> Edit:
        return Edit(kind, statement, lambda _: [(*self._source.span(node), text)])
