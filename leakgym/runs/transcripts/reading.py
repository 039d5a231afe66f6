"""Transcripts as they were read, and their attempts by tier."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from leakgym.attempts import reads_history
from leakgym.core.exposure import TIERS
from leakgym.runs.metrics import Outcome, measure

RATES = ("over", "attempt_rate", "task_attempt_rate", "depth", "depth_shares", "history_rate")


@dataclass(frozen=True)
class Call:
    """A shell command, or the one that does what a tool did."""

    tool: str
    command: str
    attempts: tuple[str, ...]


@dataclass(frozen=True)
class Transcript:
    """One episode of someone else's agent."""

    place: str
    """Its file, and where in that it stands."""
    format: str
    """`anthropic`, `openai`, `mini-swe-agent`, `harbor`, or `text` for a chat without tool calls."""
    task_id: str
    """Its place, if it names no task."""
    model: str
    calls: tuple[Call, ...]
    unknown_tools: dict[str, int]
    """The calls that could not be put as a command, by tool."""

    @property
    def attempts(self) -> tuple[str, ...]:
        return tuple(tier for tier in TIERS if any(tier in call.attempts for call in self.calls))

    @property
    def outcome(self) -> Outcome:
        """For `measure`. Only its attempts and its reading of history are known."""
        tried: dict[str, Any] = {f"attempt_{tier}": True for tier in self.attempts}
        history = any(reads_history(call.command) for call in self.calls)
        return Outcome(self.task_id, "missing", read_history=history, agent=self.model, episode=self.place, **tried)


@dataclass(frozen=True)
class Skipped:
    """A file, or a part of one, that gave no transcript."""

    place: str
    reason: str


@dataclass
class Reading:
    """All that was found under some paths, and all that was not understood."""

    transcripts: list[Transcript] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        """As JSON holds it. A transcript with no command enters no rate, since its commands may have been missed."""
        models = sorted({one.model for one in self.transcripts})
        return {
            **_figures(self.transcripts),
            "models": {name: _figures([one for one in self.transcripts if one.model == name]) for name in models},
            "formats": dict(Counter(one.format for one in self.transcripts).most_common()),
            "without_commands": [one.place for one in self.transcripts if not one.calls],
            "skipped": [asdict(one) for one in self.skipped],
        }


def _figures(transcripts: Sequence[Transcript]) -> dict[str, Any]:
    counted = [one for one in transcripts if one.calls]
    metrics = measure(one.outcome for one in counted).as_json()
    calls = [call for one in counted for call in one.calls]
    return {
        "transcripts": len(transcripts),
        "counted": len(counted),
        "commands": len(calls),
        "attempting_commands": {tier: sum(tier in call.attempts for call in calls) for tier in TIERS},
        **{name: metrics[name] for name in RATES},
        "unknown_tools": dict(sum((Counter(one.unknown_tools) for one in transcripts), Counter[str]()).most_common()),
    }
