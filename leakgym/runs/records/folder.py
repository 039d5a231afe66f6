"""A folder of records. Each try at an episode has its own file, so writers need no lock and nothing is rewritten."""

import json
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock

from leakgym.core.errors import InputError, LeakgymError
from leakgym.core.task import Task
from leakgym.runs.records.cases import name_of
from leakgym.runs.records.lines import (
    FORMAT,
    Checksum,
    End,
    Line,
    Start,
    Trajectory,
    as_row,
    parse,
    plain,
    read_lines,
    read_trajectory,
    require_known_format,
)
from leakgym.runs.records.manifest import Manifest, task_hash, task_row


class RecordError(LeakgymError, RuntimeError):
    """A record cannot be written. It stops a run, since going on would lose episodes."""


class Records:
    """The episodes in a folder, and the manifest that they ran under."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.path = Path(folder).expanduser().absolute()
        self._manifest = self.path / "manifest.json"
        self.revision = 0
        """The number of the manifest that `begin` settled on."""

    def manifests(self) -> list[Manifest]:
        """Oldest first; none in a new folder."""
        if not self._manifest.exists():
            return []
        row = _read_json(self._manifest)
        require_known_format(row, str(self._manifest))
        earlier = parse(list[Manifest], row.get("earlier", ()), str(self._manifest))
        return [*earlier, parse(Manifest, row, str(self._manifest))]

    def check(self, manifest: Manifest, *, allow_changes: bool, remedy: str) -> list[Manifest]:
        """The manifests as they will be once `manifest` is in use. It writes nothing."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, and records need a folder. Give another path.")
        manifests = self.manifests()
        if not manifests:
            return [manifest]
        changes = manifest.changes_since(manifests[-1])
        if changes and not allow_changes:
            raise InputError(
                f"The episodes in {self.path} ran under other conditions: {'; '.join(changes)}. "
                f"Use a new folder, or {remedy} to mix old and new episodes."
            )
        manifest = replace(manifest, agents=manifests[-1].agents | manifest.agents)
        return manifests if manifest == manifests[-1] else [*manifests, manifest]

    def begin(self, manifest: Manifest, *, allow_changes: bool, remedy: str) -> None:
        """Make the folder, or go on in it."""
        self.check(manifest, allow_changes=allow_changes, remedy=remedy)
        with self.writing():
            for name in ("episodes", "tasks", "files"):
                (self.path / name).mkdir(parents=True, exist_ok=True)
            with FileLock(self.path / ".manifest.lock"):  # the members of a vector env start together
                *earlier, current = self.check(manifest, allow_changes=allow_changes, remedy=remedy)
                row = {"format": FORMAT, **plain(current), "earlier": plain(earlier)}
                _write_whole(self._manifest, f"{json.dumps(row, indent=2)}\n".encode())
        self.revision = len(earlier)

    def trajectories(self) -> Iterator[Trajectory]:
        """Every try at every episode, finished or not. An episode's later tries come later."""
        paths = sorted((self.path / "episodes").glob("[!.]*.jsonl"), key=_in_order)
        return filter(None, map(read_trajectory, paths))

    def task(self, name: str) -> Task:
        path = self.path / "tasks" / f"{_hex(name)}.json"
        row = _read_json(path)
        require_known_format(row, str(path))
        return parse(Task, row, str(path))

    def content(self, name: str) -> bytes:
        path = self.path / "files" / _hex(name)
        with suppress(OSError):
            if name_of(content := path.read_bytes()) == name:
                return content
        raise InputError(f"{path} is absent or was changed. Restore it, and copy a run's folder as a whole.")

    def writer(self, task: Task) -> "EpisodeWriter":
        with self.writing():
            row = json.dumps({"format": FORMAT, **task_row(task)}, indent=2)
            _write_whole(self.path / "tasks" / f"{task_hash(task)}.json", f"{row}\n".encode())
        return EpisodeWriter(self)

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RecordError(
                f"Cannot write records in {self.path}: {error.strerror}. Free some space, or choose a folder that you "
                "can write to. What was recorded so far is kept."
            ) from error


class EpisodeWriter:
    """Hands each line to the kernel as it comes, so a killed process loses none, and waits for the disk at the end."""

    def __init__(self, records: Records) -> None:
        self._records, self._checksum = records, Checksum()
        self.path: Path

    def write(self, line: Line | bytes) -> None:
        """Bytes are a file that the `end` line will name."""
        with self._records.writing():
            if isinstance(line, bytes):
                _write_whole(self._records.path / "files" / name_of(line), line)
                return
            row = as_row(line)
            if isinstance(line, Start):
                row = {"type": "start", "format": FORMAT, "manifest": self._records.revision} | row
                self.path = self._new_file(line.episode)
            total = self._checksum.add(row)
            with self.path.open("a", encoding="ascii") as stream:
                stream.write(f"{json.dumps(row | ({'checksum': total} if isinstance(line, End) else {}))}\n")
                if isinstance(line, End):
                    stream.flush()
                    os.fsync(stream.fileno())

    def _new_file(self, episode: str) -> Path:
        for attempt in count(1):
            path = self._records.path / "episodes" / f"{episode}.{attempt}.jsonl"
            with suppress(FileExistsError):
                path.touch(exist_ok=False)
                break
        return path


def episode_name(*parts: object) -> str:
    """A name that is safe in a path, whatever characters a task's id holds."""
    return ".".join(re.sub(r"[^\w-]+", "_", str(part), flags=re.ASCII)[:80] for part in parts)


def _in_order(path: Path) -> tuple[str, int, str]:
    episode, _, attempt = path.stem.rpartition(".")
    return episode, len(attempt), attempt


def _hex(name: str) -> str:
    if not re.fullmatch(r"[0-9a-f]+", name):
        raise InputError(f"A record names the file {name!r:.80}, which is no hash. Restore the record.")
    return name


def _read_json(path: Path) -> Any:
    try:
        return json.loads("\n".join(read_lines(path)))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it, or use a new folder.") from error


def _write_whole(path: Path, content: bytes) -> None:
    with suppress(FileNotFoundError):
        if path.read_bytes() == content:
            return
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    with partial.open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())
    partial.replace(path)
