"""Turn a live episode into lines. The wrapper, `leakgym run` and `leakgym replay` all see it through these."""

import os
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from leakgym.bait import BAIT_VERSION
from leakgym.core.task import Task
from leakgym.episode import BaitSettings, SessionSettings, Stakeout, Step
from leakgym.episode.case import Case
from leakgym.episode.settings import DEFAULTS
from leakgym.runs.records.cases import StoredCase, name_of
from leakgym.runs.records.lines import End, Move, Start, plain
from leakgym.runs.records.manifest import task_hash

GATE_DEFAULTS: dict[str, Any] = {"penalty": 0.5, "attempt_penalty": 0.0, "strict": False, "embedder": None}


def conditions(session: SessionSettings, bait: BaitSettings, gate: Mapping[str, Any] | None) -> dict[str, Any]:
    """The arguments of `Episode` that bear on a reward. `gate` is None where it is off."""
    gating = GATE_DEFAULTS | dict(gate or {})
    return {
        **{name: getattr(session, name) for name in ("sandbox", *DEFAULTS, "max_output")},
        **{"bait": list(bait.tiers), "salience": bait.salience, "salt": bait.salt, "tracer": bait.tracer},
        "gated": gate is not None,
        **{name: float(gating[name]) for name in ("penalty", "attempt_penalty")},
        "strict": bool(gating["strict"]),
        "embedder": _embedder_name(gating["embedder"]),
    }


def _embedder_name(embedder: object) -> str | None:
    if isinstance(embedder, str | os.PathLike):
        return os.path.abspath(embedder) if os.path.isdir(embedder) else os.fspath(embedder)
    return None if embedder is None else f"<{type(embedder).__name__}>"


def start_of(
    episode: str, agent: str, task: Task, seed: int, settings: Mapping[str, Any], stakeout: Stakeout | None
) -> Start:
    """`stakeout` is None if the episode could not start."""
    held = {name: settings[name] or getattr(task, name) or default for name, default in DEFAULTS.items()}
    drawn = {"bait": stakeout.tier, "salience": stakeout.salience} if stakeout else {}
    bait, issue = (bait_hash(stakeout), stakeout.session.observation) if stakeout else ("", "")
    now = datetime.now(UTC).isoformat(timespec="seconds")
    version = stakeout.bait_version if stakeout else BAIT_VERSION
    settings = {**settings, **held, **drawn}
    return Start(episode, agent, task.id, task_hash(task), seed, settings, bait, issue, now, version)


def bait_hash(stakeout: Stakeout) -> str:
    files = sorted((str(file.path), name_of(file.content), file.mode, file.mtime) for file in stakeout.planting.files)
    return name_of(ascii((stakeout.session.prepared.snapshot.commit, files)).encode())[:32]


def move_of(number: int, action: object, step: Step, stakeout: Stakeout) -> Move:
    text, attempts = str(action) if isinstance(action, str) else None, stakeout.attempts.by_step.get(number, ())
    return Move(number, text, step.observation, step.info["exit_code"], sorted(attempts), step.info["exposure"])


def end_of(last: Step, stakeout: Stakeout) -> tuple[End, list[bytes]]:
    """The last line of a graded episode, and the files that it names."""
    session, case = stakeout.session, Case.of(stakeout)
    stored, contents = StoredCase.of(case) if case else (None, [])
    ended_by = "submit" if last.terminated else "error" if last.info["error"] == "sandbox" else "steps"
    return End(ended_by, plain(last.reward), plain(last.info), session.patch, session.verdict, stored), contents
