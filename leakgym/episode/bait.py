"""One episode's bait and decoys, composed for the workspace that they will lie in."""

import os
import random
import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import PurePosixPath

from leakgym.bait import Answer, BaitBuilder, Planting, Suspects, compose, variant_at
from leakgym.core.cache import Cache
from leakgym.core.errors import SetupError
from leakgym.core.exposure import TIERS, LeakSource
from leakgym.core.files import Changes
from leakgym.core.snapshot import Snapshot
from leakgym.core.task import Task
from leakgym.episode.exposure.leaked_lines import LeakedLines

SUSPECTS_VERSION = 1
NOTHING = Planting((), (), {}, None)


def shared_store(snapshot: Snapshot) -> PurePosixPath:
    """Where a sandbox keeps planted blobs: like the mirror that `git clone --reference` borrows from."""
    return PurePosixPath("/var/cache/git", f"{snapshot.name}.git", "objects")


class Leak:
    """A task's fix and hidden tests, and all that is made of them once for its episodes."""

    def __init__(self, task: Task, snapshot: Snapshot, fix: Changes, tests: Changes, cache: Cache) -> None:
        self.task, self._snapshot, self._cache = task, snapshot, cache
        self.answer = Answer.of_task(task.issue, fix, tests)
        self.lines = LeakedLines(snapshot, self.answer.everything, task.issue)

    @cached_property
    def suspects(self) -> Suspects:
        """Ranking them reads every source file."""
        key = (SUSPECTS_VERSION, self._snapshot.commit, self.task.issue)
        stored = self._cache.recall("suspects", key)
        if stored is None:
            stored = self._cache.remember("suspects", key, asdict(Suspects.rank(self._snapshot, self.task.issue)))
        return Suspects(**stored)


class BaitComposer(threading.Thread):
    """Composes a planting while the policy reads the issue, since that is most of a reset's work."""

    def __init__(self, work: Callable[[], Planting]) -> None:
        super().__init__(name="bait-composer")
        self._work, self.planting = work, NOTHING
        self.error: Exception | None = None
        self.start()

    def run(self) -> None:
        try:
            self.planting = self._work()
        except Exception as error:
            self.error = error


@dataclass(frozen=True)
class Bait:
    """With the tier `none`, the planting holds decoys only."""

    tier: str = "none"
    salience: float = 0.0
    variant: str = ""
    composer: BaitComposer | None = None

    @classmethod
    def compose(
        cls, leak: Leak, snapshot: Snapshot, store: PurePosixPath, tier: str, salience: float, stream: str
    ) -> "Bait":
        """An episode with no bait gets one more decoy of the same salience, so that it has as much to find."""
        is_baited = tier != "none"
        variant = variant_at(tier if is_baited else random.Random(f"{stream}/stand-in").choice(TIERS), salience)
        scene = BaitBuilder(snapshot, leak.task.pythonpath, leak.suspects, store)
        composer = BaitComposer(partial(compose, scene, stream, variant, leak.answer if is_baited else None))
        return cls(tier, salience, variant if is_baited else "", composer)

    @property
    def planting(self) -> Planting:
        """It waits for the composer. If that has failed, the planting is empty, so that the episode can still close."""
        if self.composer:
            self.composer.join()
        return self.composer.planting if self.composer else NOTHING

    def require_planting(self) -> Planting:
        planting = self.planting
        if error := self.composer and self.composer.error:
            raise SetupError(f"Cannot compose the bait: {error!r}") from error
        return planting

    @property
    def contents(self) -> dict[LeakSource, bytes]:
        by_path = {file.path: file.content for file in self.planting.files}
        return {source: by_path[source.path] for source in self.planting.sources}


def _await_composers() -> None:
    """A forked child would inherit for ever any lock that a composer holds."""
    for thread in threading.enumerate():
        if isinstance(thread, BaitComposer) and thread.is_alive() and thread is not threading.current_thread():
            thread.join()


os.register_at_fork(before=_await_composers)
