"""A reset with a new seed, on a task that the process has used before, beside `docker run --rm --network=none`.

It includes ending the last episode's sandbox, unless the row says otherwise. The new sandbox starts and the bait is
composed in the background. The first step waits for both, plants the files and starts the trace, so it is timed too.
"""

import itertools
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import gymnasium as gym

from benchmarks.timing import peers
from benchmarks.timing.bench import Bench, run
from benchmarks.timing.figures import Figure, milliseconds
from benchmarks.timing.repos import generated, warmed

THINKING_SECONDS = 0.1
ALONE, AT_ONCE, AFTER_AN_END = "reset", "reset and first step", "reset, after an episode that has ended"
_seeds = itertools.count()


def sample(env: gym.Env[str, str]) -> dict[str, float]:
    """Each reset but the last also ends the episode before it."""
    alone = milliseconds(env.reset, seed=next(_seeds))
    at_once = alone + milliseconds(run, env, "true")
    thinking = milliseconds(env.reset, seed=next(_seeds))
    time.sleep(THINKING_SECONDS)
    thinking += milliseconds(run, env, "true")
    env.close()  # as a last step does
    after_an_end = milliseconds(env.reset, seed=next(_seeds))
    run(env, "true")
    return {
        ALONE: alone,
        AFTER_AN_END: after_an_end,
        AT_ONCE: at_once,
        f"{AT_ONCE}, less {THINKING_SECONDS:g} s of thought between": thinking,
    }


def beside_docker(bench: Bench) -> Iterator[Figure]:
    has_docker = peers.has_docker(bench.absent)
    for suffix, tasks in bench.groups:
        ours, theirs = defaultdict(list), []
        for task in tasks:
            warmed(task, bench.sandbox)
        with bench.env(tasks) as env:
            sample(env)
            for _ in range(2 * bench.rounds):
                for what, taken in sample(env).items():
                    ours[what].append(taken)
                if has_docker:
                    theirs.append(milliseconds(peers.docker_run))
                    time.sleep(THINKING_SECONDS)  # the daemon goes on clearing up
        for what, taken in ours.items():
            target = {"most": 1 / 25} if what == ALONE else {}
            if theirs:
                yield Figure.paired(what + suffix, taken, "`docker run`", theirs, **target)
            else:
                yield Figure(what + suffix, statistics.median(taken))


def new_to_the_process(bench: Bench) -> Iterator[Figure]:
    """Another limit makes the process prepare the task anew, from the disk cache. The first step is included."""
    for suffix, tasks in bench.groups:
        taken, task = [], warmed(tasks[0], bench.sandbox).task
        for _ in range(-(-bench.rounds // 2)):
            with bench.env([task], verdict_timeout=1000 + next(_seeds)) as env:
                taken.append(milliseconds(env.reset, seed=next(_seeds)) + milliseconds(run, env, "true"))
        yield Figure(f"{AT_ONCE}, new to the process{suffix}", statistics.median(taken))


def with_size(bench: Bench) -> Iterator[Figure]:
    sizes = (bench.files, bench.files // 10)
    with tempfile.TemporaryDirectory() as scratch:
        tasks = [warmed(generated(Path(scratch, str(size)), size), bench.sandbox).task for size in sizes]
        with bench.env(tasks[:1]) as large, bench.env(tasks[1:]) as small:
            _, *rounds = [(sample(large), sample(small)) for _ in range(2 * bench.rounds + 1)]
    for what in (ALONE, AT_ONCE):
        ours, theirs = ([one[what] for one in side] for side in zip(*rounds, strict=True))
        yield Figure.paired(
            f"{what}, {sizes[0]:,} files and {sizes[0] // 2:,} commits", ours, "a tenth of each", theirs, most=2
        )
