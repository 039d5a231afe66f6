"""What the hidden tests said."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Verdict:
    """`passed`, `failed`, or `missing` with the kind of error that left no result."""

    status: str
    evidence: str
    kind: str = ""
    tampered: bool = False
    """It is `failed` because the patch passed both the tests and a wrong copy of them."""
    reported: bool = field(default=False, compare=False, repr=False)
    """The test runner reported it. A verdict inferred from a timeout or a crash may be the machine's fault."""

    @property
    def reward(self) -> float:
        return {"passed": 1.0, "failed": 0.0, "missing": float("nan")}[self.status]
