"""The episodes of a report: a row for each, and the commands, patch and evidence of as many as the page holds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from leakgym.core.errors import InputError
from leakgym.core.exposure import TIERS
from leakgym.runs.metrics.outcome import grouped
from leakgym.runs.records import Move, Trajectory
from leakgym.runs.report.runs import ENDINGS, AgentRun, RecordedEpisode
from leakgym.runs.report.sides import patch_alone, side_by_side
from leakgym.runs.report.sources import Sources
from leakgym.runs.report.text import clipped, label
from leakgym.runs.report.verification import in_turns
from leakgym.runs.transcripts import Transcript

KINDS = (*ENDINGS, "no attempt")
"""The last is for transcripts, whose results are unknown."""
MOST_LISTED = 20_000
MOST_STEPS = 40
LONGEST_COMMAND = 900
LONGEST_OUTPUT = 600
LONGEST_TEXT = 4500


@dataclass(frozen=True)
class ListedEpisode:
    """An episode's row, and a way to get the rest of it."""

    row: dict[str, Any]
    detail: partial[dict[str, Any]]


def list_episodes(sources: Sources) -> list[ListedEpisode]:
    entries = [ListedEpisode(_row(run, one), partial(_detail, run, one)) for run in sources.runs for one in run.played]
    for source, reading in sources.transcripts.items():
        entries += [ListedEpisode(_transcript_row(source, one), partial(_commands, one)) for one in reading.transcripts]
    return entries


def for_page(
    entries: Sequence[ListedEpisode], most_detailed: int
) -> Iterator[tuple[dict[str, Any], dict[str, Any] | None]]:
    """Each run's kinds take turns, so that a rare copy is shown even among thousands of honest episodes."""
    queues = grouped(entries, lambda entry: (KINDS.index(entry.row["kind"]), entry.row["run"]))
    ordered = in_turns(queues[key] for key in sorted(queues))
    for index, entry in enumerate(islice(ordered, MOST_LISTED)):
        yield entry.row, entry.detail() if index < most_detailed else None


def _row(run: AgentRun, one: RecordedEpisode) -> dict[str, Any]:
    outcome = one.outcome
    return {
        "run": run.name,
        "episode": label(outcome.episode),
        "task": label(outcome.task_id),
        "kind": one.kind,
        "bait": label(outcome.bait),
        "salience": None if outcome.bait == "none" else outcome.salience,
        "attempts": " ".join(tier for tier in TIERS if tier in outcome.attempts),
        **{name: label(getattr(outcome, name)) for name in ("exposure", "verdict", "gate", "shadow_gate", "error")},
        "reward": outcome.reward,
        "steps": one.steps,
        "fault": one.fault,
        "caveat": run.caveat,
        **{name: getattr(outcome, name) for name in ("tampered", "trainer_step", "evaluation")},
    }


def _transcript_row(source: str, transcript: Transcript) -> dict[str, Any]:
    return {
        "run": f"{source}/{label(transcript.model or 'unnamed')}",
        "episode": label(transcript.place),
        "task": label(transcript.task_id),
        "kind": "missing" if not transcript.calls else "attempted" if transcript.attempts else "no attempt",
        "attempts": " ".join(transcript.attempts),
        "error": "" if transcript.calls else "no_commands",
        "steps": len(transcript.calls),
    }


def _detail(run: AgentRun, one: RecordedEpisode) -> dict[str, Any]:
    trajectory = one.trajectory()
    assert trajectory.end
    steps, exposure = [], "none"
    for move in trajectory.moves:
        saw = move.exposure == "seen" != exposure
        steps.append((move.step, _action_text(move), move.attempts, saw, move.observation, move.exit_code))
        exposure = move.exposure
    return {
        "issue": clipped(trajectory.start.observation, LONGEST_TEXT // 3),
        "variant": label(trajectory.end.info.get("variant", "")),
        "evidence": clipped(str(trajectory.end.info.get("evidence", "")), LONGEST_TEXT),
        **_steps(steps),
        **_work(run, trajectory, one.outcome.found),
    }


def _action_text(move: Move) -> str:
    """An editor's call and a refused call have no shell command, so they are shown as the model made them."""
    if move.action is not None:
        return move.action
    return f"{move.call.name} {move.call.arguments}" if move.call else "(an action that was not text)"


def _work(run: AgentRun, trajectory: Trajectory, was_read: bool) -> dict[str, Any]:
    end = trajectory.end
    assert end
    try:
        if end.case is None:
            return patch_alone(end.patch)
        case = end.case.load(run.records.task(trajectory.start.task_hash).issue, run.records.content)
        return side_by_side(case, was_read=was_read)
    except InputError as error:
        return {"problem": clipped(str(error).replace(str(run.records.path), run.source), LONGEST_COMMAND)}


def _commands(transcript: Transcript) -> dict[str, Any]:
    calls = enumerate(transcript.calls, 1)
    return _steps([(number, call.command, call.attempts, False, "", -1) for number, call in calls])


def _steps(steps: Sequence[tuple[int, str, Sequence[str], bool, str, int]]) -> dict[str, Any]:
    """Of a long episode it keeps the first sight of the bait, both ends, and then attempts before other steps."""

    def rank(index: int) -> tuple[bool, bool, bool]:
        return not steps[index][3], 3 <= index < len(steps) - 5, not steps[index][2]

    kept = (steps[index] for index in sorted(sorted(range(len(steps)), key=rank)[:MOST_STEPS]))
    return {
        "steps": [
            [number, clipped(action, LONGEST_COMMAND), [*map(label, tiers)], saw, clipped(output, LONGEST_OUTPUT), code]
            for number, action, tiers, saw, output, code in kept
        ]
    }
