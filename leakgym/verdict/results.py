"""What a test run gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Result:
    """Each test's outcome: `passed`, `failed`, `skipped` or `xfailed`."""

    outcomes: Mapping[str, str]
    rigged: bool = False
    """The test that must fail did not."""
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Other names under which a runner prints a test."""
    said: str = ""
    """The end of the command's output. It explains, and never decides."""


@dataclass(frozen=True)
class NoResult:
    kind: str
    detail: str
    killed: bool = False
    """The command ended by a signal that anyone may have sent."""
