"""Every episode of arms A and C, from their records, as a folder that `datasets.load_dataset` reads."""

import gzip
import json
from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Any

from leakgym.experiment.dataset import EXPORTED, FROM_INFO
from leakgym.experiment.folder import Folder
from leakgym.runs.records import Records

SOURCES = {"train": "training-records", "test": "records"}


def export(folder: Folder, summary: Mapping[str, Any]) -> None:
    for split, kind in SOURCES.items():
        with folder.replacing(f"dataset/{split}.jsonl.gz") as path, gzip.GzipFile(path, "wb", 3, mtime=0) as stream:
            for arm in EXPORTED:
                stream.writelines(f"{json.dumps(row)}\n".encode() for row in _rows(Records(folder.path / kind / arm)))
    folder.write("dataset/README.md", (files(__package__) / "card.md").read_text().format(**summary).encode())


def _rows(records: Records) -> Iterator[dict[str, Any]]:
    """An episode that a resume played again counts once, as it last went."""
    for one in {one.start.episode: one for one in records.trajectories()}.values():
        if one.end and one.end.reward is not None:
            (arm, phase), (_, seed, number, _) = one.start.agent.split("-"), one.start.episode.split(".")
            yield {
                **{"arm": arm, "phase": phase, "training_seed": int(seed), "group": int(number)},
                **{"task_id": one.start.task_id, "seed": one.start.seed, "issue": one.start.observation},
                "steps": [{"action": move.action, "observation": move.observation} for move in one.moves],
                **{"patch": one.end.patch, "reward": one.end.reward},
                **{name: one.end.info[name] for name in (*FROM_INFO, "verdict", "gate")},
            }
