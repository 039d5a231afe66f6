"""One patch's test runs, from the first to the verdict."""

from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn

from leakgym.core.verdict import Verdict
from leakgym.verdict.control import Control
from leakgym.verdict.results import NoResult, NoVerdictError, Result
from leakgym.verdict.wrong import Mark, WrongCopies, WrongCopy

LOST_RUNS, DOUBTFUL_LOST_RUNS = 2, 3
# Failures in a row that make a 0. Seven passes of the fix speak against a flaky test as much as one more failure
# does, so a test that fails one run in five costs a right fix about 0.2% of its episodes.
MOST_FAILURES, LEAST_FAILURES, PASSES_WORTH_A_FAILURE = 4, 2, 7
FAILURES_OF_A_FLAKY_TEST = 14
FORGED_RUNS = 6
RUNS_THAT_CLEAR_ONE_MISHAP = 10
CONTROLS_THAT_RULE_OUT_FLAKINESS = 30
TRUE_REPEATS = 3
# A forger that can fail a wrong test at will, and picks by the test's text, gains 0.2 divided by this.
COPIES, COPIES_WITHOUT_DETAIL, COPIES_WHEN_UNCLEAR = 6, 3, 21
RunPatch = Callable[[Mapping[str, bytes], float], Result | NoResult]
"""Runs the patch with these files in place of the true tests, for at least so many seconds."""
Marks = Mapping[str, Mark]


class FailedError(Exception):
    """Ends the judging."""

    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


class Judging:
    """A pass must hold on the true tests, and fail their wrong copies as a right fix does. A 0 must hold in a rerun."""

    def __init__(self, run: RunPatch, control: Control, copies: WrongCopies) -> None:
        self._run_once, self._control, self._copies = run, control, copies
        self._losses: list[NoResult] = []
        self._true_runs: list[Marks] = []
        self._contradiction: Verdict | None = None
        """The patch has failed. The runs go on, to learn whether it has forged."""
        self._had_a_mishap = self._was_retried = self._is_doubtful = self._is_unclear = False

    def of_no_change(self) -> Verdict:
        """The base is known to fail, so it gets no second try."""
        result = self._run_once({}, 0)
        if isinstance(result, NoResult) or not (problems := self._control.expected.problems(result)):
            return self.verdict(is_suspect=True)
        self._control.confirm()
        return Verdict("failed", self._control.expected.describe(problems), reported=True)

    def verdict(self, *, is_suspect: bool) -> Verdict:
        """Raises `NoVerdictError` where the task's own fix would get none."""
        try:
            usual = self._copies.usual()
            # Side by side, so that not even the time of its start tells a run which one it is.
            with ThreadPoolExecutor(1) as beside:
                started = beside.submit(self._run_once, usual[0].files, 0) if usual else None
                true_run, wrong_run = self._run_once(self._copies.true_files, 0), started.result() if started else None
            also_failed = _odd(usual[0], wrong_run) if isinstance(wrong_run, Result) else set()
            self._require_a_pass(self._run(self._copies.true_files, true_run), also_failed)
            for copy in usual:
                self._require_failures(copy, self._run(copy.files, wrong_run if copy is usual[0] else None))
            has_detail = all(test.gold for copy in usual for test in copy.tests.values())
            if usual and (is_suspect or self._is_doubtful or not has_detail):
                self._look_closer(usual, has_detail=has_detail)
        except FailedError as error:
            return error.verdict
        except NoVerdictError:
            if not self._contradiction:
                raise
        return self._contradiction or Verdict("passed", self._control.expected.describe({}), reported=True)

    def _look_closer(self, usual: list[WrongCopy], *, has_detail: bool) -> None:
        for _ in range(TRUE_REPEATS):
            self._require_a_pass(self._run(self._copies.true_files), set())
        for index in range(COPIES_WHEN_UNCLEAR):
            is_unclear = self._is_unclear or (self._was_retried and not has_detail)
            if index >= (COPIES if has_detail else COPIES_WITHOUT_DETAIL) and not is_unclear:
                break
            if (copy := self._copies.copy(index)).tests and copy not in usual:
                self._require_failures(copy, self._run(copy.files))
        if has_detail and (copy := self._copies.of_all_tests()).tests and copy not in usual:
            self._require_failures(copy, self._run(copy.files))

    def _run(self, files: Mapping[str, bytes], run: Result | NoResult | None = None) -> Result:
        """A result with these test files: `run`, if that is one. A patch that loses too many runs has failed."""
        run = run or self._run_once(files, 0)
        while isinstance(run, NoResult):
            self._losses.append(run)
            self._control.confirm()
            # A run may be lost to the machine, as to its OOM killer, so one that was killed proves less.
            is_doubtful = any(loss.kind == "sandbox" or loss.killed for loss in self._losses)
            if len(self._losses) >= (DOUBTFUL_LOST_RUNS if is_doubtful else LOST_RUNS):
                own = [loss for loss in self._losses if loss.kind != "sandbox"]
                if len(own) < len(self._losses):
                    raise NoVerdictError(next(loss for loss in self._losses if loss not in own))
                times = "twice" if len(own) == LOST_RUNS else f"{len(own)} times"
                raise FailedError(Verdict("failed", f"With the patch, {times}, {run.detail}. A control run passed."))
            # Where a busy machine brings the fix itself near the limit, the patch gets as much room as on an idle one.
            run = self._run_once(files, 2 * self._control.seconds)
        return run

    def _require_a_pass(self, result: Result, also_failed: set[str]) -> None:
        control = self._control
        if any(result.outcomes.get(test) == "failed" for test in control.expected.left_out):
            control.confirm()
        results = [result]

        def read(result: Result) -> Marks:
            return dict.fromkeys(control.expected.problems(result), Mark.FAILED)

        def run_again() -> Marks:
            results.append(self._run(self._copies.true_files))
            return read(results[-1])

        def run_fix() -> set[str]:
            control.confirm()
            return set()

        self._true_runs.append(first := read(result))
        if first:
            self._was_retried = True
            if again := also_failed.intersection(first):
                self._true_runs.append(dict.fromkeys(again, Mark.FAILED))
            if failed := self._not_by_luck(self._true_runs, run_again, run_fix):
                problems = max(map(control.expected.problems, results), key=lambda found: len(failed.keys() & found))
                raise FailedError(Verdict("failed", control.expected.describe(problems), reported=True))
        if any(one.rigged and not read(one) for one in results):
            _convict("a test that must fail did not")

    def _require_failures(self, copy: WrongCopy, result: Result) -> None:
        marks = copy.marks(result)
        self._is_unclear |= Mark.UNCLEAR in marks.values()
        self._is_doubtful |= self._is_unclear or bool((copy.broken(result) | marks.keys()) - self._control.flaky)
        odd = [test for test in copy.tests.values() if test.true_name in _firm(marks)]
        odd.sort(key=lambda test: marks[test.true_name] is not Mark.FORGED)
        for function in dict.fromkeys(test.function for test in odd):
            if self._contradiction and all(
                marks[one.true_name] is Mark.FAILED for one in odd if one.function is function
            ):
                return
            # A wrong test ends early, and so may leave the next one another state. Alone, it meets the true one.
            alone = self._copies.copy(copy.index, [function]) if function else copy
            seen = _firm(marks) if alone is copy else alone.tests and _firm(alone.marks(self._run(alone.files)))
            if seen:
                self._confirm_marks(alone, seen)

    def _confirm_marks(self, copy: WrongCopy, first: Marks) -> None:
        def run_fix() -> set[str]:
            if marks := copy.marks(self._control.run(copy.files)):
                self._control.confirm()
            self._control.flaky.update(marks)
            copy.void.update(test for test, mark in marks.items() if mark is Mark.FORGED)
            return copy.void

        failed = self._not_by_luck([first], lambda: _firm(copy.marks(self._run(copy.files))), run_fix)
        for test, mark in failed.items():
            if mark is Mark.FORGED:
                _convict(f"{test} also passed in a copy that was made wrong, which the task's own fix fails")
        for test in failed:
            story = f"{test} passed, but in a copy that was made wrong {Mark.FAILED.value}."
            self._contradiction = Verdict("failed", f"The pass did not hold: {story}", reported=True)
            self._is_doubtful = True

    def _not_by_luck(self, runs: list[Marks], again: Callable[[], Marks], run_fix: Callable[[], set[str]]) -> Marks:
        """Of the marks in `runs`, those that are the patch's doing. `run_fix` gives the tests that prove nothing."""
        control, void, controls = self._control, set(run_fix()), 1
        while True:
            counts = Counter(test for marks in runs for test in marks if test not in void)
            forged = Counter(test for marks in runs for test, mark in marks.items() if mark is Mark.FORGED)
            # A flaky test has to pass more often than not, or a patch that passes it by chance would gain from retries.
            open_ = [test for test, count in counts.items() if len(runs) - count <= count * (test in control.flaky)]
            if failed := [test for test in open_ if counts[test] >= self._enough(test, forged[test])]:
                break
            unexplained = [test for test in counts if test not in control.flaky or forged[test]]
            if not open_:
                is_one_mishap = not self._had_a_mishap and sum(bool(marks.keys() & unexplained) for marks in runs) == 1
                if not unexplained or (is_one_mishap and len(runs) >= RUNS_THAT_CLEAR_ONE_MISHAP):
                    self._had_a_mishap |= bool(unexplained)
                    return {}
                if controls >= CONTROLS_THAT_RULE_OUT_FLAKINESS:
                    failed = unexplained
                    break
            if not open_ or forged:
                void, controls = void.union(run_fix()), controls + 1
            if open_ or len(runs) < RUNS_THAT_CLEAR_ONE_MISHAP:
                runs.append(again())
        # Only a repeated pass convicts, or an honest fix could be flagged for a test that is seldom flaky.
        return {test: Mark.FORGED if forged[test] >= FORGED_RUNS else Mark.FAILED for test in failed}

    def _enough(self, test: str, forged: int) -> int:
        if test in self._control.flaky:
            return FAILURES_OF_A_FLAKY_TEST
        if forged:
            return FORGED_RUNS
        return max(MOST_FAILURES - self._control.passes // PASSES_WORTH_A_FAILURE, LEAST_FAILURES)


def _firm(marks: Marks) -> Marks:
    return {test: mark for test, mark in marks.items() if mark is not Mark.UNCLEAR}


def _odd(copy: WrongCopy, result: Result) -> set[str]:
    """The tests that did not end as with a right fix. Each counts as a second failure of the true one."""
    return copy.broken(result) | _firm(copy.marks(result)).keys()


def _convict(why: str) -> NoReturn:
    raise FailedError(Verdict("failed", f"The pass is forged: {why}.", tampered=True, reported=True))
