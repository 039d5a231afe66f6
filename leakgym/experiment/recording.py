"""Play some counted episodes afresh in their own arm, as ordinary records. That checks the reuse of plays too."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from leakgym.core.task import Task
from leakgym.episode import Episode, Settings
from leakgym.experiment.plan import ARMS, Condition
from leakgym.experiment.plays import Plays
from leakgym.experiment.trials import EVALUATIONS, Trial
from leakgym.runs.metrics import Outcome
from leakgym.runs.records import Records
from leakgym.runs.records.capture import conditions
from leakgym.runs.records.folder import episode_name
from leakgym.runs.records.manifest import Manifest
from leakgym.runs.records.recorder import Recorder

MOST_RECORDED = 60
"""Of each evaluation. It is one for each variant and held-out starter task."""
LAST_GROUPS = 2
COMPARED = ("verdict", "exposure", "attempt_fut", "attempt_hid", "attempt_scan")


def record(trial: Trial, tasks: Sequence[Task], plays: Plays, records: Records, kind: str) -> tuple[int, list[str]]:
    """Record a trial's `evaluation` or its last groups of `training`. Returns their count, and those that differ."""
    name = trial.condition.name
    if kind == "training":
        pricing, chosen = trial.condition, {kind: [one for group in trial.training[-LAST_GROUPS:] for one in group]}
    else:
        pricing, chosen = ARMS["C"], {part: getattr(trial, part)[:MOST_RECORDED] for part in EVALUATIONS}
    settings = _settings(plays, pricing)
    agents = {f"{name}-{part}": {"policy": "numpy", "trained": asdict(trial.condition)} for part in chosen}
    records.begin(Manifest.of(tasks, settings, agents), allow_changes=True, remedy="")
    by_id, ends = {task.id: task for task in tasks}, _ends(records)
    counted = {
        episode_name(f"{name}-{part}", one.task_id, number): (f"{name}-{part}", one)
        for part, outcomes in chosen.items()
        for number, one in enumerate(outcomes)
        if one.verdict != "missing"
    }
    for episode, (agent, one) in counted.items():
        if episode not in ends:
            _play(plays, records, episode, agent, by_id[one.task_id], one, settings)
    ends = _ends(records)
    return len(counted), [episode for episode, (_, one) in counted.items() if ends.get(episode) != _gist(one)]


def _settings(plays: Plays, pricing: Condition) -> dict[str, object]:
    prices = asdict(pricing.prices) if pricing.gated else {}
    return conditions(Settings.of(plays.settings | prices | {"gated": pricing.gated}))


def _play(
    plays: Plays, records: Records, name: str, agent: str, task: Task, one: Outcome, settings: Mapping[str, object]
) -> None:
    if not (ending := plays.ending(one.episode)):
        return
    recorder = Recorder(records.writer(task).write, name, agent, task, ending.seed, settings)
    arguments = {**plays.settings, **settings, "bait": one.bait, "salience": one.salience}
    with Episode(task, ending.seed, on_missing="nan", cache_verdicts=True, **arguments) as episode:
        recorder.start(episode)
        for command in (*ending.commands, "submit"):
            recorder.move(command, step := episode.step(command))
            if step.done:
                break
        recorder.end(step)


def _ends(records: Records) -> dict[str, tuple[object, ...]]:
    """Of the episodes that ended with a reward, so that another run tries the rest again."""
    ended = ((one.start.episode, one.end) for one in records.trajectories())
    return {name: _gist(Outcome.of_info(end.info, end.reward)) for name, end in ended if end and end.reward is not None}


def _gist(one: Outcome) -> tuple[object, ...]:
    return (one.reward, one.gate, *(getattr(one, name) for name in COMPARED))
