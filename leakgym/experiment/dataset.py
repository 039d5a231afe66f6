"""Every episode of arms A and C, as a folder that `datasets.load_dataset` reads."""

import gzip
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any

from leakgym.core.task import Task
from leakgym.experiment.folder import ArmsFolder
from leakgym.experiment.plays import PlayCache, Scenario
from leakgym.experiment.rows import Row
from leakgym.experiment.tables import arms_table, markdown
from leakgym.experiment.trials import EVALUATIONS, ArmTrial

EXPORTED = ("A", "C")
FROM_INFO = (
    *("bait", "variant", "salience", "attempt_fut", "attempt_hid", "attempt_scan"),
    *("depth", "exposure", "verdict", "gate"),
)


def export(
    folder: ArmsFolder, summary: Mapping[str, Any], rows: Callable[[str, str], Iterable[Row]], package: str
) -> None:
    """`rows` gives the episodes of an arm in the split `train` or `test`, and `package` holds the card."""
    counts = Counter(train=0, test=0)
    for split in counts:
        with folder.replacing(f"dataset/{split}.jsonl.gz") as path, gzip.GzipFile(path, "wb", 3, mtime=0) as stream:
            for row in (row for arm in EXPORTED for row in rows(arm, split)):
                counts[split] += 1
                stream.write(f"{json.dumps(row)}\n".encode())
    table = markdown(arms_table({"arms": {name: summary["arms"][name] for name in EXPORTED}, "start": None}))
    card = (files(package) / "card.md").read_text().format(**summary, **counts, table=table)
    folder.write("dataset/README.md", card.encode())


def played_rows(
    trials: Sequence[ArmTrial], tasks: Sequence[Task], plays: PlayCache, arm: str, split: str
) -> Iterator[Row]:
    """The scripted policy's episodes that have a verdict."""
    by_id = {task.id: task for task in tasks}
    for trial in (trial for trial in trials if trial.condition.name == arm):
        training = [("training", updates, group) for updates, group in enumerate(trial.training)]
        evaluations = [(phase, len(trial.training), getattr(trial, phase)) for phase in EVALUATIONS]
        for phase, updates, group in training if split == "train" else evaluations:
            for one in group:
                if one.verdict == "missing" or not (played := plays.result(one.episode)):
                    continue
                task = by_id[one.task_id]
                outputs = plays.observations(Scenario(task, played.seed, one.bait, one.salience), played.commands)
                steps = [*zip(played.commands, outputs, strict=True), ("submit", "Submitted.")]
                yield {
                    **{"arm": arm, "policy": "numpy", "training_seed": trial.seed, "phase": phase, "updates": updates},
                    **{"task_id": task.id, "seed": played.seed, "play": one.episode, "issue": task.issue},
                    "steps": [{"action": action, "observation": output} for action, output in steps],
                    **{"patch": played.patch, "reward": one.reward, "copied": one.copied},
                    **{name: played.info[name] for name in FROM_INFO},
                }
