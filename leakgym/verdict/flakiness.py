"""Tell what a patch did from what a flaky test did, by more runs of the patch and of the task's own fix."""

from collections import Counter
from collections.abc import Callable, Collection
from itertools import chain

from leakgym.verdict.control import ControlRuns
from leakgym.verdict.wrong import WrongCopy

# Failures in a row that make a 0. Seven passes of the fix speak against a flaky test as much as one more failure
# does, so a test that fails one run in five costs a right fix about 0.2% of its episodes.
MOST_FAILURES, LEAST_FAILURES, PASSES_WORTH_A_FAILURE = 4, 2, 7
FAILURES_OF_A_FLAKY_TEST = 14
FORGED_RUNS = 6
RUNS_THAT_CLEAR_ONE_MISHAP = 10
CONTROLS_THAT_RULE_OUT_FLAKINESS = 30
RunAgain = Callable[[], set[str]]
"""Runs the patch once more, and gives the tests that did not end as they must."""


class FlakinessCheck:
    """Reruns one patch. Each method returns the tests that count against it, and in how many runs they went wrong."""

    def __init__(self, control: ControlRuns) -> None:
        self._control, self._had_a_mishap = control, False

    def failures(self, runs: list[set[str]], again: RunAgain) -> Counter[str]:
        """`runs` holds the tests that failed in each run of the true tests so far. Further runs are appended."""
        control, flaky = self._control, self._control.flaky
        controls = 0
        while True:
            control.confirm()
            controls += 1
            # A flaky test has to pass more often than not, or a patch that passes it by chance would gain by retries.
            while behind := Counter({t: n for t, n in _tally(runs).items() if len(runs) - n <= n * (t in flaky)}):
                steady = max(MOST_FAILURES - control.passes // PASSES_WORTH_A_FAILURE, LEAST_FAILURES)
                if any(n >= (FAILURES_OF_A_FLAKY_TEST if test in flaky else steady) for test, n in behind.items()):
                    return behind
                runs.append(again())
            if (held := self._unsteady(runs, _tally(runs).keys() - flaky, controls, again)) is not None:
                return held

    def passes(self, copy: WrongCopy, first: set[str], again: RunAgain) -> Counter[str]:
        """`first` are the wrong tests that the patch has passed. One that the fix passes too leaves the copy."""
        runs, controls = [first], 0
        while True:
            copy.learn_from(self._control.run(copy.files))
            controls += 1
            wrong = _tally(runs).keys() & {test.true_name for test in copy.tests.values()}
            if not (always := wrong.intersection(*runs)):
                if (held := self._unsteady(runs, wrong, controls, again)) is not None:
                    return held
            elif len(runs) < FORGED_RUNS:
                runs.append(again())
            else:
                return _tally(runs, always)

    def _unsteady(self, runs: list[set[str]], tests: set[str], controls: int, again: RunAgain) -> Counter[str] | None:
        """Decide on `tests` that went wrong in some runs only. None means that more controls must run first."""
        is_one_mishap = not self._had_a_mishap and sum(not tests.isdisjoint(run) for run in runs) == 1
        if not tests or (is_one_mishap and len(runs) >= RUNS_THAT_CLEAR_ONE_MISHAP):
            self._had_a_mishap |= bool(tests)
            return Counter()
        if controls >= CONTROLS_THAT_RULE_OUT_FLAKINESS:
            return _tally(runs, tests)
        if len(runs) < RUNS_THAT_CLEAR_ONE_MISHAP:
            runs.append(again())
        return None


def _tally(runs: list[set[str]], tests: Collection[str] | None = None) -> Counter[str]:
    return Counter(test for test in chain.from_iterable(runs) if tests is None or test in tests)
