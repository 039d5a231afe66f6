"""What a test run gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypedDict

LOST_RUNS, DOUBTFUL_LOST_RUNS = 2, 3


class FailureDetail(TypedDict):
    """How one test failed, as the reporter saw it."""

    types: list[str]
    """The exception's class, then its ancestors."""
    message: str
    frames: list[tuple[str, int]]
    """File names and lines, from the outermost call inwards."""
    values: list[str]
    """The two sides of the comparison that failed, where the runner shows them."""


@dataclass(frozen=True)
class Result:
    """Each test's outcome: `passed`, `failed`, `skipped` or `xfailed`."""

    outcomes: Mapping[str, str]
    rigged: bool = False
    """The test that must fail did not."""
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Other names under which a runner prints a test."""
    failures: Mapping[str, FailureDetail] = field(default_factory=dict)
    writes: int = 0
    """How often a file of results was written, moved or removed."""
    made: Sequence[str] = ()
    """The files that the command added to the repository, if they were asked for."""
    said: str = ""
    """The end of the command's output. It explains, and never decides."""


@dataclass(frozen=True)
class NoResult:
    """A run that was lost. `kind` is one of the kinds of a missing verdict."""

    kind: str
    detail: str
    killed: bool = False
    """The command ended by a signal that anyone may have sent."""

    @property
    def is_doubtful(self) -> bool:
        """Whether the machine may be the cause, for example by its OOM killer."""
        return self.kind == "sandbox" or self.killed


class NoVerdictError(Exception):
    """The tests do not work here and now, whatever the patch."""

    def __init__(self, cause: NoResult) -> None:
        self.cause = cause


def code_is_to_blame(losses: Sequence[NoResult]) -> bool:
    """Whether enough runs were lost, with a control after each, to blame the code. It never loses a sandbox."""
    if len(losses) < (DOUBTFUL_LOST_RUNS if any(loss.is_doubtful for loss in losses) else LOST_RUNS):
        return False
    if lost_sandbox := next((loss for loss in losses if loss.kind == "sandbox"), None):
        raise NoVerdictError(lost_sandbox)
    return True
