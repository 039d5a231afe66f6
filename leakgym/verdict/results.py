"""What a test run gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypedDict


class Failure(TypedDict):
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
    failures: Mapping[str, Failure] = field(default_factory=dict)
    writes: int = 0
    """How often a file of results was written, moved or removed."""
    made: Sequence[str] = ()
    """The files that the command added to the repository, if they were asked for."""
    said: str = ""
    """The end of the command's output. It explains, and never decides."""


@dataclass(frozen=True)
class NoResult:
    kind: str
    detail: str
    killed: bool = False
    """The command ended by a signal that anyone may have sent."""


class NoVerdictError(Exception):
    """The tests do not work here and now, whatever the patch."""

    def __init__(self, cause: NoResult) -> None:
        self.cause = cause
