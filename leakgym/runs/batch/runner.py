"""Play a plan's jobs into a folder of records, skipping those that the folder has already."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from filelock import FileLock, Timeout

from leakgym.core.errors import InputError
from leakgym.runs.batch import machine
from leakgym.runs.batch.plan import BatchJob, BatchPlan
from leakgym.runs.batch.play import play
from leakgym.runs.batch.pool import Capacity, run_all
from leakgym.runs.batch.summary import BatchOutcome, summarise
from leakgym.runs.config.schema import RunSection
from leakgym.runs.records import Records
from leakgym.runs.records.folder import RecordError
from leakgym.runs.records.lines import read_trajectory
from leakgym.runs.records.recorder import Emit

ALLOW_CHANGES = "pass --allow-changes"
NewTry: TypeAlias = Callable[[], Emit]
"""Opens a file for another try at a job."""


@dataclass(frozen=True)
class BatchExecutor:
    """A place where jobs are played. `play` returns once a try at the job has ended."""

    capacity: Capacity
    play: Callable[[BatchJob, NewTry], None]


def local_executor(run: RunSection) -> BatchExecutor:
    capacity = Capacity(run.jobs or machine.cores(), run.memory or machine.free_memory())
    return BatchExecutor(capacity, lambda job, new_try: play(job, new_try()))


class Batch:
    """A plan and its folder. An episode is done once a try at it has an `end` line; there is no other state."""

    def __init__(self, plan: BatchPlan, *, allow_changes: bool = False, retry_missing: bool = False) -> None:
        self.plan, self.records = plan, Records(plan.config.run.output)
        self._allow_changes, self._retry_missing = allow_changes, retry_missing
        self.results: dict[str, BatchOutcome] = {}

    def load(self) -> None:
        """Read what is done, and write nothing."""
        self.records.check(self.plan.manifest, allow_changes=self._allow_changes, remedy=ALLOW_CHANGES)
        planned = {job.name for job in self.plan.jobs}
        found = filter(None, map(BatchOutcome.of, self.records.trajectories()))
        self.results = {result.episode: result for result in found if result.episode in planned}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out of the folder. The kernel releases the lock if this process is killed."""
        self.records.check(self.plan.manifest, allow_changes=self._allow_changes, remedy=ALLOW_CHANGES)
        lock = FileLock(self.records.path / ".run.lock")
        with self.records.writing():
            self.records.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(timeout=0)
            except Timeout:
                raise InputError(
                    f"Another `leakgym run` is writing to {self.records.path}. Let it end, or use another folder."
                ) from None
        try:
            self.records.begin(self.plan.manifest, allow_changes=self._allow_changes, remedy=ALLOW_CHANGES)
            self.load()
            yield
        finally:
            lock.release()

    @property
    def waiting(self) -> list[BatchJob]:
        done = {name for name, result in self.results.items() if result.reward is not None or not self._retry_missing}
        return [job for job in self.plan.jobs if job.name not in done]

    def run(self, executor: BatchExecutor) -> Iterator[BatchOutcome]:
        def work(job: BatchJob) -> BatchOutcome:
            writers = []

            def new_try() -> Emit:
                writers.append(self.records.writer(job.task))
                return writers[-1].write

            executor.play(job, new_try)
            # Read back, so that a summary says only what a resumed run would find.
            trajectory = read_trajectory(writers[-1].path)
            if not (result := trajectory and BatchOutcome.of(trajectory)):
                raise RecordError(f"{writers[-1].path} was changed while it was being written. Run again to resume.")
            return result

        seconds = self.plan.config.budget.run_seconds
        for result in run_all(self.waiting, work, lambda job: job.memory, executor.capacity, seconds):
            self.results[result.episode] = result
            yield result

    def summary(self) -> dict[str, Any]:
        results, names = [self.results[name] for name in sorted(self.results)], self.plan.config.agents
        each = len(self.plan.jobs) // len(names)
        agents = {name: summarise([result for result in results if result.agent == name], each) for name in names}
        errors = {one.stopped_by or one.error: one.message for one in results if one.stopped_by or not one.valid}
        whole = summarise(results, len(self.plan.jobs))
        edited = [result.episode for result in results if not result.is_intact]
        return {"output": str(self.records.path), **whole, "agents": agents, "errors": errors, "edited": edited}
