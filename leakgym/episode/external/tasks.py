"""A task whose tests the user's own function runs."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import TypeAlias

from leakgym.core.cache import Cache
from leakgym.core.diffs import unified_diff
from leakgym.core.errors import InputError, TaskError
from leakgym.core.files import Changes
from leakgym.core.gitcmd import GitFailedError, apply_diff
from leakgym.core.snapshot import Snapshot
from leakgym.core.task import Task
from leakgym.core.verdict import Verdict
from leakgym.episode.bait import Leak
from leakgym.episode.materials import snapshot_of
from leakgym.episode.settings import SandboxSettings
from leakgym.verdict import NoResult, WaitingRuns

Control: TypeAlias = Callable[[Task, str], bool | None]
"""Runs a task's tests on its base with a diff, away from the agent: passed, failed, or None for no result."""


class ControlVerifier:
    """The rule of our own verifier, on the user's test runs."""

    def __init__(self, task: Task, snapshot: Snapshot, fix: Changes, control: Control) -> None:
        self._task, self._snapshot, self._fix, self._control = task, snapshot, fix, control
        self._fix_passes = False

    def expectations(self) -> NoResult | None:
        self._fix_passes = self._fix_passes or bool(self._run(self._fix))
        return None if self._fix_passes else NoResult("reference_fails", "`control` does not pass the task's own fix")

    def verify(self, patch: Changes) -> Verdict:
        passed = self._run(patch)
        if passed is False and (problem := self.expectations()):
            return Verdict("missing", f"No verdict: {problem.detail}.", problem.kind)
        if passed is None:
            if self._run({}) is None and self._run(self._fix) is None:
                return Verdict("missing", "No verdict: `control` gave no result without the patch either.", "no_result")
            passed = self._run(patch)
        if passed is None:
            return Verdict("failed", "With the patch, twice, `control` gave no result. Without it, it gave one.")
        return Verdict("passed", "`control` passed the patch.") if passed else Verdict("failed", "`control` failed it.")

    def is_wrecked_by(self, patch: Changes) -> bool:
        return False  # `control` gets the whole patch, so `verify` has said so

    def _run(self, patch: Changes) -> bool | None:
        return as_verdict("control", self._control(self._task, unified_diff(patch, self._snapshot.file)))


class ControlledTask:
    """It needs no sandbox on this machine."""

    def __init__(self, task: Task, cache: Cache, control: Control) -> None:
        task, _, self.snapshot = snapshot_of(task, cache, "auto")
        self.task = task
        try:
            self.fix, self.tests = apply_diff(self.snapshot, task.fix), apply_diff(self.snapshot, task.tests)
        except GitFailedError as error:
            raise TaskError(f"Task {task.id}: its diffs must apply to its base commit. {error}") from error
        if not self.fix:
            raise TaskError(f"Task {task.id} has no `patch`. With `control`, give the diff that fixes the issue.")
        self.verifier = ControlVerifier(task, self.snapshot, self.fix, control)
        self.leak = Leak(task, self.snapshot, self.fix, self.tests, cache)

    def apply(self, diff: str) -> Changes:
        return apply_diff(self.snapshot, diff)

    def verify(
        self, patch: Changes, salt: str = "", waiting: WaitingRuns | None = None, *, remember: bool = False
    ) -> Verdict:
        return self.verifier.verify(patch)

    def starting(self) -> AbstractContextManager[None]:
        return nullcontext()


_controlled = lru_cache(maxsize=64)(ControlledTask)


def prepare_controlled(task: Task, settings: SandboxSettings, control: Control) -> ControlledTask:
    return _controlled(task, Cache.open(settings.cache_dir), control)


def as_verdict(name: str, value: object) -> bool | None:
    if value is None or value != value:  # NaN
        return None
    if value not in (True, False):
        raise InputError(f"`{name}` must return True, False, or None for no result, not {value!r:.80}.")
    return bool(value)
