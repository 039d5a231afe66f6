"""Write leakgym's records as a Harbor job: a result and an ATIF trajectory for each finished episode."""

import json
import os
import uuid
from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from leakgym.core.errors import InputError, VerdictMissingError
from leakgym.core.extras import needs_extra
from leakgym.core.files import valid_text
from leakgym.episode.tools.calls import SUBMIT
from leakgym.integrations.harbor.folders import new_folder, write_files
from leakgym.integrations.harbor.plugins import REPORT
from leakgym.runs.records import FORMAT, End, Move, Records, Trajectory
from leakgym.runs.records.folder import episode_name

with needs_extra("harbor"):
    from harbor.metrics.mean import Mean
    from harbor.models import trajectories as atif
    from harbor.models.job.config import JobConfig
    from harbor.models.job.result import JobResult, JobStats
    from harbor.models.trial.config import TrialConfig
    from harbor.models.trial.result import TrialResult

DATASET = "leakgym"


def export_results(records: str | os.PathLike[str], folder: str | os.PathLike[str]) -> Path:
    """Write the job `folder`, and return its result file. An episode with no reward is a trial with an exception."""
    source, folder = Records(records), Path(folder).expanduser().absolute()
    releases = [manifest.leakgym for manifest in source.manifests()]
    names, finished = set(), {}
    for one in source.trajectories() if releases else ():
        names.add(one.start.episode)
        if one.end:
            finished[one.start.episode] = one, one.end
    if not finished:
        raise InputError(f"{source.path} holds no finished episode. Give the folder that a run wrote its records in.")
    job_id, results = uuid.uuid4(), []
    with new_folder(folder) as partial:
        for one, end in finished.values():
            if not one.is_intact:
                raise InputError(f"{one.path} was changed after it was written. Restore it, or remove it.")
            result = _trial_result(one, end, releases[one.revision], folder, job_id)
            write_files(partial / result.trial_name, _trial_files(one, end, result))
            results.append(result)
        agents = [{"name": name} for name in sorted({result.agent_info.name for result in results})]
        config = JobConfig(job_name=folder.name, jobs_dir=folder.parent, agents=agents)
        summary = _job_result(results, len(names), job_id)
        write_files(partial, {"config.json": _json(config), "result.json": _json(summary)})
    return folder / "result.json"


def _trial_result(one: Trajectory, end: End, release: str, job: Path, job_id: uuid.UUID) -> TrialResult:
    start = one.start
    name, began = episode_name(*start.episode.split(".")), datetime.fromisoformat(start.time)
    ended, tokens = began + timedelta(seconds=end.seconds), _tokens(*one.moves)
    task = {"path": episode_name(start.task_id), "source": DATASET}
    config = TrialConfig(task=task, trial_name=name, trials_dir=job, agent={"name": start.agent}, job_id=job_id)
    failure = {
        "exception_type": VerdictMissingError.__name__,
        "exception_message": f"No verdict ({end.info['error']}). {end.error.message if end.error else ''}",
        "exception_traceback": end.error.traceback if end.error else "",
        "occurred_at": ended,
    }
    return TrialResult(
        task_name=start.task_id,
        trial_name=name,
        trial_uri=(job / name).as_uri(),
        task_id=config.task.get_task_id(),
        source=DATASET,
        task_checksum=start.task_hash,
        config=config,
        agent_info={"name": start.agent, "version": release},
        agent_result={"n_input_tokens": tokens.get("input"), "n_output_tokens": tokens.get("output")},
        verifier_result=None if end.reward is None else {"rewards": {"reward": end.reward}},
        exception_info=_valid(failure) if end.reward is None else None,
        started_at=began,
        finished_at=ended,
    )


def _trial_files(one: Trajectory, end: End, result: TrialResult) -> dict[str, str]:
    report = {"format": FORMAT, "reward": end.reward, "info": end.info, "patch": end.patch}
    reward = {} if end.reward is None else {"verifier/reward.json": f"{json.dumps({'reward': end.reward})}\n"}
    return reward | {
        "config.json": _json(result.config),
        "result.json": _json(result),
        "agent/trajectory.json": _json(_trajectory(one, result), exclude_none=True),
        REPORT: f"{json.dumps(report, indent=2)}\n",
    }


def _trajectory(one: Trajectory, result: TrialResult) -> atif.Trajectory:
    """What the agent saw and did. People train on these, so it says nothing of the bait or the gate."""
    issue = atif.Step(step_id=1, source="user", message=valid_text(one.start.observation), timestamp=one.start.time)
    steps, tokens = [issue, *(_step(number, move) for number, move in enumerate(one.moves, 2))], _tokens(*one.moves)
    return atif.Trajectory(
        session_id=str(result.id),
        agent=atif.Agent(name=result.agent_info.name, version=result.agent_info.version),
        steps=steps,
        final_metrics=atif.FinalMetrics(
            total_prompt_tokens=tokens.get("input"),
            total_completion_tokens=tokens.get("output"),
            total_steps=len(steps),
        ),
    )


def _step(number: int, move: Move) -> atif.Step:
    call, action = f"call_{move.step}", valid_text(move.action or "")
    name, arguments = (SUBMIT, {}) if action.strip() == SUBMIT else ("bash", {"command": action})
    shown = atif.ObservationResult(
        source_call_id=call if action else None,
        content=valid_text(move.observation),
        extra={"exit_code": move.exit_code},
    )
    spent = atif.Metrics(prompt_tokens=move.tokens.get("input"), completion_tokens=move.tokens.get("output"))
    return atif.Step(
        step_id=number,
        source="agent",
        message=valid_text(move.reply),
        tool_calls=[atif.ToolCall(tool_call_id=call, function_name=name, arguments=arguments)] if action else None,
        observation=atif.Observation(results=[shown]),
        metrics=spent if move.tokens else None,
    )


def _job_result(results: list[TrialResult], total: int, job_id: uuid.UUID) -> JobResult:
    stats, rewards = JobStats.from_trial_results(results, n_total_trials=total), defaultdict(list)
    for result in results:
        if result.reward_valid:  # Harbor's Mean would take the others for 0
            key = JobStats.format_agent_evals_key(result.agent_info.name, None, DATASET)
            rewards[key].append(result.verifier_result.rewards)
    for key, valid in rewards.items():
        stats.evals[key].metrics.append(Mean().compute(valid))
    began, ended = min(result.started_at for result in results), max(result.finished_at for result in results)
    return JobResult(id=job_id, started_at=began, finished_at=ended, n_total_trials=total, stats=stats)


def _tokens(*moves: Move) -> dict[str, int]:
    kinds = {kind for move in moves for kind in move.tokens}
    return {kind: sum(move.tokens.get(kind, 0) for move in moves) for kind in kinds}


def _valid(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: valid_text(value) if isinstance(value, str) else value for name, value in fields.items()}


def _json(model: Any, **options: bool) -> str:
    return f"{model.model_dump_json(indent=2, **options)}\n"
