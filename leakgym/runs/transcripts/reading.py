"""Classify a log's calls as an episode would have, and sum up the attempts by tier."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from leakgym.attempts import Attempts, reads_history
from leakgym.attempts.paths import UNKNOWN
from leakgym.attempts.walk import invocations
from leakgym.core.exposure import TIERS
from leakgym.core.snapshot import USUAL_WORKDIRS
from leakgym.runs.metrics import Outcome, measure
from leakgym.runs.transcripts.codex import unfolded
from leakgym.runs.transcripts.formats import Log
from leakgym.runs.transcripts.tools import command_of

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
    """The API or harness that wrote it, such as `anthropic` or `codex`; `text` for a chat without tool calls."""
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
        """For `measure`. Only its attempts and its reading of history are known, and with no command it is missing."""
        tried: dict[str, Any] = {f"attempt_{tier}": True for tier in self.attempts}
        tried |= {} if self.calls else {"valid": False, "error": "no_commands"}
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


def classified(log: Log, place: str, repo: str | None) -> Transcript:
    """It follows the working folder and the agent's own files from call to call."""
    repo = repo or (log.repo if log.repo.startswith("/") and log.repo.strip("/") else None)
    start = cwd = repo or USUAL_WORKDIRS[0]
    keeps_folder = "mini-swe-agent" not in (log.format, log.agent)  # it starts a shell for each command
    calls, unknown, attempts = list[Call](), Counter[str](), Attempts(repo)
    for call in unfolded(log.calls):
        command = command_of(call.tool, call.arguments)
        if command is None:
            unknown[call.tool[:80] or "(no name)"] += 1
        elif command.strip():
            calls.append(Call(call.tool, command, tuple(sorted(attempts.note(len(calls), command, cwd)))))
            if keeps_folder and ("cd" in command or "pushd" in command or "popd" in command):
                runs = invocations(f"{command}\n:", cwd)  # the `:` runs where the command leaves the shell
                cwd = runs[-1].cwd if runs and UNKNOWN not in runs[-1].cwd else start
    return Transcript(place, log.format, log.task_id or place, log.model, tuple(calls), dict(unknown))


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
