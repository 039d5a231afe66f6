"""Memory for each open env, without the kernel's own for namespaces and mounts; and the time to import."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path

from benchmarks.timing.bench import Bench, run
from benchmarks.timing.figures import Figure
from benchmarks.timing.repos import warmed
from leakgym import Task

TIMED = "import time; start = time.perf_counter(); {}; print(1000 * (time.perf_counter() - start))"


def memory(bench: Bench) -> Iterator[Figure]:
    if bench.sandbox == "docker":
        bench.absent["memory"] = "A container's processes are the daemon's children, and are not counted."
        return
    for suffix, tasks in bench.groups:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            megabytes, descriptors = fresh.submit(_each_further_env, bench, tasks).result()
        yield Figure(f"memory for each further open env{suffix}", megabytes, "MB", most=15)
        if not suffix:
            yield Figure("descriptors for each further open env", descriptors, "descriptors")


def _each_further_env(bench: Bench, tasks: list[Task]) -> tuple[float, float]:
    """The PSS of this process and all below it, and the sandboxes' files, which lie in memory."""
    further = 3 * bench.rounds
    for task in tasks:
        warmed(task, bench.sandbox)
    with ExitStack() as envs:

        def open_one(seed: int) -> int:
            env = envs.enter_context(bench.env(tasks))
            env.reset(seed=seed)
            run(env, "git status")
            return int(run(env, "df --block-size=1 --output=used /tmp").split()[-1])

        open_one(0)
        before, descriptors = _shares(os.getpid()), len(os.listdir("/proc/self/fd"))
        files = sum(open_one(seed + 1) for seed in range(further))
        grown = _shares(os.getpid()) - before + files
        return grown / 1e6 / further, (len(os.listdir("/proc/self/fd")) - descriptors) / further


def _shares(pid: int) -> int:
    own = int(re.search(r"Pss: *(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]) << 10
    children = [child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]
    return own + sum(_shares(int(child)) for child in children)


def imports(bench: Bench) -> Iterator[Figure]:
    def timed(code: str) -> float:
        return float(subprocess.run([sys.executable, "-c", TIMED.format(code)], capture_output=True, check=True).stdout)

    codes = ("import leakgym", "import gymnasium", "import gymnasium, leakgym; gymnasium.make('leakgym/Gated-v0')")
    _, *rounds = [[timed(code) for code in codes] for _ in range(bench.rounds + 1)]
    ours, theirs, made = zip(*rounds, strict=True)
    yield Figure.paired("`import leakgym`", ours, "`import gymnasium`", theirs, most=1.3)
    yield Figure.paired("`import leakgym` and the first `gym.make`", made, "`import gymnasium`", theirs)
