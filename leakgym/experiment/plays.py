"""Real episodes, each played once. The same commands in the same scenario get what the real episode gave.

Prices change no observation and no verdict, so one ending serves every arm, and `leakgym.episode.reward` prices it.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from leakgym.attempts import reads_history
from leakgym.core.task import Task
from leakgym.episode import Ending, Episode, Info, reward
from leakgym.episode.ending import Reward
from leakgym.experiment.plan import Condition
from leakgym.runs.records.folder import RecordError
from leakgym.runs.records.lines import parse, plain
from leakgym.runs.records.manifest import task_hash

MOST_OUTPUT = 200_000
_reads_history = lru_cache(maxsize=4096)(reads_history)


@dataclass(frozen=True)
class Scenario:
    """All that an episode starts from."""

    task: Task
    seed: int
    bait: str
    salience: float

    @property
    def key(self) -> str:
        return _chained(task_hash(self.task), repr((self.seed, self.bait, self.salience)))


@dataclass(frozen=True)
class PlayResult:
    """How a real episode of `leakgym/Gated-v0` ended."""

    seed: int
    commands: list[str]
    info: Info
    patch: str
    read_history: bool
    ending: Ending

    def reward(self, condition: Condition) -> Reward:
        """What that condition's env pays for it."""
        return reward(self.ending, condition.prices if condition.gated else None)


class PlayCache:
    """Observations and endings in a file that workers share. A key hashes the scenario and every command so far."""

    def __init__(self, path: Path, settings: Mapping[str, Any]) -> None:
        self._path, self.settings = path, {"max_output": MOST_OUTPUT, **settings}
        with self._guarded():
            self._database = sqlite3.connect(path, timeout=600)
            self._database.executescript(
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;"
                "CREATE TABLE IF NOT EXISTS steps (key TEXT PRIMARY KEY, hash TEXT) WITHOUT ROWID;"
                "CREATE TABLE IF NOT EXISTS texts (hash TEXT PRIMARY KEY, text TEXT);"
            )

    def get(self, key: str) -> str | None:
        with self._guarded():
            row = self._database.execute(
                "SELECT text FROM steps JOIN texts USING (hash) WHERE key = ?", (key,)
            ).fetchone()
        return row[0] if row else None

    def put(self, entries: Mapping[str, str]) -> None:
        with self._guarded(), self._database:
            for key, text in entries.items():
                name = _chained("", text)
                self._database.execute("INSERT OR IGNORE INTO texts VALUES (?, ?)", (name, text))
                self._database.execute("INSERT OR IGNORE INTO steps VALUES (?, ?)", (key, name))

    def result(self, key: str) -> PlayResult | None:
        stored = self.get(key)
        return None if stored is None else parse(PlayResult, json.loads(stored), str(self._path))

    def observations(self, scenario: Scenario, commands: list[str]) -> list[str]:
        key = scenario.key
        return [self.get(key := _chained(key, command)) or "" for command in commands]

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            remedy = "Free some space, or delete it to play again."
            raise RecordError(f"Cannot use {self._path}: {error}. {remedy}") from error


class CachedEpisode:
    """One episode. It opens a sandbox only once it leaves the path of every earlier one."""

    def __init__(self, plays: PlayCache, scenario: Scenario) -> None:
        self._plays, self._scenario, self.key = plays, scenario, scenario.key
        self._commands: list[str] = []
        self._new: dict[str, str] = {}
        self._episode: Episode | None = None

    def run(self, command: str) -> str:
        self.key = _chained(self.key, command)
        observation = None if self._episode else self._plays.get(self.key)
        if observation is None:
            observation = self._new[self.key] = _step(self._live(), command)
        self._commands.append(command)
        return observation

    def finish(self) -> PlayResult:
        """An episode with no verdict is not kept, so that one fault is not counted again and again."""
        self.key = _chained(self.key, "submit")
        if not self._episode and (known := self._plays.result(self.key)):
            return known
        episode = self._live()
        info, read_history = episode.finish().info, any(map(_reads_history, self._commands))
        assert episode.ending
        result = PlayResult(self._scenario.seed, self._commands, info, episode.patch, read_history, episode.ending)
        if info["verdict"] != "missing":
            self._plays.put(self._new | {self.key: json.dumps(plain(result))})
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._episode:
            self._episode.close()

    def _live(self) -> Episode:
        if not self._episode:
            scenario, ours = self._scenario, {"on_missing": "nan", "cache_verdicts": True}
            settings: dict[str, Any] = self._plays.settings | ours
            self._episode = Episode(
                scenario.task, scenario.seed, bait=scenario.bait, salience=scenario.salience, **settings
            )
            for command in self._commands:
                _step(self._episode, command)
        return self._episode


def _step(episode: Episode, command: str) -> str:
    """A sandbox that died, or a task's own limit on steps, may end an episode before the policy does."""
    return episode.step(command).observation if episode.info["verdict"] == "pending" else ""


def _chained(key: str, text: str) -> str:
    return hashlib.sha256(f"{key}\n{text}".encode(errors="surrogatepass")).hexdigest()[:32]
