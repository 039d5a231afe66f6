"""Workers as Ray actors, on the nodes that have no GPU."""

import asyncio
import logging
from collections import Counter
from typing import Any

from leakgym.core.errors import SetupError
from leakgym.core.extras import needs_extra
from leakgym.pool.worker import MOST_THREADS, Worker
from leakgym.pool.workers import WorkerLostError

with needs_extra("ray"):
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


class RayCluster:
    """The `Cluster` at `address`. A trainer that has joined Ray already keeps its connection."""

    def __init__(self, address: str) -> None:
        self._is_ours, self._ids = not ray.is_initialized(), dict[str, str]()
        try:
            if self._is_ours:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except Exception as error:  # Ray raises plain Exception too
            raise SetupError(f"Cannot join Ray at {address}: {error}") from error

    async def nodes(self) -> dict[str, int]:
        """A node is named by its host, which keeps its cache when Ray starts again and gives it a new id."""
        alive = [node for node in await asyncio.to_thread(ray.nodes) if node["Alive"] and node["Resources"].get("CPU")]
        chosen = [node for node in alive if not node["Resources"].get("GPU")] or alive
        cores, seen = {}, Counter[str]()
        for node in sorted(chosen, key=lambda node: node["NodeID"]):
            seen[host := node["NodeManagerHostname"]] += 1
            name = f"{host}/{seen[host]}"
            self._ids[name], cores[name] = node["NodeID"], int(node["Resources"]["CPU"])
        return cores

    async def start(self, node: str) -> "Actor":
        # It reserves no CPU, or the trainer's own actors might wait for ever.
        placed = NodeAffinitySchedulingStrategy(self._ids[node], soft=False)
        kind: Any = ray.remote(Worker)
        actor = kind.options(num_cpus=0, max_concurrency=MOST_THREADS, scheduling_strategy=placed)
        return Actor(await asyncio.to_thread(actor.remote))

    async def close(self) -> None:
        if self._is_ours:
            await asyncio.to_thread(ray.shutdown)


class Actor:
    """A `Link` to a worker."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle

    async def request(self, *request: Any) -> Any:
        try:
            return await self._handle.handle.remote(*request)
        except ray.exceptions.RayError as error:
            raise WorkerLostError(f"The episode's Ray worker was lost: {error}") from error

    async def kill(self) -> None:
        await asyncio.to_thread(ray.kill, self._handle)
