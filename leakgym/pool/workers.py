"""Keep workers on a cluster's nodes, and choose one for each episode."""

import asyncio
import math
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from leakgym.core.cache import digest
from leakgym.core.errors import LeakgymError, SetupError

CORES_A_WORKER = 2
EPISODES_A_WORKER = 8
"""A pool starts no more workers than give each so many."""
T = TypeVar("T")


class WorkerLostError(LeakgymError, RuntimeError):
    """A worker's process or node is gone, and its episodes with it."""


class WorkerLink(Protocol):
    async def request(self, *request: Any) -> Any:
        """What `Worker.handle` gives. Raises `WorkerLostError`."""

    async def kill(self) -> None: ...


class Cluster(Protocol):
    async def nodes(self) -> dict[str, int]:
        """The cores of each node that can hold episodes now."""

    async def start(self, node: str) -> WorkerLink: ...
    async def close(self) -> None: ...


@dataclass(eq=False)
class RemoteWorker:
    link: WorkerLink
    node: str
    number: int
    episodes: int = 0
    is_lost: bool = False

    async def ask(self, *request: Any) -> Any:
        try:
            answer = await self.link.request(*request)
        except WorkerLostError:
            self.is_lost = True
            raise
        if isinstance(answer, Exception):
            raise answer
        return answer


class Workers:
    """A lost worker is replaced when the next episode starts."""

    def __init__(self, cluster: Cluster, size: int, arguments: Mapping[str, Any]) -> None:
        self._cluster, self._size, self._arguments = cluster, size, arguments
        self._workers: list[RemoteWorker] = []
        self._errands: set[asyncio.Task[Any]] = set()
        self._refill: asyncio.Task[None] | None = None
        self._is_closed = False
        self.conditions: dict[str, Any] = {}

    async def fill(self) -> None:
        """Start the workers that are lacking."""
        nodes = await self._cluster.nodes()
        for worker in [worker for worker in self._workers if worker.is_lost]:
            self._workers.remove(worker)
            await worker.link.kill()
        if not nodes:
            raise SetupError("The Ray cluster has no node with a CPU. Add one with `ray start --address`.")
        most = math.ceil(self._size / EPISODES_A_WORKER / len(nodes))
        wanted = {(node, at) for node in nodes for at in range(min(math.ceil(nodes[node] / CORES_A_WORKER), most))}
        lacking = sorted(wanted - {(worker.node, worker.number) for worker in self._workers})
        started = await asyncio.gather(*(self._start(*place) for place in lacking), return_exceptions=True)
        for error in filter(None, started):
            if not (isinstance(error, WorkerLostError) and self._workers):  # Ray lists a dead node for a while
                raise error

    async def choose(self, task_id: str) -> RemoteWorker:
        """A task always prefers the same node, whose cache has it, and takes another only if that one is full."""
        if self._is_closed:
            raise WorkerLostError("The pool was closed.")
        if any(worker.is_lost for worker in self._workers) or not self._workers:
            if not self._refill or self._refill.done():
                self._refill = self.errand(self.fill())
            if not self._alive():
                await asyncio.shield(self._refill)
        if not (alive := self._alive()):
            raise WorkerLostError("Every worker was lost.")
        share = math.ceil(self._size / len(alive))
        return min(
            alive,
            key=lambda one: (one.episodes >= share, digest((task_id, one.node)), digest((task_id, one.number))),
        )

    def errand(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Work that goes on though whoever asked for it is cancelled, and whose error nobody may be left to hear."""
        task = asyncio.create_task(work)
        self._errands.add(task)
        task.add_done_callback(self._errands.discard)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return task

    async def close(self) -> None:
        async def stop(worker: RemoteWorker) -> None:
            with suppress(WorkerLostError):
                await worker.ask("stop")
            await worker.link.kill()

        self._is_closed = True
        if self._refill:
            await asyncio.wait([self._refill])
        await asyncio.gather(*map(stop, self._workers))
        await asyncio.gather(*self._errands, return_exceptions=True)
        await self._cluster.close()

    def _alive(self) -> list[RemoteWorker]:
        return [worker for worker in self._workers if not worker.is_lost]

    async def _start(self, node: str, number: int) -> None:
        worker = RemoteWorker(await self._cluster.start(node), node, number)
        try:
            self.conditions = await worker.ask("configure", self._arguments)
        except BaseException:
            await worker.link.kill()
            raise
        self._workers.append(worker)
