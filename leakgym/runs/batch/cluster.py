"""Play jobs on Ray. Workers send their lines back as they come, so nodes need no shared disk."""

import logging
import os
import queue
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec
from typing import Any

from leakgym.core.errors import SetupError
from leakgym.runs.batch import machine
from leakgym.runs.batch.plan import BatchJob
from leakgym.runs.batch.play import play, recorder_for
from leakgym.runs.batch.pool import Capacity
from leakgym.runs.batch.runner import BatchExecutor, NewTry
from leakgym.runs.config.schema import RunConfig
from leakgym.runs.records.lines import End, Line

LOOPBACK = "127.0.0.1"
# Ray reads these on import. Without the first it takes 127.0.0.1 to mean the machine's outward address.
LOCAL_CLUSTER = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
OBJECT_STORE_BYTES = 256 << 20


def _executor(ray: Any, config: RunConfig) -> BatchExecutor:
    """Ray keeps each node within its memory. A job whose worker dies starts again, in a file of its own."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    workers = [node for node in nodes if node.get("CPU")] or nodes
    cores, memory = sum(node.get("CPU", 0) for node in workers), [int(node.get("memory", 0)) for node in workers]
    capacity = Capacity(config.run.jobs or int(cores) or 1, config.run.memory or sum(memory))
    # An episode mostly waits for a model, so `jobs` may exceed the cores.
    share = int(min(1.0, cores / capacity.jobs) * 1000) / 1000
    remote_lines = ray.remote(num_cpus=share, max_retries=0)(_lines)

    def play_remotely(job: BatchJob, new_try: NewTry) -> None:
        for _ in range(config.ray.retries + 1):
            emit, line = new_try(), None
            try:
                for reference in remote_lines.options(memory=min(job.memory, max(memory))).remote(job):
                    emit(line := ray.get(reference))
                return
            except ray.exceptions.RayError as error:
                if isinstance(line, End):  # the worker died after the episode had ended
                    return
                lost = error
        recorder_for(job, new_try()).fail("worker_lost", lost)

    return BatchExecutor(capacity, play_remotely)


def _lines(job: BatchJob) -> Iterator[Line | bytes]:
    """Runs on a worker."""
    lines: queue.SimpleQueue[Line | bytes | BaseException | None] = queue.SimpleQueue()

    def work() -> None:
        try:
            play(job, lines.put)
            lines.put(None)
        except BaseException as error:
            lines.put(error)

    threading.Thread(target=work, daemon=True).start()
    while (line := lines.get()) is not None:
        if isinstance(line, BaseException):
            raise line
        yield line


@contextmanager
def ray_executor(config: RunConfig) -> Iterator[BatchExecutor]:
    """The cluster at `ray.address`, or else one of its own that no other machine can reach.

    Its own cluster ends if the run is killed, though two of Ray's helper processes linger for about a minute.
    """
    address, run = config.ray.address, config.run
    os.environ.update({"RAY_USAGE_STATS_ENABLED": "0"} if address else LOCAL_CLUSTER)
    import ray

    local: dict[str, Any] = {
        "num_cpus": min(run.jobs or machine.cores(), machine.cores()),
        "num_gpus": 0,
        "include_dashboard": False,
        "object_store_memory": OBJECT_STORE_BYTES,
        "_memory": run.memory or machine.free_memory(),
        "_node_ip_address": LOOPBACK,
    }
    quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    with redirect_stdout(sys.stderr):  # until it has shut down, Ray prints notices where the result goes
        try:
            with without_dashboard():
                ray.init(address or "local", **quiet, **({} if address else local))
        except Exception as error:  # Ray raises plain Exception too
            raise SetupError(f"Cannot {f'join Ray at {address}' if address else 'start Ray'}: {error}") from error
        try:
            yield _executor(ray, config)
        finally:
            ray.shutdown()


@contextmanager
def without_dashboard() -> Iterator[None]:
    """Ray always starts the dashboard's process, which asks cloud metadata addresses even with usage stats off."""
    from ray._private.node import Node

    start = Node.start_api_server
    Node.start_api_server = lambda *_, **__: None  # type: ignore[method-assign]
    try:
        yield
    finally:
        Node.start_api_server = start  # type: ignore[method-assign]


def require_ray() -> None:
    if find_spec("ray") is None:
        raise SetupError("--ray needs Ray. In a clone of leakgym, run: pip install '.[ray]'")
