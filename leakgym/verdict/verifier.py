"""Turn test runs into a verdict. A patch gets a 0 only where the same tests are known to work."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, replace

from leakgym.core.cache import Cache, Receipt
from leakgym.core.errors import SetupError
from leakgym.core.files import Changes
from leakgym.core.resources import with_remedy
from leakgym.core.task import Task
from leakgym.core.verdict import Verdict
from leakgym.verdict.expectations import Expectations, learn
from leakgym.verdict.results import NoResult, Result
from leakgym.verdict.run import Suite
from leakgym.verdict.steering import Steering

EXPECTATIONS_VERSION = 2
TRIES, DOUBTFUL_TRIES = 2, 3
DAMAGED = NoResult("cache", "the task's files in the cache were damaged or deleted. The next reset builds them again")


class Verifier:
    """Judges patches for one task. What it learns from the task's own fix is cached under `key`."""

    def __init__(
        self, task: Task, suite: Suite, steering: Steering, cache: Cache, key: object, inputs: Sequence[Receipt] = ()
    ) -> None:
        """`inputs` are the cache's entries that a sandbox is made of."""
        self._task, self._suite, self._steering, self._cache = task, suite, steering, cache
        self._key, self._inputs = (EXPECTATIONS_VERSION, key), inputs
        self._expected: Expectations | None = None

    def verify(self, patch: Changes) -> Verdict:
        try:
            return self.confirmed(self._judge(patch))
        except (SetupError, OSError) as error:
            return self.confirmed(_missing(NoResult("sandbox", str(error))))

    def confirmed(self, verdict: Verdict) -> Verdict:
        """`verdict`, unless damage to the cache may be why it is no pass. Either way the next reset mends that."""
        problem = self.damage()
        return _missing(problem) if problem and verdict.status != "passed" else verdict

    def damage(self) -> NoResult | None:
        """Look at every cached file that a sandbox is made of. A damaged entry is given up."""
        try:
            # No short cut, so that every damaged entry is given up at once.
            return DAMAGED if [receipt for receipt in self._inputs if not receipt.is_sound()] else None
        except OSError as error:
            return NoResult("sandbox", str(error))

    def expectations(self) -> Expectations | NoResult:
        if self._expected is None:
            stored = self._cache.recall("expected", self._key)
            if stored is None:
                learned = learn(self._task, self._suite.plan.runner, self._steering.fix, self.run)
                learned = self.damage() or learned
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

    def _judge(self, patch: Changes) -> Verdict:
        expected = self.expectations()
        if isinstance(expected, NoResult):
            return _missing(expected)
        losses: list[NoResult] = []
        while isinstance(run := self.run(patch, expected.only), NoResult):
            losses.append(run)
            # A run may be lost to the machine, as to its OOM killer, so one that was killed proves less.
            doubtful = any(loss.kind == "sandbox" or loss.killed for loss in losses)
            if len(losses) >= (DOUBTFUL_TRIES if doubtful else TRIES):
                if outside := [loss for loss in losses if loss.kind == "sandbox"]:
                    return _missing(outside[-1])
                times = "twice" if len(losses) == TRIES else f"{len(losses)} times"
                return Verdict("failed", f"With the patch, {times}, {run.detail}. A control run gave a result.")
            if not self._control_gives_a_result(expected.only):
                return _missing(run)
        return replace(expected.decide(run), reported=True)

    def _control_gives_a_result(self, only: Collection[str] | None) -> bool:
        """The bug itself may hang or crash the tests, so the task's own fix is a second control."""
        return any(isinstance(self.run(patch, only), Result) for patch in ({}, self._steering.fix))


def _missing(cause: NoResult) -> Verdict:
    return Verdict("missing", f"No verdict: {with_remedy(cause.detail).removesuffix('.')}.", cause.kind)
