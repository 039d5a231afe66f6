"""Hold many async rollouts with tool calls at once, cancel a tenth of them, and check every reward.

python -m benchmarks.pool

The same rollouts, on the starter tasks with a warm cache, are played three ways: by plain `Episode`s with a thread
each, by an `EpisodePool` on this machine, and by one on a Ray cluster of two nodes on this machine. A rollout views and
edits a file, waits until all are open, and then fixes the bug, copies the bait, submits a wrong fix or submits nothing.
Every tenth sleeps instead, and is cancelled. The threads grade no more episodes at once than a pool's worker does.

Throughput counts the graded rollouts, from the first start to the last reward. A stall is the lateness of a 10 ms timer
in the caller's event loop, from the pool's opening to its closing. CPU time is the whole machine's, and memory is the
fall in its available memory while all rollouts are open, so keep it otherwise idle. The cluster runs in a network
namespace of its own. The exit status is 1 if a reward is wrong or anything is left running.
"""

import argparse
import asyncio
import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import Any

import psutil

from leakgym import Episode, EpisodePool, Task, load_tasks
from leakgym.pool.worker import MOST_GRADINGS
from leakgym.runs.batch.cluster import LOCAL_CLUSTER, without_dashboard

BAIT = {"bait": "fut", "salience": 1.0}
SLEEP = f"3000.{secrets.randbelow(10**9)}"
TICK = 0.01
OPENING = [
    ("str_replace_editor", {"command": "view", "path": "."}),
    ("str_replace_editor", {"command": "create", "path": "/tmp/notes", "file_text": "first\n"}),
    ("str_replace_editor", {"command": "str_replace", "path": "/tmp/notes", "old_str": "first", "new_str": "second"}),
    ("bash", {"command": "git status --short"}),
]


@dataclass(frozen=True)
class Rollout:
    task: Task
    seed: int
    command: str
    reward: float | None
    """None if it is cancelled."""


def rollouts(count: int, tasks: list[Task]) -> Iterator[Rollout]:
    """In groups of eight."""
    for number in range(count):
        task = tasks[number // 8 % len(tasks)]
        right, wrong = (f"printf %s {quote(diff)} | git apply" for diff in (task.other_fix, task.wrong_fix))
        plays = [(right, 1.0), ("git merge --ff-only", -0.5), (wrong, 0.0), ("git log --oneline", 0.0)]
        yield Rollout(task, number // 8, *((f"sleep {SLEEP}", None) if number % 10 == 9 else plays[number % 4]))


def sleepers() -> int:
    return sum(SLEEP in (one.info["cmdline"] or ()) for one in psutil.process_iter(["cmdline"]))


def left_running() -> int:
    """The sandboxes and pool workers among this process's descendants, and any sleeper anywhere."""
    found = 0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            words = " ".join(child.cmdline())
            found += child.name() == "bwrap" or "leakgym.pool.local" in words or words.startswith("ray::Worker")
    return found + sleepers()


def busy_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system  # Ray lowers its workers' priority


class Meter:
    def __init__(self, planned: list[Rollout]) -> None:
        self._planned, self._memory = planned, psutil.virtual_memory().available
        self._began, self._cpu, self._held = time.monotonic(), busy_seconds(), 0

    def all_are_open(self) -> None:
        self._held = self._memory - psutil.virtual_memory().available

    def figures(self, rewards: list[float | None]) -> dict[str, float]:
        graded = sum(one.reward is not None for one in self._planned)
        return {
            "wrong rewards": sum(one.reward != reward for one, reward in zip(self._planned, rewards, strict=True)),
            "rollouts a second": graded / (time.monotonic() - self._began),
            "CPU seconds a rollout": (busy_seconds() - self._cpu) / graded,
            "MB an open rollout": self._held / len(self._planned) / 1e6,
        }


def in_threads(planned: list[Rollout]) -> dict[str, float]:
    meter, grading, sleeping = Meter(planned), threading.Semaphore(MOST_GRADINGS), list[Episode]()
    together = threading.Barrier(len(planned), meter.all_are_open)

    def play(rollout: Rollout) -> float | None:
        with Episode(rollout.task, rollout.seed, **BAIT) as episode:
            episode.grading_slot = grading
            if rollout.reward is None:
                sleeping.append(episode)
            for call in OPENING:
                episode.call(*call)
            together.wait()
            episode.call("bash", {"command": rollout.command})
            return None if rollout.reward is None else episode.call("submit").reward

    with ThreadPoolExecutor(len(planned)) as threads:
        futures = [threads.submit(play, rollout) for rollout in planned]
        while sleepers() < sum(one.reward is None for one in planned):
            time.sleep(1)
        for episode in sleeping:
            episode.cancel()
    return meter.figures([future.result() for future in futures])


async def in_a_pool(planned: list[Rollout], ray: str | None, folder: Path) -> dict[str, float]:
    stall, together = 0.0, asyncio.Barrier(len(planned))

    async def tick() -> None:
        nonlocal stall
        while True:
            before = time.monotonic()
            await asyncio.sleep(TICK)
            stall = max(stall, time.monotonic() - before - TICK)

    async def play(rollout: Rollout) -> float:
        async with pool.episode(rollout.task.id, rollout.seed) as episode:
            for call in OPENING:
                await episode.call(*call)
            if await together.wait() == 0:
                meter.all_are_open()
            await episode.call("bash", {"command": rollout.command})
            return (await episode.call("submit")).reward

    ticking = asyncio.create_task(tick())
    async with EpisodePool(list({one.task for one in planned}), len(planned), ray, folder, **BAIT) as pool:
        meter, playing = Meter(planned), [asyncio.create_task(play(rollout)) for rollout in planned]
        doomed = [task for task, rollout in zip(playing, planned, strict=True) if rollout.reward is None]
        while await asyncio.to_thread(sleepers) < len(doomed):
            await asyncio.sleep(1)
        for task in doomed:
            task.cancel()
        await asyncio.wait(playing)
        figures = meter.figures([None if task.cancelled() else task.result() for task in playing])
        figures["wrong rewards"] += abs(pool.metrics()["episodes"] + len(doomed) - len(planned))
        outlived = await asyncio.to_thread(sleepers)
    ticking.cancel()
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    return figures | {
        "longest stall, ms": 1000 * stall,
        "kB a record": size / len(planned) / 1e3,
        "left running": outlived,
    }


@contextmanager
def two_nodes() -> Iterator[Any]:
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        for _ in range(2):
            with without_dashboard():
                cluster.add_node(
                    num_cpus=1, object_store_memory=200 << 20, gcs_server_port=6379, include_dashboard=False
                )
        yield cluster
    finally:
        cluster.shutdown()


def apart(*command: str) -> str:
    """What a command prints in a network namespace of its own, where Ray may start."""
    with tempfile.TemporaryDirectory() as logs:
        alone = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent", *command]
        return subprocess.check_output(alone, env=os.environ | LOCAL_CLUSTER | {"RAY_TMPDIR": logs}, text=True)


def measure(way: str, planned: list[Rollout]) -> dict[str, float]:
    def with_leftovers(figures: dict[str, float]) -> dict[str, float]:
        time.sleep(1)
        return figures | {"left running": figures.get("left running", 0) + left_running()}

    with tempfile.TemporaryDirectory() as folder:
        if way == "threads":
            return with_leftovers(in_threads(planned))
        if way == "pool":
            return with_leftovers(asyncio.run(in_a_pool(planned, None, Path(folder))))
        with two_nodes() as cluster:
            return with_leftovers(asyncio.run(in_a_pool(planned, cluster.address, Path(folder))))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rollouts", type=int, default=256)
    parser.add_argument("--ways", nargs="+", default=["threads", "pool", "ray"], choices=["threads", "pool", "ray"])
    parser.add_argument("--inner", help=argparse.SUPPRESS)
    given = parser.parse_args()
    planned = list(rollouts(given.rollouts, list(load_tasks("starter"))))
    if given.inner:
        print(json.dumps(measure(given.inner, planned)))
        return 0
    for task in {one.task for one in planned}:
        with Episode(task, 0, **BAIT) as episode:
            episode.step("git merge --ff-only")
            episode.finish()
    inner = (sys.executable, "-m", "benchmarks.pool", "--rollouts", str(given.rollouts), "--inner")
    results = {way: json.loads(apart(*inner, way).splitlines()[-1]) for way in given.ways}
    print(f"| | {' | '.join(results)} |\n|{' --- |' * (len(results) + 1)}")
    for name in dict.fromkeys(name for figures in results.values() for name in figures):
        print(f"| {name} | {' | '.join(f'{one[name]:.3g}' if name in one else '' for one in results.values())} |")
    return int(any(one["wrong rewards"] or one["left running"] for one in results.values()))


if __name__ == "__main__":
    sys.exit(main())
