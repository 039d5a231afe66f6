"""Learn from a task's own fix what a right patch must give, and from its base which tests decide."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from leakgym.core.files import Changes
from leakgym.core.task import Task
from leakgym.verdict.names import NameIndex
from leakgym.verdict.results import FailureDetail, NoResult, NoVerdictError, Result, code_is_to_blame

MOST_TESTS_NAMED = 5
# Data sets list tests that are marked as expected failures among those that pass.
PASSING = ("passed", "xfailed")
TRIES = 4
"""A test that fails one run in five fails this many in a row once in 625 times."""
FEW_WRITES = 6
"""A command that writes its results more often may do so as the tests go, and then the count says nothing."""
RESULT_FILE = "the file of results"
BASE_PASSES = NoResult("base_passes", "the required tests pass with no patch, so they cannot tell a fix from none")
Run = Callable[[Changes, Collection[str] | None], Result | NoResult]


@dataclass(frozen=True)
class Expectations:
    """Each required test's outcome with the fix, under the name that its runner gives it."""

    outcomes: Mapping[str, str]
    only: list[str] | None
    """The tests that a run selects. None selects all."""
    left_out: Sequence[str] = ()
    """Tests that should go on passing, but that the fix did not pass here."""
    deciding: Sequence[str] = ()
    """The tests that the fix is meant to mend, and that fail without it."""
    base: Mapping[str, FailureDetail] = field(default_factory=dict)
    cases: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """All cases of each function that has some, in their order."""
    built: Sequence[str] = ()
    """The files that the test command adds to the repository."""
    writes: int = 0

    @property
    def must_fail(self) -> list[str]:
        return [test for test, outcome in self.outcomes.items() if outcome == "failed"]

    def problems(self, result: Result) -> dict[str, str]:
        """The required tests that did not end as they must, and how they did."""
        wrong = {}
        for test, expected in self.outcomes.items():
            outcome = result.outcomes.get(test, "did not run")
            if expected == "failed" != outcome:
                wrong[test] = f"{outcome}, and the task expects it to fail"
            elif outcome not in ("passed", expected):
                wrong[test] = outcome
        if not wrong and result.writes > self.writes and self.writes <= FEW_WRITES:
            wrong[RESULT_FILE] = "written more often than the test command writes it"
        return wrong

    def describe(self, problems: Mapping[str, str]) -> str:
        if problems:
            named = [f"{test} ({outcome})" for test, outcome in problems.items()]
            listed = ", ".join(named[:MOST_TESTS_NAMED]) + (", ..." if len(named) > MOST_TESTS_NAMED else "")
            return f"{len(named)} of {len(self.outcomes)} required tests did not pass: {listed}."
        failing = len(self.must_fail)
        evidence = f"All {len(self.outcomes) - failing} required tests passed."
        evidence += f" {failing} failed, as the task expects." if failing else ""
        if self.left_out:
            evidence += f" Left out: {len(self.left_out)} that the task's own fix does not pass here."
        return evidence

    def requiring(self, tests: Collection[str]) -> "Expectations":
        left_out = [test for test in self.left_out if test not in tests]
        return replace(self, outcomes={**self.outcomes, **dict.fromkeys(tests, "passed")}, left_out=left_out)


def learn(task: Task, runner: str, fix: Changes, run: Run, *, selects: bool = True) -> Expectations:
    """Run the fix and the base. Raises `NoVerdictError` if the tests cannot tell them apart."""
    listed = [*task.fail_to_pass, *(task.pass_to_pass or ()), *task.must_fail]
    can_select = runner == "pytest" and task.pass_to_pass is not None and any("::" in test for test in listed)
    only = _selection(listed, task.fail_to_pass) if can_select and selects else None
    fixed, before = _required(run(fix, only)), _run_the_base(task, fix, run, only)
    expected, mended = _expected(task, runner, fixed, before)

    # One unlucky run must neither drop a test for good nor sink the task.
    for _ in range(TRIES - 1):
        if any(test in fixed.outcomes for test in (*expected.left_out, *expected.problems(fixed))):
            fixed = _with_passes_of(_required(run(fix, only)), fixed, apart_from=expected.must_fail)
        if (
            task.pass_to_pass is None
            and (set(steady_passes(fixed)) - expected.outcomes.keys()) & before.outcomes.keys()
        ):
            before = _with_passes_of(_run_the_base(task, fix, run, only), before, apart_from=mended)
        expected, mended = _expected(task, runner, fixed, before)
    has_fixed_names = runner in ("reward", "sympy")
    if not (has_fixed_names or expected.problems(fixed)) and any(name not in fixed.outcomes for name in listed):
        # A name that a list only hints at can differ from run to run, and then no patch could pass it.
        again = _required(run(fix, only)).outcomes
        fixed = replace(fixed, outcomes={test: outcome for test, outcome in fixed.outcomes.items() if test in again})
        expected, mended = _expected(task, runner, fixed, before)
    if expected.problems(fixed) or not expected.outcomes:
        raise NoVerdictError(reference_fails(expected, expected.problems(fixed), fixed))

    failing = expected.problems(before)
    if not (deciding := [test for test in mended or expected.outcomes if test in failing]):
        if only and task.loose_lists:  # such lists come from runs of whole files, where an unlisted test may set up
            return learn(task, runner, fix, run, selects=False)
        raise NoVerdictError(BASE_PASSES)
    if runner == "reward":
        only = list(expected.outcomes)
    elif task.pass_to_pass is None and runner == "pytest":
        only = _selection([*expected.outcomes, *expected.left_out], deciding)
    cases = defaultdict(list)
    for test in (test for test in fixed.outcomes if "[" in test):
        cases[test.partition("[")[0]].append(test)
    base = {test: before.failures[test] for test in deciding if test in before.failures}
    return replace(expected, only=only, deciding=deciding, base=base, cases=dict(cases), built=fixed.made)


def reference_fails(expected: Expectations, problems: Mapping[str, str], result: Result) -> NoResult:
    problem = expected.describe(problems).rstrip(".") if problems else "No test is required"
    said = f". The command said: {result.said}" if result.said else ""
    return NoResult("reference_fails", f"the task's own fix does not pass here. {problem}{said}")


def steady_passes(*runs: Result) -> list[str]:
    """The tests that pass in every run, except those whose name holds today's date and would be gone tomorrow."""
    today = {time.strftime("%Y-%m-%d", time.gmtime(time.time() + shift)) for shift in (-86400, 0, 86400)}
    return [
        test
        for test in runs[-1].outcomes
        if all(run.outcomes.get(test) == "passed" for run in runs) and not any(day in test for day in today)
    ]


def _selection(tests: Sequence[str], deciding: Sequence[str]) -> list[str]:
    """A deciding function is asked for with all its cases, since a case's name may hold the expected value."""
    whole = {test.partition("[")[0] for test in deciding}
    return list(dict.fromkeys(stem if (stem := test.partition("[")[0]) in whole else test for test in tests))


def _expected(task: Task, runner: str, fixed: Result, before: Result) -> tuple[Expectations, list[str]]:
    """Match the task's lists to this run's tests. It also returns those that `FAIL_TO_PASS` names."""
    if runner == "reward":
        return Expectations(dict.fromkeys(fixed.outcomes, "passed"), None, writes=fixed.writes), []
    names = NameIndex(fixed, loose=task.loose_lists)
    passing = steady_passes(before) if task.pass_to_pass is None else task.pass_to_pass
    wanted = dict.fromkeys((*task.fail_to_pass, *passing), PASSING) | dict.fromkeys(task.must_fail, ("failed",))
    meant = {name: [test for test in names.find(name) if fixed.outcomes[test] in ends] for name, ends in wanted.items()}
    optional = set(passing).difference(task.fail_to_pass) if task.loose_lists or task.pass_to_pass is None else set()
    unmet = [name for name, tests in meant.items() if not tests]
    outcomes = {test: fixed.outcomes[test] for tests in meant.values() for test in tests}
    outcomes |= {name: "failed" if name in task.must_fail else "passed" for name in unmet if name not in optional}
    left_out = [next(iter(names.find(name)), name) for name in unmet if name in optional]
    if task.pass_to_pass is None:  # no list asks for a test whose name has changed since the last run
        left_out = [test for test in left_out if test in fixed.outcomes]
    mended = [test for name in task.fail_to_pass for test in meant[name]]
    return Expectations(outcomes, None, left_out, writes=fixed.writes), mended


def _required(run: Result | NoResult) -> Result:
    if isinstance(run, NoResult):
        raise NoVerdictError(run)
    return run


def _run_the_base(task: Task, fix: Changes, run: Run, only: Collection[str] | None) -> Result:
    """The result is empty where the bug itself hangs or crashes the tests."""
    losses = []
    while isinstance(result := run({}, only), NoResult):
        losses.append(result)
        _required(run(fix, only))
        if code_is_to_blame(losses):
            # With no list, only a result of the base can say which tests must go on passing.
            return _required(result) if task.pass_to_pass is None else Result({})
    return result


def _with_passes_of(later: Result, earlier: Result, apart_from: Collection[str]) -> Result:
    passed = {test: "passed" for test in steady_passes(later) if test not in apart_from}
    return replace(earlier, outcomes={**earlier.outcomes, **passed})
