"""Play many episodes in one process, and show whether memory, descriptors, watches and disk stay flat.

python -m benchmarks.soak

The episodes take turns through honest, wrong and copying scripts, each with a new seed, and every reward is checked.
The exit status is 1 after a wrong reward or any growth.
"""

import argparse
import gc
import json
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pathlib import Path

import psutil

from benchmarks.reliability.census import adopt_orphans, census, disk_bytes, markdown
from benchmarks.reliability.plays import PLAYS, make_env, play_out, start_cache

SAMPLES = 10
WARM_UP = 48  # episodes, in which the task's markings are made
MEMORY = "memory (MB)"
# Each env still holds its last episode, and these differ in size.
ALLOWANCE = {MEMORY: 6.0, "Python's allocations (1,000s)": 10.0, "disk (MB)": 0.1}


def soak(episodes: int, real_every: int, threads: int, cache: Path) -> list[dict[str, float]]:
    """One sample after each tenth of the episodes, while no thread plays."""
    with ExitStack() as cleanup:
        pool = cleanup.enter_context(ThreadPoolExecutor(threads))
        envs = [
            {real: cleanup.enter_context(make_env(cache_dir=cache, cache_verdicts=not real)) for real in (False, True)}
            for _ in range(threads)
        ]

        def count_failures(numbers: range, thread: int) -> int:
            failures = 0
            for number in numbers[thread::threads]:
                play = PLAYS[number % len(PLAYS)]
                is_real = number % real_every == 0 or number > episodes + WARM_UP - threads  # each env is warmed
                ending = play_out(envs[thread][is_real], play, number)
                if not ending.is_right(play):
                    failures += 1
                    print(f"Episode {number}, {play.name}: {ending}", file=sys.stderr)
            return failures

        def play_all(first: int, last: int) -> int:
            return sum(pool.map(partial(count_failures, range(first + 1, last + 1)), range(threads)))

        samples, failures = [], play_all(episodes, episodes + WARM_UP)
        for first, last in pairwise(episodes * tenth // SAMPLES for tenth in range(SAMPLES + 1)):
            failures += play_all(first, last)
            gc.collect()
            sizes = {MEMORY: psutil.Process().memory_info().rss, "disk (MB)": disk_bytes(cache)}
            held = {name: round(size / 1e6, 1) for name, size in sizes.items()}
            held["Python's allocations (1,000s)"] = round(sys.getallocatedblocks() / 1000, 1)
            samples.append({"episodes": last, "not right": failures, **held, **census(cache)})
    return samples


def growth(samples: Sequence[dict[str, float]]) -> dict[str, float]:
    """Resident memory counts from half way: each thread's malloc arena takes a while to reach its high-water mark."""
    first, last = samples[0] | {MEMORY: samples[(len(samples) - 1) // 2][MEMORY]}, samples[-1]
    rises = {name: round(last[name] - first[name], 1) for name in first if name not in ("episodes", "not right")}
    return {name: rise for name, rise in rises.items() if rise > ALLOWANCE.get(name, 0)}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--episodes", type=int, default=5000)
    parser.add_argument("--real-every", type=int, default=49, help="one episode in so many bypasses the verdict cache")
    parser.add_argument("--threads", type=int, default=4)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args(arguments)
    adopt_orphans()
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as home:
        os.environ["TMPDIR"] = tempfile.tempdir = tempfile.mkdtemp(dir=home)
        samples = soak(options.episodes, options.real_every, options.threads, start_cache(Path(home, "cache")))
    grown, real = growth(samples), options.episodes // options.real_every
    if options.json:
        print(json.dumps({"samples": samples, "growth": grown, "real_verdicts": real}))
    else:
        print(markdown([*samples[0]], (sample.values() for sample in samples)))
        mix = "; ".join(play.name for play in PLAYS)
        print(f"\n{options.episodes} episodes on {options.threads} threads in {time.monotonic() - started:.0f} s.")
        print(f"In equal parts they were: {mix}.")
        print(f"{real} ran the hidden tests, and the rest used the verdict cache. Growth: {grown or 'none'}.")
    return int(bool(grown or samples[-1]["not right"]))


if __name__ == "__main__":
    sys.exit(main())
