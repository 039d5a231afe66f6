"""The process that holds episodes for a pool. Each request runs in a thread, so that none waits for another."""

import asyncio
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from leakgym.core.cache import Cache, digest
from leakgym.core.errors import LeakgymError, SetupError
from leakgym.core.task import Task
from leakgym.episode import Episode, Settings, Step, ToolCall
from leakgym.episode.prepared import prepare
from leakgym.runs.metrics import Outcome
from leakgym.runs.records.capture import conditions, take
from leakgym.runs.records.lines import Line
from leakgym.runs.records.manifest import task_hash
from leakgym.runs.records.recorder import Emit, Recorder

MOST_THREADS = 1 << 16
MOST_GRADINGS = 16
"""A batch tends to end at once, and a test run takes far more memory than a waiting shell."""
CLOSE_SECONDS = 10.0
T = TypeVar("T")


@dataclass(frozen=True)
class EpisodeRequest:
    """Names one episode, and says how to record it."""

    name: str
    task: Task
    seed: int
    options: Mapping[str, Any]
    agent: str
    tags: Mapping[str, Any]
    is_recorded: bool

    def recorder(self, emit: Emit, settings: Mapping[str, Any]) -> Recorder:
        return Recorder(emit, self.name, self.agent, self.task, self.seed, settings, **self.tags)


@dataclass(frozen=True)
class WorkerReply:
    """The latest step, with the record's lines since the last reply, so that a node needs no shared disk."""

    step: Step
    lines: list[Line | bytes]
    outcome: Outcome | None


@dataclass
class HeldEpisode:
    episode: Episode
    recorder: Recorder | None = None
    lines: list[Line | bytes] = field(default_factory=list)

    def act(self, action: ToolCall | str | None) -> WorkerReply:
        step = take(self.episode, action)
        if self.recorder:
            self.recorder.move(action, step)
            if step.done:
                self.recorder.end(step)
        return self.reply()

    def finish(self) -> WorkerReply:
        step = self.episode.finish()
        if self.recorder:
            self.recorder.end(step)
        return self.reply()

    def reply(self) -> WorkerReply:
        episode, lines = self.episode, self.lines[:]
        self.lines.clear()
        return WorkerReply(episode.last, lines, Outcome.of_episode(episode) if episode.ending else None)


class Worker:
    """It takes requests through `handle`, from a pipe or as a Ray actor."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(MOST_THREADS)
        self._grading_slots = threading.Semaphore(MOST_GRADINGS)
        self._held: dict[str, HeldEpisode] = {}
        self._builds: dict[str, asyncio.Future[None]] = {}
        self._busy: set[asyncio.Future[Any]] = set()

    async def handle(self, method: str, *arguments: Any) -> Any:
        """An error is returned, as one of our own, since another library's may not survive the way back."""
        try:
            return await getattr(self, method)(*arguments)
        except LeakgymError as error:
            return error
        except (Exception, asyncio.CancelledError) as error:  # the latter from a grading that was cancelled
            return RuntimeError(f"{type(error).__name__}: {error}")

    async def configure(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Check that this machine can play such episodes, and give the conditions for their records."""

        self._settings = await self._in_thread(partial(Settings.of, {**arguments, "on_missing": "nan"}))
        return conditions(self._settings)

    async def start(self, order: EpisodeRequest) -> WorkerReply:
        key = order.task.id
        if key not in self._builds:  # those who ask meanwhile share the build, and its failure
            self._builds[key] = self._in_thread(partial(self._build, order.task))
            self._builds[key].add_done_callback(lambda _: self._builds.pop(key))
        await self._builds[key]
        self._held[order.name] = held = await self._in_thread(partial(self._open, order))
        return held.reply()

    async def act(self, name: str, action: ToolCall | str | None) -> WorkerReply:
        return await self._in_thread(partial(self._held[name].act, action))

    async def finish(self, name: str) -> WorkerReply:
        return await self._in_thread(self._held[name].finish)

    async def close(self, name: str) -> None:
        if held := self._held.pop(name, None):
            await self._in_thread(held.episode.cancel)

    async def stop(self) -> None:
        """Close all. What is still being built is not waited for: it ends with this process."""
        await asyncio.gather(*map(self.close, list(self._held)))
        if busy := self._busy - set(self._builds.values()):
            await asyncio.wait(busy, timeout=CLOSE_SECONDS)

    def _in_thread(self, work: Callable[[], T]) -> asyncio.Future[T]:
        future = asyncio.get_running_loop().run_in_executor(self._threads, work)
        self._busy.add(future)
        future.add_done_callback(self._busy.discard)
        return future

    def _build(self, task: Task) -> None:
        """Whoever comes first on this machine builds the task and judges its fix. The others find both in the cache."""
        sandbox = self._settings.sandbox
        try:
            with Cache.open(sandbox.cache_dir).lock(f"start-{digest(task_hash(task))}"):
                prepare(task, sandbox).verifier.expectations()
        except OSError as error:
            raise SetupError(f"Task {task.id} cannot be built: {error}") from error

    def _open(self, order: EpisodeRequest) -> HeldEpisode:
        held = HeldEpisode(Episode(order.task, order.seed, settings=self._settings, options=order.options))
        held.episode.grading_slot = self._grading_slots
        if order.is_recorded:
            held.recorder = order.recorder(held.lines.append, conditions(self._settings))
            held.recorder.start(held.episode)
        return held
