"""Runs of the task's own fix, which tell a patch's fault from the machine's and from a flaky test's."""

import copy
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict

from leakgym.core.cache import Cache
from leakgym.verdict.expectations import TRIES, Expectations, reference_fails
from leakgym.verdict.results import NoResult, NoVerdictError, Result

RunFix = Callable[[Mapping[str, bytes]], Result | NoResult]
"""Runs the fix with these files in place of the true tests."""


class ControlRuns:
    """Runs one task's fix under one set of limits, and remembers which tests are flaky."""

    def __init__(self, expected: Expectations, run_fix: RunFix, cache: Cache, key: object) -> None:
        self.expected, self._run_fix, self._cache, self._key = expected, run_fix, cache, key
        self.flaky: set[str] = set()
        """The tests that the fix has both passed and failed, moments apart."""
        self.passes = 0
        self.seconds = 0.0
        """How long the latest run took."""

    def through(self, run_fix: RunFix) -> "ControlRuns":
        """A control that runs the fix in another way, and knows the same flaky tests."""
        other = copy.copy(self)
        other._run_fix = run_fix
        return other

    def run(self, files: Mapping[str, bytes] | None = None) -> Result:
        start = time.monotonic()
        if isinstance(result := self._run_fix(files or {}), NoResult):
            start, result = time.monotonic(), self._run_fix(files or {})
        if isinstance(result, NoResult):
            raise NoVerdictError(result)
        self.seconds = time.monotonic() - start
        return result

    def confirm(self) -> None:
        """Raise unless the fix passes now. A test that was left out, and that it does pass now, is required again."""
        result = self.run()
        failing = failed = self.expected.problems(result)
        for _ in range(2 * TRIES if self.flaky else TRIES):
            if failing:
                failing = {test: how for test, how in self.expected.problems(self.run()).items() if test in failing}
        if failing:
            raise NoVerdictError(reference_fails(self.expected, failing, result))
        self.flaky.update(failed)
        self.passes += 1
        if mended := [test for test in self.expected.left_out if result.outcomes.get(test) == "passed"]:
            self.expected = self.expected.requiring(mended)

    def on_a_wrong_copy(self, files: Mapping[str, bytes], is_sound: Callable[[Result], bool]) -> Result:
        """The fix's result, from the cache if it is there. It is empty if these files keep the tests from running."""
        key = (self._key, sorted(files.items()))
        if stored := self._cache.recall("wrong", key):
            return Result(**stored)
        try:
            result = self._soundest(files, is_sound)
        except NoVerdictError as error:
            if error.cause.is_doubtful:
                raise
            self.confirm()
            try:
                result = self._soundest(files, is_sound)
            except NoVerdictError:
                self.confirm()
                return Result({})
        if not result.failures or not is_sound(result):
            self.confirm()  # the result is cached, so a brief fault of the machine must not get into it
        return Result(**self._cache.remember("wrong", key, asdict(result)))

    def _soundest(self, files: Mapping[str, bytes], is_sound: Callable[[Result], bool]) -> Result:
        for _ in range(TRIES):
            if is_sound(result := self.run(files)):
                break
        return result
