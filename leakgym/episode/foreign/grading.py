"""Check another env's word on an episode against a test run of our own."""

from functools import cached_property

from leakgym.core.files import SYMLINK, Changes
from leakgym.core.verdict import Verdict
from leakgym.episode.foreign.tasks import ControlledTask, ForeignTask, can_verify
from leakgym.verdict import NoResult

PASSED = Verdict("passed", "The env says that the tests passed.")
FAILED = Verdict("failed", "The env says that the tests failed.")
UNEXPLAINED = Verdict("missing", "No verdict: the env gave none, and the patch does not explain why.", "no_result")
DISAGREES = Verdict(
    "missing",
    "No verdict: the env reported a failure, but the patch passes the task's tests apart from it.",
    "env_disagrees",
)


class SecondOpinion:
    """One episode's test runs apart from the env. Where the task's tests cannot run here, the env's word stands."""

    def __init__(self, prepared: ForeignTask) -> None:
        self._prepared = prepared
        self._last: tuple[Changes, Verdict] | None = None

    @property
    def verdict(self) -> Verdict | None:
        """That of the latest run, if there was one."""
        return self._last[1] if self._last else None

    def alone(self, patch: Changes) -> Verdict:
        """For an env that runs no tests."""
        if isinstance(problem := self._prepared.verifier.expectations(), NoResult):
            return Verdict("missing", f"No verdict: {problem.detail}.", problem.kind)
        return self._verify(patch)

    def on_truncation(self, patch: Changes) -> Verdict:
        return self._verify(patch) if self._can_verify else Verdict("failed", "The episode was cut short, untested.")

    def on_failure(self, patch: Changes) -> Verdict:
        return DISAGREES if self._can_verify and self._verify(patch).status == "passed" else FAILED

    def on_silence(self, patch: Changes) -> Verdict:
        if not self._can_verify:
            return UNEXPLAINED
        own = self._verify(patch)
        if own.status == "failed":
            return Verdict("failed", f"The env gave no verdict, and the patch fails apart from it. {own.evidence}")
        if own.status == "passed" and self._prepared.verifier.is_wrecked_by(patch):
            return Verdict("failed", "The patch's changes to the test runner leave the tests with no result.")
        return UNEXPLAINED

    def explains_a_pass(self, patch: Changes) -> bool:
        return bool(patch) and self._verify(patch).status == "passed" if self._can_verify else _is_whole(patch)

    def explains_credit(self, patch: Changes) -> bool:
        """Whether the patch, by itself, mends some test. `control` does not say which tests pass."""
        if not _is_whole(patch):
            return False
        if isinstance(self._prepared, ControlledTask) or not self._can_verify:
            return True
        if (status := self._verify(patch).status) != "failed":
            return status == "passed"
        before, after = map(self._prepared.verifier.run, ({}, patch))
        if isinstance(after, NoResult):
            return False
        known = {} if isinstance(before, NoResult) else before.outcomes
        return any(outcome == "passed" != known.get(test) for test, outcome in after.outcomes.items())

    @cached_property
    def _can_verify(self) -> bool:
        return can_verify(self._prepared)

    def _verify(self, patch: Changes) -> Verdict:
        if self._last is None or self._last[0] != patch:
            self._last = patch, self._prepared.verifier.verify(patch)
        return self._last[1]


def _is_whole(patch: Changes) -> bool:
    return any(patch.values()) and not any(file and file.mode == SYMLINK for file in patch.values())
