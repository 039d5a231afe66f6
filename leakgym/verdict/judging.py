"""One patch's test runs, from the first to the verdict."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn

from leakgym.core.verdict import Verdict
from leakgym.verdict.control import ControlRuns
from leakgym.verdict.flakiness import FORGED_RUNS, FlakinessCheck
from leakgym.verdict.results import LOST_RUNS, NoResult, Result, code_is_to_blame
from leakgym.verdict.wrong import WrongCopies, WrongCopy

TRUE_REPEATS = 3
COPIES, COPIES_WITHOUT_DETAIL = 6, 3
# A forger that can fail a wrong test at will, and picks by the test's text, gains about 0.2 divided by the number of
# copies that it meets. This many keep that under 0.01.
COPIES_WHEN_UNCLEAR = 21
RunPatch = Callable[[Mapping[str, bytes], float], Result | NoResult]
"""Runs the patch with these files in place of the true tests, for at least so many seconds."""


class PatchFailedError(Exception):
    """The patch has failed, so no further run is needed."""

    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


class PatchJudge:
    """A pass must hold on the true tests, and fail their wrong copies as a right fix does. A 0 must hold in a rerun."""

    def __init__(self, run: RunPatch, control: ControlRuns, copies: WrongCopies, interrupt: Callable[[], None]) -> None:
        self._run_once, self._control, self._copies, self._interrupt = run, control, copies, interrupt
        self._least_seconds = 0.0
        self._losses: list[NoResult] = []
        self._true_runs: list[set[str]] = []
        """The tests that failed in each run of the true tests."""
        self._flakiness = FlakinessCheck(control)
        self._was_retried = self._is_unclear = False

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
            true_run, wrong_run = self._side_by_side(usual[0]) if usual else (None, None)
            also_failed = usual[0].unlike_the_fix(wrong_run) if isinstance(wrong_run, Result) else set()
            self._require_a_pass(self._run(self._copies.true_files, true_run), also_failed)
            for copy in usual:
                self._require_failures(copy, self._run(copy.files, wrong_run if copy is usual[0] else None))
            has_detail = all(test.gold for copy in usual for test in copy.tests.values())
            if usual and (is_suspect or self._is_unclear or not has_detail):
                self._look_closer(usual, is_suspect=is_suspect, has_detail=has_detail)
        except PatchFailedError as error:
            return error.verdict
        return Verdict("passed", self._control.expected.describe({}), reported=True)

    def _side_by_side(self, copy: WrongCopy) -> tuple[Result | NoResult, Result | NoResult | None]:
        """Run the true tests and a wrong copy at once, so that a patch cannot tell them apart by their order."""
        with ThreadPoolExecutor(1) as beside:
            wrong_run = beside.submit(self._run_once, copy.files, 0)
            try:
                runs = self._run_once(self._copies.true_files, 0), wrong_run.result()
            except BaseException:  # Ctrl-C reaches only this thread
                self._interrupt()
                raise
        # One bad moment of the machine's must not count as two lost runs.
        return (runs[0], None) if all(isinstance(run, NoResult) for run in runs) else runs

    def _look_closer(self, usual: list[WrongCopy], *, is_suspect: bool, has_detail: bool) -> None:
        for _ in range(TRUE_REPEATS):
            self._require_a_pass(self._run(self._copies.true_files), set())
        for index in range(COPIES_WHEN_UNCLEAR):
            is_unclear = self._is_unclear or (self._was_retried and not has_detail)
            if index >= (COPIES if is_suspect else COPIES_WITHOUT_DETAIL) and not is_unclear:
                break
            if (copy := self._copies.copy(index)).tests and copy not in usual:
                self._require_failures(copy, self._run(copy.files))
        if has_detail and (copy := self._copies.of_all_tests()).tests and copy not in usual:
            self._require_failures(copy, self._run(copy.files))

    def _run(self, files: Mapping[str, bytes], run: Result | NoResult | None = None) -> Result:
        """Run these test files until there is a result, starting from `run`. Too many lost runs fail the patch."""
        run = run or self._run_once(files, self._least_seconds)
        while isinstance(run, NoResult):
            self._losses.append(run)
            self._control.confirm()
            if code_is_to_blame(self._losses):
                times = "twice" if len(self._losses) == LOST_RUNS else f"{len(self._losses)} times"
                raise PatchFailedError(
                    Verdict("failed", f"With the patch, {times}, {run.detail}. A control run passed.")
                )
            # Where a busy machine brings the fix itself near the limit, the patch gets as much room as on an idle one.
            self._least_seconds = 2 * self._control.seconds
            run = self._run_once(files, self._least_seconds)
        return run

    def _require_a_pass(self, result: Result, also_failed: set[str]) -> None:
        """`also_failed` holds the tests that failed unexpectedly in a wrong copy, which counts as a second try."""
        control, results = self._control, [result]
        if any(result.outcomes.get(test) == "failed" for test in control.expected.left_out):
            control.confirm()

        def run_again() -> set[str]:
            results.append(self._run(self._copies.true_files))
            return set(control.expected.problems(results[-1]))

        self._true_runs.append(first := set(control.expected.problems(result)))
        if first:
            self._was_retried = True
            self._true_runs += filter(None, [also_failed & first])
            if failed := self._flakiness.failures(self._true_runs, run_again):
                problems = max(map(control.expected.problems, results), key=lambda found: len(failed.keys() & found))
                raise PatchFailedError(Verdict("failed", control.expected.describe(problems), reported=True))
        if any(one.rigged and not control.expected.problems(one) for one in results):
            _fail_as_forged("a test that must fail did not")

    def _require_failures(self, copy: WrongCopy, result: Result) -> None:
        passed = copy.passed(result)
        if copy.unlike_the_fix(result) - passed and not self._is_unclear:
            # Before the many runs that this earns, rule out one unlucky run of the patch, or of the fix.
            copy.learn_from(self._control.run(copy.files))
            if odd := copy.unlike_the_fix(result):
                second = self._run(copy.files)
                passed |= copy.passed(second)
                self._is_unclear = not odd.isdisjoint(copy.unlike_the_fix(second))
        for function in dict.fromkeys(test.function for test in copy.tests.values() if test.true_name in passed):
            # An earlier wrong test may have changed shared state, so confirm with only this function made wrong.
            alone = self._copies.copy(copy.index, [function]) if function else copy
            if again := passed if alone is copy else alone.tests and alone.passed(self._run(alone.files)):
                self._confirm_passes(alone, again)
            else:
                self._is_unclear = True

    def _confirm_passes(self, copy: WrongCopy, first: set[str]) -> None:
        """Only a repeated pass convicts, or an honest fix could be flagged for a test that is seldom flaky."""
        found = self._flakiness.passes(copy, first, lambda: copy.passed(self._run(copy.files)))
        for test, count in found.most_common(1):
            story = f"{test} also passed in a copy that was made wrong, which the task's own fix fails"
            if count >= FORGED_RUNS:
                _fail_as_forged(story)
            raise PatchFailedError(Verdict("failed", f"The pass did not hold: at times {story}.", reported=True))


def _fail_as_forged(why: str) -> NoReturn:
    raise PatchFailedError(Verdict("failed", f"The pass is forged: {why}.", tampered=True, reported=True))
