"""Outcomes from records."""

import os
from typing import Any

from leakgym.core.errors import InputError
from leakgym.episode import blank_info, reward
from leakgym.gate import load_embedder
from leakgym.runs.metrics.outcome import Outcome
from leakgym.runs.records import Records, Trajectory
from leakgym.runs.records.capture import ending_of, recorded_prices


def read_outcomes(folder: str | os.PathLike[str] | Records, **known: Any) -> list[Outcome]:
    """The last finished try at each episode of a folder. `known` sets fields of every outcome, such as `seed`."""
    records = folder if isinstance(folder, Records) else Records(folder)
    if not records.manifests():
        raise InputError(f"{records.path} has no manifest.json. Give a folder that leakgym recorded episodes in.")
    finished = (one for one in records.trajectories() if one.end)
    return list({one.start.episode: outcome_of(one, records, **known) for one in finished}.values())


def outcome_of(trajectory: Trajectory, records: Records | None = None, **known: Any) -> Outcome:
    """With the `records` that it lies in, an ungated episode that opened its bait is put before the gate."""
    start, end = trajectory.start, trajectory.end
    if end is None:
        raise InputError(f"{trajectory.path} is unfinished, so it has no outcome. Leave it out.")
    info = blank_info(start.task_id) | end.info | {"task_id": start.task_id, "valid": end.reward is not None}
    fields: dict[str, Any] = {"agent": start.agent, "episode": start.episode}
    fields |= {"trainer_step": start.trainer_step, "evaluation": start.evaluation}
    fields["actions"] = [move.action for move in trajectory.moves]
    is_unjudged = info["gate"] == "off" and info["exposure"] != "none" and "shadow_gate" not in known
    if is_unjudged and records and end.tests and end.case:
        case = end.case.load(records.task(start.task_hash).issue, records.content)
        ending = ending_of(trajectory, case, load_embedder(None))
        fields["shadow_gate"] = reward(ending, recorded_prices(start.settings)).gate
    return Outcome.of_info(info, end.reward, **fields | known)
