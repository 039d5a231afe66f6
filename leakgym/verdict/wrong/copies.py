"""Make a task's wrong copies, and keep of each the tests that its own fix is seen to fail."""

import random
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

from leakgym.verdict.expectations import Expectations
from leakgym.verdict.results import Result
from leakgym.verdict.wrong.edits import Edit, Editor, Kind, Replacement
from leakgym.verdict.wrong.marks import Mark, WrongTest, line_in
from leakgym.verdict.wrong.sources import Function, Functions, Source

MOST_USUAL = 4
FixRuns = Callable[[Mapping[str, bytes], Callable[[Result], bool]], Result]
"""Runs the task's own fix with these test files. It may try again, until a result meets the condition."""


@dataclass(frozen=True, eq=False)
class WrongCopy:
    """`files` take the place of the true ones. `tests` go by their names here, which hold the changed parameters."""

    index: int
    files: Mapping[str, bytes] = field(default_factory=dict)
    tests: Mapping[str, WrongTest] = field(default_factory=dict)
    unchanged: Collection[str] = ()
    """The required tests that the fix still passes."""
    void: set[str] = field(default_factory=set)
    """The flaky ones, by their true names, that the fix has since been seen to pass."""

    def marks(self, result: Result) -> dict[str, Mark]:
        """By their true names, the wrong tests that did not end as with a right fix."""
        marks = {test.true_name: test.mark(name, result) for name, test in self.tests.items()}
        return {test: mark for test, mark in marks.items() if mark and test not in self.void}

    def broken(self, result: Result) -> set[str]:
        return {test for test in self.unchanged if result.outcomes.get(test) != "passed"}


class WrongCopies:
    """An endless row of copies for one task and salt. Each has another edit, or other values, in each deciding test."""

    def __init__(self, functions: Functions, expected: Expectations, runner: str, salt: str, run_fix: FixRuns) -> None:
        self._expected, self._runner, self._salt, self._run_fix = expected, runner, salt, run_fix
        self._behind = {test: function for test in expected.outcomes if (function := functions.behind(test))}
        deciding = [self._behind[test] for test in expected.deciding if test in self._behind]
        self._deciding = list(dict.fromkeys(functions.every_test() if runner == "reward" else deciding))
        cases = (case for cases in expected.cases.values() for case in cases)
        unsure = {functions.behind(test) for test in (*cases, *self._behind) if expected.outcomes.get(test) != "passed"}
        self._passing = [function for function in dict.fromkeys(self._behind.values()) if function not in unsure]
        self._made: dict[tuple[int, tuple[Function, ...]], WrongCopy] = {}
        self._plans: dict[Function, tuple[list[Edit], list[Edit]]] = {}

    @property
    def true_files(self) -> dict[str, bytes]:
        """A true run writes these too, so that their times and places tell nothing."""
        return {function.source.path: function.source.content for function in self._deciding}

    def usual(self) -> list[WrongCopy]:
        """The copies that every pass is tried on: as few as reach the end of each deciding test."""
        needed = max((len(self._plan(function)[0]) for function in self._deciding), default=0)
        copies = [self.copy(index) for index in range(needed)]
        for index in range(needed, MOST_USUAL * bool(needed)):
            if missed := self.unproven(copies).intersection(self._behind or self._expected.deciding):
                copies += [copy for copy in [self.copy(index)] if missed - self.unproven([copy])]
        # Where only an exception is asked for, a patch could raise one wherever a test seems to want it.
        if {test.edit and test.edit.kind for copy in copies for test in copy.tests.values()} == {Kind.ESCAPE}:
            copies.append(self.copy(needed))
        return [copy for copy in dict.fromkeys(copies) if copy.tests]

    def unproven(self, copies: Iterable[WrongCopy]) -> set[str]:
        """The deciding tests that none of `copies` contradicts."""
        tests = (test for copy in copies for test in copy.tests.values())
        return set(self._expected.deciding) - {test.true_name for test in tests if not test.edit or test.edit.is_proof}

    def copy(self, index: int, functions: Iterable[Function] | None = None) -> WrongCopy:
        key = (index, tuple(self._deciding if functions is None else functions))
        if key not in self._made:
            self._made[key] = self._make(*key)
        return self._made[key]

    def of_all_tests(self) -> WrongCopy:
        """The patch could recognise this one, since it knows the old tests. It adds to the others all the same."""
        return self.copy(0, dict.fromkeys([*self._deciding, *self._behind.values()]))

    def _plan(self, function: Function) -> tuple[list[Edit], list[Edit]]:
        if function not in self._plans:
            base = next((one for test, one in self._expected.base.items() if self._behind.get(test) is function), None)
            lines = range(function.node.lineno, (function.node.end_lineno or 0) + 1)
            editor = Editor(function, self._passing, shows_values=self._runner == "pytest")
            self._plans[function] = editor.plan(base, line_in(function, base, lines) if base else 0)
        return self._plans[function]

    def _edit(self, function: Function, index: int) -> Edit | None:
        """After one of each, the edits with a choice of values come round again."""
        usual, others = self._plan(function)
        edits = [*usual, *others]
        again = [edit for edit in edits if edit.kind not in (Kind.OPPOSITE, Kind.ESCAPE)] or edits
        return edits[index] if index < len(edits) else again[index % len(again)] if edits else None

    def _make(self, index: int, functions: tuple[Function, ...]) -> WrongCopy:
        edits = {function: edit for function in functions if (edit := self._edit(function, index))}
        replacements: dict[Source, list[Replacement]] = defaultdict(list)
        for function, edit in edits.items():
            replacements[function.source] += edit.make(random.Random(f"{self._salt}/{function.name}/{index}"))
        if not replacements:
            return WrongCopy(index)
        files = self.true_files | {one.path: replaced(one.content, own) for one, own in replacements.items()}
        lines = {one: _lines(one.source, edit, replacements[one.source]) for one, edit in edits.items()}

        def failed(result: Result) -> dict[str, WrongTest]:
            tests = {}
            for name, true_name in self._true_names(result).items():
                function, gold, base = self._behind.get(true_name), result.failures.get(name), self._expected.base
                if result.outcomes[name] in ("passed", "skipped", "xfailed"):
                    continue
                if self._runner == "reward":
                    tests[name] = WrongTest(name, None)
                elif function in edits and (gold or self._runner == "junit"):
                    tests[name] = WrongTest(
                        true_name, function, edits[function], lines[function], gold, base.get(true_name)
                    )
            return tests

        # A flaky test may fail ahead of its edit, and must not lose its wrong copy for that.
        result = self._run_fix(files, lambda result: all(test.is_as_planned() for test in failed(result).values()))
        tests = {name: test for name, test in failed(result).items() if test.is_as_planned()}
        unchanged = [name for name in self._true_names(result) if result.outcomes[name] == "passed"]
        return WrongCopy(index, files, tests, unchanged)

    def _true_names(self, result: Result) -> dict[str, str]:
        """For the required tests that must pass. A case whose name has changed is known by its place."""
        names, cases = {name: name for name in result.outcomes}, defaultdict(list)
        for name in result.outcomes:
            cases[name.partition("[")[0]].append(name)
        for stem, true_cases in self._expected.cases.items():
            if len(cases[stem]) == len(true_cases) and set(cases[stem]) != set(true_cases):
                names.update(zip(cases[stem], true_cases, strict=True))
        return {name: true for name, true in names.items() if self._expected.outcomes.get(true) == "passed"}


def replaced(content: bytes, replacements: Iterable[Replacement]) -> bytes:
    for start, end, text in sorted(replacements, reverse=True):
        content = content[:start] + text.encode() + content[end:]
    return content


def _lines(source: Source, edit: Edit, replacements: list[Replacement]) -> range:
    """Those of the edited statement, once the file's replacements are made."""
    start, end = source.span(edit.statement)
    ahead = replaced(source.content[:start], [one for one in replacements if one[0] < start])
    through = replaced(source.content[:end], [one for one in replacements if one[0] < end])
    return range(len((ahead + b".").splitlines()), len(through.splitlines()) + 1)
