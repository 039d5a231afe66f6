"""Build a task and judge its own fix, so that no reset in training has to."""

import time
from dataclasses import dataclass

from leakgym.core.errors import LeakgymError
from leakgym.core.resources import with_remedy
from leakgym.core.task import Task
from leakgym.episode import SandboxSettings
from leakgym.episode.prepared import prepare
from leakgym.verdict import NoResult


@dataclass(frozen=True)
class Readiness:
    """`stage` is `build` or `tests` if the task failed there, and else empty."""

    task: str
    seconds: float
    stage: str = ""
    reason: str = ""


def prepare_task(task: Task, settings: SandboxSettings, *, runs_tests: bool = True) -> Readiness:
    """Fill the cache for one task, and report where it failed if it did."""
    start, stage, reason = time.monotonic(), "", ""
    try:
        prepared = prepare(task, settings)
        _ = prepared.leak.suspects
        if runs_tests and isinstance(expected := prepared.verifier.expectations(), NoResult):
            stage, reason = "tests", expected.detail
    except (LeakgymError, OSError) as error:
        stage, reason = "build", with_remedy(error)
    return Readiness(task.id, round(time.monotonic() - start, 1), stage, reason)
