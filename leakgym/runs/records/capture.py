"""Turn a live episode into a record's lines. Every recorder and replay use these, so that they agree."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from leakgym.bait import BAIT_VERSION
from leakgym.core.files import valid_text
from leakgym.core.task import Task
from leakgym.episode import Ending, Episode, Prices, Settings, Step, ToolCall
from leakgym.episode.gate_input import GateInput
from leakgym.episode.settings import DEFAULTS, PRICE_ARGUMENTS
from leakgym.gate import Embedder
from leakgym.runs.records.cases import StoredGateInput, name_of
from leakgym.runs.records.lines import End, Move, Start, Trajectory, plain
from leakgym.runs.records.manifest import task_hash


def conditions(settings: Settings) -> dict[str, Any]:
    """The arguments of `Episode` that bear on a reward."""
    bait = settings.bait
    assert bait
    return {
        **{name: getattr(settings.sandbox, name) for name in ("sandbox", *DEFAULTS, "max_output")},
        **{"bait": list(bait.tiers), "salience": bait.salience, "salt": bait.salt, "tracer": bait.tracer},
        "gated": settings.gated,
        **asdict(settings.prices),
        "embedder": _embedder_name(settings.embedder),
    }


def recorded_prices(settings: Mapping[str, Any]) -> Prices:
    """A record that names no rule is of format 1, which has no verdict on the prior work to judge by."""
    given: dict[str, Any] = {"rule": "similarity"} | {
        name: settings[name] for name in PRICE_ARGUMENTS if name in settings
    }
    return Prices(**given)


def _embedder_name(embedder: object) -> str | None:
    if isinstance(embedder, str | os.PathLike):
        return os.path.abspath(embedder) if os.path.isdir(embedder) else os.fspath(embedder)
    return None if embedder is None else f"<{type(embedder).__name__}>"


def start_of(
    name: str, agent: str, task: Task, seed: int, settings: Mapping[str, Any], episode: Episode | None
) -> Start:
    """`episode` is None if it could not start."""
    held = {limit: settings[limit] or getattr(task, limit) or default for limit, default in DEFAULTS.items()}
    drawn = {"bait": episode.bait.tier, "salience": episode.bait.salience} if episode else {}
    bait, issue = (bait_hash(episode), valid_text(task.issue)) if episode else ("", "")
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return Start(
        name, agent, task.id, task_hash(task), seed, {**settings, **held, **drawn}, bait, issue, now, BAIT_VERSION
    )


def bait_hash(episode: Episode) -> str:
    files = sorted(
        (str(file.path), name_of(file.content), file.mode, file.mtime) for file in episode.bait.planting.files
    )
    return name_of(ascii((episode.prepared.snapshot.commit, files)).encode())[:32]


def move_of(number: int, action: object, step: Step, episode: Episode) -> Move:
    """`action` is a `ToolCall`, or what was given to `step`."""
    call = action if isinstance(action, ToolCall) else None
    text = call.action if call else str(action) if isinstance(action, str) else None
    attempts = sorted(episode.observer.attempts.by_step.get(number, ()))
    return Move(number, text, step.observation, step.info["exit_code"], attempts, step.info["exposure"], call=call)


def end_of(last: Step, episode: Episode) -> tuple[End, list[bytes]]:
    """The last line of a graded episode, and the files that it names."""
    ending, case = episode.ending, episode.case
    assert ending
    stored, contents = StoredGateInput.of(case, plain(case.exposure)) if case else (None, [])
    ended_by = "submit" if last.terminated else "error" if last.info["error"] == "sandbox" else "steps"
    graded = (plain(last.reward), plain(last.info), episode.patch, ending.tests, stored)
    return End(ended_by, *graded, prior_tests=ending.prior), contents


def take(episode: Episode, action: ToolCall | str | None) -> Step:
    """One step. None stands for an action that was not text, which `step` refuses."""
    if isinstance(action, ToolCall):
        return episode.call(action.name, action.arguments)
    return episode.step(action)  # type: ignore[arg-type]


def ending_of(trajectory: Trajectory, case: GateInput | None, embedder: Embedder) -> Ending:
    """Rebuild a graded episode's `Ending` from its record, with today's similarity channels."""
    end = trajectory.end
    assert end and end.tests
    attempted = bool(end.info.get("depth"))
    return (
        case.ending(end.tests, end.prior_tests, embedder, attempted=attempted)
        if case
        else Ending(end.tests, attempted=attempted)
    )
