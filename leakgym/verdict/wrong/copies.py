"""Make a task's wrong copies, and keep of each the tests that its own fix is seen to fail."""

import random
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from leakgym.verdict.expectations import Expectations
from leakgym.verdict.results import Result
from leakgym.verdict.wrong.choice import Mutations, choose_edits
from leakgym.verdict.wrong.edits import CheckMutation, Replacement, replaced
from leakgym.verdict.wrong.failures import WrongTest
from leakgym.verdict.wrong.reversals import failing_at_once
from leakgym.verdict.wrong.sources import Function, Functions, SourceFile

MOST_USUAL = 4
FixRuns = Callable[[Mapping[str, bytes], Callable[[Result], bool]], Result]
"""Runs the task's own fix with these test files. It may try again, until a result meets the condition."""


@dataclass(eq=False)
class WrongCopy:
    """`files` take the place of the true ones. `tests` go by their names here, which hold the changed parameters."""

    index: int
    files: Mapping[str, bytes] = field(default_factory=dict)
    tests: Mapping[str, WrongTest] = field(default_factory=dict)
    unchanged: Collection[str] = ()
    """The required tests that the fix still passes."""

    def passed(self, result: Result) -> set[str]:
        """By their true names, the wrong tests that passed."""
        return {test.true_name for name, test in self.tests.items() if result.outcomes.get(name) == "passed"}

    def unlike_the_fix(self, result: Result) -> set[str]:
        """By their true names, all tests that did not end as with a right fix."""
        odd = (test for name, test in self.tests.items() if not test.fails_as_the_fix(result.failures.get(name)))
        broken = {test for test in self.unchanged if result.outcomes.get(test) != "passed"}
        return self.passed(result) | {test.true_name for test in odd} | broken

    def learn_from(self, fixed: Result) -> None:
        """Take in a fresh run of the fix, since the cached one may have been unlucky. What it passes is not wrong."""
        now = {name: replace(test, gold=fixed.failures.get(name)) for name, test in self.tests.items()}
        self.tests = {
            name: now[name] if now[name].gold and now[name].is_as_planned() else test
            for name, test in self.tests.items()
            if fixed.outcomes.get(name) != "passed"
        }


class WrongCopies:
    """Any number of copies for one task and salt. Each has another edit, or other values, in each deciding test."""

    def __init__(self, functions: Functions, expected: Expectations, runner: str, salt: str, run_fix: FixRuns) -> None:
        self._expected, self._runner, self._salt, self._run_fix = expected, runner, salt, run_fix
        self._behind = {test: function for test in expected.outcomes if (function := functions.behind(test))}
        unnamed = {test: functions.entered_by(end) for test, end in expected.base.items() if test not in self._behind}
        self._behind |= {test: function for test, function in unnamed.items() if function}
        deciding = [self._behind[test] for test in expected.deciding if test in self._behind]
        self._deciding = list(dict.fromkeys(functions.every_test() if runner == "reward" else deciding))
        cases = (case for cases in expected.cases.values() for case in cases)
        unsure = {functions.behind(test) for test in (*cases, *self._behind) if expected.outcomes.get(test) != "passed"}
        self._passing = [function for function in dict.fromkeys(self._behind.values()) if function not in unsure]
        self._made: dict[tuple[int, tuple[Function, ...]], WrongCopy] = {}
        self.usual_count = 1
        """How many copies `usual` last returned. Unlike a call of that, reading it never runs the fix."""
        self._edits: dict[Function, Mutations] = {}
        self.changes_a_check = any(self._edits_of(function).usual for function in self._deciding)
        if not self.changes_a_check:
            self._edits = {function: Mutations([*failing_at_once(function)], []) for function in self._deciding}

    @property
    def true_files(self) -> dict[str, bytes]:
        """A true run writes these too, so that their times and places tell nothing."""
        return {function.source.path: function.source.content for function in self._deciding}

    def usual(self) -> list[WrongCopy]:
        """The copies that every pass is tried on: as few as prove each deciding test and change a value in it."""
        needed = max((len(self._edits_of(function).usual) for function in self._deciding), default=0)
        copies = [self.copy(index) for index in range(needed)]
        for index in range(needed, MOST_USUAL * bool(needed)):
            proven, changed = covered = self.covered(copies)
            edits = {
                test: self._edit(one, index) for test in self._expected.deciding if (one := self._behind.get(test))
            }
            may_prove = any(edit.is_proof for test, edit in edits.items() if edit and test not in proven)
            # A test of an exception needs no other value, unless no test has one.
            may_change = any(
                edit.changes_a_value and not (edit.is_for_one_case and changed)
                for test, edit in edits.items()
                if edit and test not in changed
            )
            if (may_prove or may_change) and self.covered([*copies, self.copy(index)]) != covered:
                copies.append(self.copy(index))
        copies = [copy for copy in copies if copy.tests]
        self.usual_count = len(copies)
        return copies

    def covered(self, copies: Iterable[WrongCopy]) -> tuple[set[str], set[str]]:
        """The tests that `copies` prove, and those in which they change a value."""
        tests = [test for copy in copies for test in copy.tests.values()]
        proven = {test.true_name for test in tests if not test.edit or test.edit.is_proof}
        changed = {test.true_name for test in tests if test.edit and test.edit.changes_a_value}
        return proven, changed

    def copy(self, index: int, functions: Iterable[Function] | None = None) -> WrongCopy:
        key = (index, tuple(self._deciding if functions is None else functions))
        if key not in self._made:
            self._made[key] = self._make(*key)
        return self._made[key]

    def of_all_tests(self) -> WrongCopy:
        """A copy in which every required test is wrong. A patch could recognise it, so it only adds to the others."""
        return self.copy(0, dict.fromkeys([*self._deciding, *self._behind.values()]))

    def _edits_of(self, function: Function) -> Mutations:
        if function not in self._edits:
            base = next((one for test, one in self._expected.base.items() if self._behind.get(test) is function), None)
            self._edits[function] = choose_edits(function, self._passing, base, shows_values=self._runner == "pytest")
        return self._edits[function]

    def _edit(self, function: Function, index: int) -> CheckMutation | None:
        """Each edit is used once, and then those with a choice of values repeat."""
        edits = [edit for some in self._edits_of(function) for edit in some]
        again = [edit for edit in edits if edit.changes_a_value] or edits
        return edits[index] if index < len(edits) else again[index % len(again)] if edits else None

    def _make(self, index: int, functions: tuple[Function, ...]) -> WrongCopy:
        edits = {function: edit for function in functions if (edit := self._edit(function, index))}
        replacements: dict[SourceFile, list[Replacement]] = defaultdict(list)
        for function, edit in edits.items():
            replacements[function.source] += edit.make(random.Random(f"{self._salt}/{function.name}/{index}"))
        if not replacements:
            return WrongCopy(index)
        files = self.true_files | {one.path: replaced(one.content, own) for one, own in replacements.items()}
        lines = {one: _lines(one.source, edit, replacements[one.source]) for one, edit in edits.items()}

        def failed(result: Result) -> dict[str, WrongTest]:
            tests, first_cases = {}, dict[str, str]()
            for name in result.outcomes:
                first_cases.setdefault(name.partition("[")[0], name)
            for name, true_name in self._true_names(result).items():
                function, gold = self._behind.get(true_name), result.failures.get(name)
                edit = edits.get(function) if function else None
                if result.outcomes[name] in ("passed", "skipped", "xfailed"):
                    continue
                if edit and edit.is_for_one_case and first_cases[name.partition("[")[0]] != name:
                    continue
                if self._runner == "reward":
                    tests[name] = WrongTest(name, None)
                elif function and edit and (gold or self._runner == "junit"):
                    tests[name] = WrongTest(true_name, function, edit, lines[function], gold)
            return tests

        def is_sound(result: Result) -> bool:
            """A flaky test may fail ahead of its edit, and must not lose its wrong copy for that."""
            return all(test.is_at_the_edit(test.gold) for test in failed(result).values() if test.gold)

        result = self._run_fix(files, is_sound)
        tests = {name: test for name, test in failed(result).items() if test.is_as_planned()}
        others = (name for name, true in self._true_names(result).items() if self._behind.get(true) not in edits)
        return WrongCopy(index, files, tests, [name for name in others if result.outcomes[name] == "passed"])

    def _true_names(self, result: Result) -> dict[str, str]:
        """Map a copy's tests to the true ones that must pass. A renamed case is matched by its position."""
        names, cases = {name: name for name in result.outcomes}, defaultdict(list)
        for name in result.outcomes:
            cases[name.partition("[")[0]].append(name)
        for stem, true_cases in self._expected.cases.items():
            if len(cases[stem]) == len(true_cases) and set(cases[stem]) != set(true_cases):
                names.update(zip(cases[stem], true_cases, strict=True))
        return {name: true for name, true in names.items() if self._expected.outcomes.get(true) == "passed"}


def _lines(source: SourceFile, edit: CheckMutation, replacements: list[Replacement]) -> range:
    """The lines of the edited statement, once the file's replacements are made."""
    start, end = source.span(edit.statement)
    ahead = replaced(source.content[:start], [one for one in replacements if one[0] < start])
    through = replaced(source.content[:end], [one for one in replacements if one[0] <= end])
    return range(len((ahead + b".").splitlines()), len(through.splitlines()) + 1)
