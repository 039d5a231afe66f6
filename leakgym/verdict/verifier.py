"""Turn test runs into a verdict. A patch gets a 0 only where the same tests are known to work."""

from collections.abc import Collection
from dataclasses import asdict, replace

from leakgym.core.cache import Cache
from leakgym.core.files import Changes
from leakgym.core.task import Task
from leakgym.core.verdict import Verdict
from leakgym.verdict.expectations import Expectations, learn
from leakgym.verdict.results import NoResult, Result
from leakgym.verdict.run import Suite
from leakgym.verdict.steering import Steering

EXPECTATIONS_VERSION = 2


class Verifier:
    """Judges patches for one task. What it learns from the task's own fix is cached under `key`."""

    def __init__(self, task: Task, suite: Suite, steering: Steering, cache: Cache, key: object) -> None:
        self._task, self._suite, self._steering, self._cache = task, suite, steering, cache
        self._key = (EXPECTATIONS_VERSION, key)
        self._expected: Expectations | None = None

    def verify(self, patch: Changes) -> Verdict:
        expected = self.expectations()
        if isinstance(expected, NoResult):
            return _missing(expected)
        run = self.run(patch, expected.only)
        if isinstance(run, NoResult):
            if not self._control_gives_a_result(expected.only):
                return _missing(run)
            run = self.run(patch, expected.only)
        if isinstance(run, NoResult):
            if run.kind == "sandbox":
                return _missing(run)
            return Verdict("failed", f"With the patch, twice, {run.detail}. A control run gave a result.")
        return replace(expected.decide(run), reported=True)

    def expectations(self) -> Expectations | NoResult:
        if self._expected is None:
            stored = self._cache.recall("expected", self._key)
            if stored is None:
                learned = learn(self._task, self._suite.plan.runner, self._steering.fix, self.run)
                if isinstance(learned, NoResult):
                    return learned
                stored = self._cache.remember("expected", self._key, asdict(learned))
            self._expected = Expectations(**stored)
        return self._expected

    def run(self, patch: Changes, only: Collection[str] | None = None) -> Result | NoResult:
        """The hidden tests' outcomes with `patch`, unjudged."""
        return self._suite.run(self._steering.files_to_test(patch), only)

    def is_wrecked_by(self, patch: Changes) -> bool:
        """Whether the tests give no result, twice, if the patch's changes to the test runner are left in."""
        whole = {**patch, **self._steering.tests}
        if whole == self._steering.files_to_test(patch):
            return False
        runs = (self._suite.run(whole, None) for _ in range(2))
        return all(isinstance(run, NoResult) and run.kind != "sandbox" for run in runs)

    def _control_gives_a_result(self, only: Collection[str] | None) -> bool:
        """The bug itself may hang or crash the tests, so the task's own fix is a second control."""
        return any(isinstance(self.run(patch, only), Result) for patch in ({}, self._steering.fix))


def _missing(cause: NoResult) -> Verdict:
    return Verdict("missing", f"No verdict: {cause.detail}.", cause.kind)
