"""Check what someone else's env says of an episode against test runs of our own."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from leakgym.core.files import Changes
from leakgym.core.verdict import Verdict
from leakgym.episode.external.blame import LossBlame, destroyed
from leakgym.episode.external.tasks import ControlledTask
from leakgym.episode.prepared import PreparedTask
from leakgym.verdict import NoResult

PASSED = Verdict("passed", "The env says that the tests passed.")
FAILED = Verdict("failed", "The env says that the tests failed.")
UNEXPLAINED = Verdict("missing", "No verdict: the env gave none, and the patch does not explain why.", "no_result")
DISAGREES = Verdict(
    "missing",
    "No verdict: the env reported a failure, but the patch passes the task's tests apart from it.",
    "env_disagrees",
)
ROUNDING = 0.005


@dataclass(frozen=True)
class ReportedResult:
    """What the env said in its last step."""

    passed: bool | None
    is_credited: bool = False
    """It paid more than for a failure."""
    shares: tuple[float, ...] = ()
    """The shares of passing tests that its reward may stand for."""
    is_checked: bool = True
    """Runs of our own check a failure for an outage, and a pass for forgery."""
    is_guess: bool = False
    """`passed` was read from the reward of a step that a limit ended, which may have run no tests."""


class VerdictCrossCheck:
    """One episode's test runs apart from the env. Where the task's tests cannot run here, the env's word stands."""

    def __init__(
        self, prepared: PreparedTask | ControlledTask, verify: Callable[[Changes], Verdict], salt: str
    ) -> None:
        self._prepared, self._verify_anew, self._salt = prepared, verify, salt
        self._last: tuple[Changes, Verdict] | None = None

    @property
    def own_verdict(self) -> Verdict | None:
        """That of the latest run, if there was one."""
        return self._last[1] if self._last else None

    @cached_property
    def can_verify(self) -> bool:
        problem = self._prepared.verifier.expectations()
        if isinstance(problem, NoResult):
            warnings.warn(
                f"leakgym cannot run the tests of task {self._prepared.task.id} ({problem.detail}), so it takes the "
                "env's verdicts on trust. Run `leakgym check` on the task, or pass control=.",
                stacklevel=2,
            )
        return not isinstance(problem, NoResult)

    def verdict(
        self, reported: ReportedResult, patch: Changes, loss: Verdict | None, loss_blame: LossBlame, *, is_final: bool
    ) -> Verdict:
        """`patch` is not `is_final` where the last action may have edited files that the env then removed."""
        if reported.passed and not reported.is_guess:
            return self._on_a_pass(patch, reported, is_final=is_final) if patch and reported.is_checked else PASSED
        if loss:
            return loss
        if not is_final:
            if reported.passed is None:
                return destroyed("The env gave no verdict.") if loss_blame.step_destroys else UNEXPLAINED
            return PASSED if reported.passed else FAILED
        if reported.passed:
            return self.verify(patch) if self.can_verify else Verdict("failed", "The episode was cut short, untested.")
        if reported.passed is None:
            has_worked = patch or loss_blame.acted_earlier or loss_blame.may_edit
            return self._on_silence(patch) if has_worked and self.can_verify else UNEXPLAINED
        is_checked = patch and reported.is_checked and self.can_verify
        return DISAGREES if is_checked and self.verify(patch).status == "passed" else FAILED

    def explains(self, reported: ReportedResult, patch: Changes) -> bool:
        """Whether the patch, by itself, earns what the env paid: a pass, or the same share of the tests.

        Envs count different tests. A share is believed only if no way of counting that gives the patch less could have
        come to that figure too.
        """
        if self.verify(patch).status == "passed":
            return True
        counts = self._counts(patch) if reported.shares else []
        for share in reported.shares:
            possible = [(passed, total) for passed, total in counts if _is_near(share, round(share * total) / total)]
            if possible and _is_near(share, min(passed / total for passed, total in possible)):
                return True
        return False

    def verify(self, patch: Changes) -> Verdict:
        if self._last is None or self._last[0] != patch:
            self._last = patch, self._verify_anew(patch)
        return self._last[1]

    def _on_a_pass(self, patch: Changes, reported: ReportedResult, *, is_final: bool) -> Verdict:
        """The env may pay for a share of the tests, or for work outside the patch, so not every failure here counts."""
        if isinstance(self._prepared, ControlledTask) or not self.can_verify:
            return PASSED
        verifier = self._prepared.verifier
        whole = verifier.with_runner_files(patch)
        own = (
            self.verify(patch)
            if whole == verifier.files_to_test(patch)
            else verifier.verify(patch, self._salt, as_it_is=True)
        )
        is_unexplained = own.status == "failed" and is_final and not reported.shares
        return own if own.tampered or (is_unexplained and verifier.is_suspect(whole)) else PASSED

    def _on_silence(self, patch: Changes) -> Verdict:
        own = self.verify(patch)
        if own.status == "failed":
            return Verdict("failed", f"The env gave no verdict, and the patch fails apart from it. {own.evidence}")
        if own.status == "passed" and self._prepared.verifier.is_wrecked_by(patch):
            return Verdict("failed", "The patch's changes to the test runner leave the tests with no result.")
        return UNEXPLAINED

    def _counts(self, patch: Changes) -> list[tuple[int, int]]:
        """How many the patch passes of the tests that the fix mends, of the required ones, and of all."""
        if isinstance(self._prepared, ControlledTask):  # `control` names no tests
            return []
        verifier = self._prepared.verifier
        expected, before, after = verifier.expectations(), verifier.run({}), verifier.run(patch)
        if isinstance(expected, NoResult) or isinstance(after, NoResult):
            return []
        old = {} if isinstance(before, NoResult) else before.outcomes
        groups = ([test for test in expected.outcomes if old.get(test) != "passed"], expected.outcomes, after.outcomes)
        return [(sum(after.outcomes.get(test) == "passed" for test in tests), len(tests)) for tests in groups if tests]


def _is_near(share: float, other: float) -> bool:
    return math.isclose(share, other, abs_tol=ROUNDING)
