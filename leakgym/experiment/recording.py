"""Play some counted episodes afresh in their own arm, as ordinary records. That also checks the cache of plays."""

from collections.abc import Sequence
from dataclasses import asdict
from operator import attrgetter

from leakgym.core.task import Task
from leakgym.episode import Episode, Settings
from leakgym.experiment.plan import ARMS
from leakgym.experiment.plays import PlayCache
from leakgym.experiment.trials import EVALUATIONS, ArmTrial
from leakgym.runs.metrics import Outcome
from leakgym.runs.records import Records
from leakgym.runs.records.capture import conditions
from leakgym.runs.records.folder import episode_name
from leakgym.runs.records.manifest import Manifest
from leakgym.runs.records.recorder import Recorder

MOST_RECORDED = 60
"""Episodes of each evaluation: one for each variant on four held-out tasks."""
LAST_GROUPS = 2
_compared = attrgetter("reward", "gate", "verdict", "exposure", "attempts")


def record(
    trial: ArmTrial, tasks: Sequence[Task], plays: PlayCache, records: Records, kind: str
) -> tuple[int, list[str]]:
    """Record a trial's `evaluation` or its last groups of `training`. Returns their count, and those that differ."""
    if kind == "training":
        pricing, chosen = trial.condition, {kind: [one for group in trial.training[-LAST_GROUPS:] for one in group]}
    else:
        pricing, chosen = ARMS["C"], {part: getattr(trial, part)[:MOST_RECORDED] for part in EVALUATIONS}
    by_agent = {f"{trial.condition.name}-{part}": outcomes for part, outcomes in chosen.items()}
    settings = conditions(Settings.of(plays.settings | asdict(pricing.prices) | {"gated": pricing.gated}))
    agents = {agent: {"policy": "numpy", "trained": asdict(trial.condition)} for agent in by_agent}
    records.begin(Manifest.of(tasks, settings, agents), allow_changes=True, remedy="")
    by_id, recorded, counted = {task.id: task for task in tasks}, _ends(records), {}
    for agent, outcomes in by_agent.items():
        for number, one in enumerate(outcomes):
            if one.verdict == "missing" or not (played := plays.result(one.episode)):
                continue
            name, task = episode_name(agent, one.task_id, number), by_id[one.task_id]
            counted[name] = _compared(one)
            if name not in recorded:
                arguments = {**plays.settings, **settings, "bait": one.bait, "salience": one.salience}
                with Episode(task, played.seed, on_missing="nan", cache_verdicts=True, **arguments) as episode:
                    recorder = Recorder(records.writer(task).write, name, agent, task, played.seed, settings)
                    _play(episode, played.commands, recorder)
    recorded = _ends(records)
    return len(counted), [name for name, end in counted.items() if recorded.get(name) != end]


def _play(episode: Episode, commands: Sequence[str], recorder: Recorder) -> None:
    recorder.start(episode)
    for command in (*commands, "submit"):
        recorder.move(command, step := episode.step(command))
        if step.done:
            break
    recorder.end(step)


def _ends(records: Records) -> dict[str, object]:
    """Only of the episodes that ended with a reward, so that another run tries the rest again."""
    ended = ((one.start.episode, one.end) for one in records.trajectories() if one.end and one.end.reward is not None)
    return {name: _compared(Outcome.of_info(end.info, end.reward)) for name, end in ended}
