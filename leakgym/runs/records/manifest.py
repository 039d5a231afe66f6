"""What a folder's episodes ran under, so that rewards of two kinds are not mixed by accident."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import lru_cache
from pathlib import Path
from typing import Any

from leakgym.bait import BAIT_VERSION
from leakgym.core import __version__
from leakgym.core.files import without_credentials
from leakgym.core.gitcmd import read_folder
from leakgym.core.task import Task
from leakgym.gate import GATE_VERSION, THRESHOLDS
from leakgym.runs.records.cases import name_of
from leakgym.runs.records.lines import plain

PLACES = ("repo", "image", "tests_folder", "solution_folder")


@dataclass(frozen=True)
class Manifest:
    """Everything but the seed and the actions that decides a reward."""

    leakgym: str
    gate_version: int
    thresholds: dict[str, float]
    tasks_hash: str
    settings: dict[str, Any]
    agents: dict[str, Any] = field(default_factory=dict)
    bait_version: int | None = None
    marks_version: int | None = None
    """Format 1 has this in place of `bait_version`."""

    @classmethod
    def of(cls, tasks: Iterable[Task], settings: Mapping[str, Any], agents: Mapping[str, Any]) -> "Manifest":
        tasks_hash = _hash(sorted(map(task_hash, tasks)))
        thresholds = plain(asdict(THRESHOLDS))
        return cls(__version__, GATE_VERSION, thresholds, tasks_hash, plain(settings), plain(agents), BAIT_VERSION)

    def changes_since(self, earlier: "Manifest") -> list[str]:
        """A new release or a new agent is no change by itself."""
        shared = self.agents.keys() & earlier.agents.keys()
        old, new = (
            asdict(manifest) | {"leakgym": "", "agents": {name: manifest.agents[name] for name in shared}}
            for manifest in (earlier, self)
        )
        return list(_changes("", old, new))


def _changes(name: str, old: object, new: object) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from _changes(f"{name}.{key}".lstrip("."), old.get(key), new.get(key))
    elif old != new:
        values = "" if name.endswith(".salt") else f" from {json.dumps(old):.60} to {json.dumps(new):.60}"
        yield f"{name} changed{values}"


def task_row(task: Task) -> dict[str, Any]:
    """Defaults are left out, so that a release that adds a field keeps every hash."""
    given = {entry.name: value for entry in fields(task) if (value := getattr(task, entry.name)) != entry.default}
    row: dict[str, Any] = plain(given | {"repo": without_credentials(task.repo)})
    return row


@lru_cache(maxsize=1024)
def task_hash(task: Task) -> str:
    """A hash of the task's content without its paths, so that a task folder may move."""
    row = task_row(task)
    for name in PLACES:
        if os.path.isabs(place := row.get(name, "")):
            files = read_folder(Path(place)) if name != "repo" and os.path.isdir(place) else {}
            row[name] = {path: name_of(file.content) for path, file in files.items()}
    return _hash(row)


def _hash(value: object) -> str:
    return name_of(json.dumps(value, sort_keys=True).encode())[:32]
