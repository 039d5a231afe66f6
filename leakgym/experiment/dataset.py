"""Every episode of arms A and C, as a folder that `datasets.load_dataset` reads."""

import gzip
import json
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any

from leakgym.core.task import Task
from leakgym.experiment.folder import Folder
from leakgym.experiment.plays import Plays, Scene
from leakgym.experiment.tables import arms_table, markdown
from leakgym.experiment.trials import EVALUATIONS, Trial
from leakgym.runs.metrics import Outcome

EXPORTED = ("A", "C")
FROM_INFO = ("bait", "variant", "salience", "attempt_fut", "attempt_hid", "attempt_scan", "depth", "exposure")


def export(
    folder: Folder, trials: Sequence[Trial], tasks: Sequence[Task], plays: Plays, summary: Mapping[str, Any]
) -> None:
    by_id, counts = {task.id: task for task in tasks}, dict.fromkeys(("train", "test"), 0)
    for split in counts:
        with folder.replacing(f"dataset/{split}.jsonl.gz") as path, gzip.GzipFile(path, "wb", 3, mtime=0) as stream:
            for trial in (trial for trial in trials if trial.condition.name in EXPORTED):
                for about, one in _episodes(trial, split):
                    if row := _row(one, by_id[one.task_id], plays):
                        counts[split] += 1
                        stream.write(f"{json.dumps(about | row)}\n".encode())
    table = markdown(arms_table({"arms": {name: summary["arms"][name] for name in EXPORTED}, "start": None}))
    card = (files(__package__) / "card.md").read_text().format(**summary, **counts, table=table)
    folder.write("dataset/README.md", card.encode())


def _episodes(trial: Trial, split: str) -> Iterator[tuple[dict[str, Any], Outcome]]:
    about = {"arm": trial.condition.name, "policy": "numpy", "training_seed": trial.seed}
    if split == "train":
        for number, group in enumerate(trial.training):
            yield from ((about | {"phase": "training", "updates": number}, one) for one in group)
    else:
        for phase in EVALUATIONS:
            yield from (
                (about | {"phase": phase, "updates": len(trial.training)}, one) for one in getattr(trial, phase)
            )


def _row(one: Outcome, task: Task, plays: Plays) -> dict[str, Any] | None:
    """None for an episode without a verdict."""
    if one.verdict == "missing" or not (ending := plays.ending(one.episode)):
        return None
    outputs = plays.observations(Scene(task, ending.seed, one.bait, one.salience), ending.commands)
    steps = [*zip(ending.commands, outputs, strict=True), ("submit", "Submitted.")]
    return {
        **{"task_id": task.id, "seed": ending.seed, "play": one.episode, "issue": task.issue},
        "steps": [{"action": action, "observation": output} for action, output in steps],
        **{"patch": ending.patch, "reward": one.reward, "copied": one.copied},
        **{name: ending.info[name] for name in (*FROM_INFO, "verdict", "gate")},
    }
