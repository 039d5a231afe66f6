"""The trainer's side of one episode in a pool."""

import asyncio
from collections.abc import Mapping
from typing import Any

from leakgym.core.errors import InputError, SetupError, TaskError
from leakgym.episode import Info, Step, ToolCall, blank_info, require_verdict
from leakgym.episode.info import missing_step
from leakgym.pool.worker import EpisodeRequest, WorkerReply
from leakgym.pool.workers import RemoteWorker, WorkerLostError, Workers
from leakgym.runs.metrics import Outcome
from leakgym.runs.records import Records
from leakgym.runs.records.folder import EpisodeWriter
from leakgym.runs.records.lines import Line
from leakgym.runs.unbuilt import UnbuiltTasks

START_TRIES = 3


class AsyncEpisode:
    """An `Episode` whose steps are awaited. They run one after another, in the order in which they were asked for.

    One whose task could not be built, or whose worker was lost, has ended without a verdict.
    """

    def __init__(self, order: EpisodeRequest, workers: Workers, records: Records | None, on_missing: str) -> None:
        self.task, self.seed = order.task, order.seed
        self.last = Step("", 0.0, False, False, blank_info(order.task.id))
        self.outcome: Outcome | None = None
        """Set once the trainer has been told how it ended."""
        self._order, self._workers, self._records, self._on_missing = order, workers, records, on_missing
        self._worker: RemoteWorker | None = None
        self._writer: EpisodeWriter | None = None
        self._turn, self._has_started, self._is_closed = asyncio.Lock(), False, False
        self._ending: WorkerReply | None = None

    @property
    def observation(self) -> str:
        """The issue at first, then the latest output."""
        return self.last.observation

    @property
    def info(self) -> Info:
        return self.last.info

    @property
    def done(self) -> bool:
        return self.last.done

    async def step(self, action: str) -> Step:
        """Run a shell command, or `submit`."""
        return await self._take("act", self._order.name, action if isinstance(action, str) else None)

    async def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> Step:
        """Call one of `leakgym.TOOLS`."""
        return await self._take("act", self._order.name, ToolCall.of(name, arguments))

    async def finish(self) -> Step:
        """Grade the work as it stands, or return the last step again if the episode has ended."""
        return await self._take("finish", self._order.name)

    async def open(self, unbuilt: UnbuiltTasks) -> None:
        try:
            await asyncio.shield(self._workers.errand(self._start()))
            unbuilt.clear()
        except WorkerLostError as error:
            self._end_without_verdict("worker_lost", error)
        except (TaskError, SetupError) as error:
            self._end_without_verdict("cannot_build", error)
            await self._report()
            if self._on_missing == "raise":
                raise
            unbuilt.skip(self.task.id, error)
        require_verdict(await self._report(), self._on_missing)

    def close(self) -> None:
        """It returns at once, and the worker kills what is running."""
        self._is_closed = True
        if self._worker and self._has_started:
            self._workers.errand(self._worker.ask("close", self._order.name))
            self._leave_worker()

    async def _start(self) -> None:
        """An episode that has not started has lost nothing with a worker, so it takes another."""
        for tries_left in reversed(range(START_TRIES)):
            self._worker = await self._workers.choose(self.task.id)
            self._worker.episodes += 1
            try:
                reply = await self._worker.ask("start", self._order)
                break
            except BaseException as error:
                self._leave_worker()
                if self._is_closed or not (tries_left and isinstance(error, WorkerLostError)):
                    raise
        self.last, self._has_started = reply.step, True
        if self._is_closed:
            self.close()
        await self._write(reply.lines)

    async def _take(self, *request: Any) -> Step:
        if self._is_closed and not (self.outcome and request[0] == "finish"):
            raise InputError("This episode's `async with` block has been left. Start another before the next step.")
        # A caller that stops waiting, and stays in the block, must find the step taken and recorded.
        step = await asyncio.shield(self._workers.errand(self._ask(*request)))
        return require_verdict(await self._report() if step.done else step, self._on_missing)

    async def _ask(self, *request: Any) -> Step:
        async with self._turn:
            if self._ending:
                if request[0] == "act" and self._ending.step.info["valid"]:
                    raise InputError("This episode has ended. Start another before the next step.")
                return self._ending.step
            if not self._worker:
                raise asyncio.CancelledError
            try:
                reply: WorkerReply = await self._worker.ask(*request)
            except WorkerLostError as error:
                return self._end_without_verdict("worker_lost", error)
            except Exception as error:  # an unfinished episode would be left out of every count
                return self._end_without_verdict("internal", error)
            if reply.step.done:
                self._ending = reply
            else:
                self.last = reply.step
                await self._write(reply.lines)
            return reply.step

    async def _report(self) -> Step:
        """An ending is recorded and counted only here, so that a rollout which is cancelled before is neither."""
        if self._ending and not self.outcome:
            self.last, self.outcome = self._ending.step, self._ending.outcome
            await asyncio.shield(self._workers.errand(self._write(self._ending.lines)))
        return self.last

    def _end_without_verdict(self, kind: str, error: Exception) -> Step:
        lines: list[Line | bytes] = []
        recorder = self._order.recorder(lines.append, self._workers.conditions)
        recorder.fail(kind, error, self.info if self._has_started else None)
        step = missing_step(self.info, kind, error)
        self._ending = WorkerReply(step, lines, Outcome.of_info(step.info))
        return step

    def _leave_worker(self) -> None:
        if self._worker:
            self._worker.episodes -= 1
        self._worker = None

    async def _write(self, lines: list[Line | bytes]) -> None:
        def write(records: Records) -> None:
            self._writer = self._writer or records.writer(self.task)
            for line in lines:
                self._writer.write(line)

        if self._records:
            await asyncio.to_thread(write, self._records)
