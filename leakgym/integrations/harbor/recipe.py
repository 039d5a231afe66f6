"""The one file of an exported task that holds its answer. Harbor sends it to no container."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from leakgym.core.errors import InputError
from leakgym.core.task import Task
from leakgym.episode import SandboxSettings
from leakgym.episode.prepared import PreparedTask, prepare
from leakgym.episode.settings import BAIT_ARGUMENTS, GATE_ARGUMENTS
from leakgym.runs.records.lines import FORMAT, parse, read_lines, require_known_format
from leakgym.runs.records.manifest import task_hash, task_row

NAME = "leakgym.json"
VERIFIER_ARGUMENTS = ("verdict_timeout", "memory", "cache_dir")
ARGUMENTS = (*BAIT_ARGUMENTS, *GATE_ARGUMENTS, *VERIFIER_ARGUMENTS, "gated")


@dataclass(frozen=True)
class Recipe:
    """A task, a seed and arguments of `Episode`, which together decide the bait."""

    task: Task
    seed: int
    arguments: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> "Recipe":
        path = folder / NAME
        if not path.is_file():
            raise InputError(f"{folder} has no {NAME}. Make the task with leakgym.integrations.harbor.export_tasks.")
        try:
            row = json.loads("\n".join(read_lines(path)))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is damaged ({error}). Export the task again.") from error
        require_known_format(row, str(path))
        return parse(cls, row, str(path))

    def text(self) -> str:
        row = {"format": FORMAT, "task": task_row(self.task), "seed": self.seed, "arguments": self.arguments}
        return f"{json.dumps(row, indent=2)}\n"

    def among(self, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: self.arguments[name] for name in names if name in self.arguments}

    @property
    def settings(self) -> SandboxSettings:
        """Docker, so that the hidden tests run on the image that the agent worked in."""
        return SandboxSettings("docker", **self.among(VERIFIER_ARGUMENTS))

    @property
    def image_name(self) -> str:
        """The same on every machine, whatever that machine builds."""
        return f"leakgym-harbor:{task_hash(self.task)}"

    def prepare(self) -> PreparedTask:
        return prepare(self.task, self.settings)
