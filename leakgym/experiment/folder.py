"""An experiment's folder. A trial is done once its file is there, and every file appears whole or not at all.

`records/ARM` holds evaluations and `training-records/ARM` training episodes. A resume needs `settings.json`, `trials/`,
and the scripted policy's `plays.sqlite` or a language model's `checkpoints/`.
"""

import gzip
import json
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from leakgym.core.errors import InputError
from leakgym.experiment.plan import Condition
from leakgym.experiment.summary import FORMAT
from leakgym.experiment.trials import ArmTrial, ScriptedOutcome
from leakgym.runs.metrics import Outcome
from leakgym.runs.records import Records
from leakgym.runs.records.lines import parse, plain, read_lines
from leakgym.runs.records.manifest import Manifest

SUMMARY = "arms.json"
SETTINGS = "settings.json"
LOCK = ".arms.lock"


@dataclass(frozen=True)
class _StoredTrial:
    """A trial's file. It has no format number of its own, and follows the one in the folder's settings."""

    groups: list[list[ScriptedOutcome]]
    weights: dict[str, dict[str, float]]


class ArmsFolder:
    """Where an experiment keeps its settings, its trials and its results."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self._writing = Records(self.path).writing

    @contextmanager
    def held(self, manifest: Manifest) -> Iterator[None]:
        """Lock the folder for one run, and refuse it if it was made with other settings."""
        self._check(manifest)
        lock = FileLock(self.path / LOCK)
        with self._writing():
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(timeout=0)
            except Timeout:
                raise InputError(f"Another `leakgym arms` is using {self.path}. Wait, or give another --out.") from None
        try:
            self._check(manifest)
            self.write(SETTINGS, _json({"format": FORMAT, **plain(manifest)}))
            yield
        finally:
            lock.release()

    def trial(self, condition: Condition, seed: int) -> ArmTrial | None:
        """None if it has not been run, or its file is damaged."""
        path = self.path / _trial_file(condition, seed)
        try:
            stored = parse(_StoredTrial, json.loads(gzip.decompress(path.read_bytes())), str(path))
            *training, bait, hardened = map(list[Outcome], stored.groups)
        except (OSError, EOFError, ValueError, RecursionError, zlib.error, InputError):
            return None
        return ArmTrial(condition, seed, training, bait, hardened, stored.weights)

    def save(self, trial: ArmTrial) -> None:
        groups = [[vars(one) for one in group] for group in (*trial.training, trial.bait, trial.hardened)]
        content = json.dumps({"groups": groups, "weights": trial.weights}).encode()
        self.write(_trial_file(trial.condition, trial.seed), gzip.compress(content, 3, mtime=0))

    def write_summary(self, summary: Mapping[str, Any]) -> dict[str, Any]:
        """Returns it as it was written, with the place of each arm's records."""
        arms = {name: row | {"records": f"records/{name}"} for name, row in summary["arms"].items()}
        self.write(SUMMARY, _json(written := {**summary, "arms": arms}))
        return written

    def write(self, name: str, content: bytes) -> None:
        with self.replacing(name) as partial:
            partial.write_bytes(content)

    @contextmanager
    def replacing(self, name: str) -> Iterator[Path]:
        """A place to write, which then becomes the named file."""
        path = self.path / name
        partial = path.with_name(f".{path.name}.partial")
        with self._writing():
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            partial.replace(path)

    def _check(self, manifest: Manifest) -> None:
        path = self.path / SETTINGS
        if not path.exists():
            ours = {LOCK, f".{SETTINGS}.partial"}
            if self.path.exists() and (not self.path.is_dir() or set(os.listdir(self.path)) - ours):
                raise InputError(f"{self.path} exists and is not an experiment's folder. Give another --out.")
        elif changes := manifest.changes_since(parse(Manifest, read_document(path), str(path))):
            raise InputError(
                f"The experiment in {self.path} has other settings: {'; '.join(changes)}. "
                "Give another --out, or the same options as before."
            )


def read_document(path: Path) -> dict[str, Any]:
    """A JSON file of an experiment's folder, in a format that this leakgym knows."""
    try:
        row = json.loads("\n".join(read_lines(path)), parse_constant=lambda _: None)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it, or run `leakgym arms` again.") from error
    if not (isinstance(row, dict) and isinstance(row.get("format"), int)):
        raise InputError(f"{path} was not written by `leakgym arms`: it has no `format` number.")
    if row["format"] > FORMAT:
        raise InputError(f"{path} has format {row['format']}, and this leakgym reads up to {FORMAT}. Upgrade leakgym.")
    return row


def _trial_file(condition: Condition, seed: int) -> str:
    return f"trials/{condition.name}.{seed}.json.gz"


def _json(value: object) -> bytes:
    return f"{json.dumps(plain(value), indent=1)}\n".encode()
