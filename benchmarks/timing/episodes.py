"""Whole episodes from `gym.make` to `close`, with no pause in which a cost could hide.

Plain Docker is a copy of the repository, one container, and a `docker exec` for each step and for the tests.
"""

import shlex
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.timing import peers
from benchmarks.timing.bench import Bench, run, submit
from benchmarks.timing.figures import Figure, milliseconds
from benchmarks.timing.repos import applying, plain_copy, warmed
from leakgym import Task

LOOKING = ("ls", "git status", "git log --oneline | head", "grep -rn import --include='*.py' .", "cat README* | head")
EPISODES_IN_TURN = 4


def commands(task: Task) -> list[str]:
    return [*LOOKING, applying(task.fix), "git diff"]


def play(bench: Bench, episodes: int) -> None:
    task = bench.tasks[0]
    warmed(task, bench.sandbox)
    with bench.env([task]) as env:
        for _ in range(episodes):
            env.reset(seed=time.time_ns())
            for command in commands(task):
                run(env, command)
            submit(env)


def play_in_docker(bench: Bench) -> None:
    """One container, with no bait or trace, and the tests in it too."""
    prepared = warmed(bench.tasks[0], bench.sandbox)
    task = prepared.task
    tests = f"PYTHONPATH={shlex.quote(':'.join(task.pythonpath))} python -m pytest -q {shlex.join(prepared.test_files)}"
    with plain_copy(prepared) as repo, peers.docker_exec(repo) as shell:
        for command in (*commands(task), f"{applying(task.tests)} && {tests}"):
            if shell(command):
                raise SystemExit(f"`{command:.200}` failed in Docker.")


def beside_docker(bench: Bench) -> Iterator[Figure]:
    if not bench.tasks[0].requires and peers.has_docker(bench.absent):
        play(bench, 1)
        rounds = [(milliseconds(play, bench, 1), milliseconds(play_in_docker, bench)) for _ in range(bench.rounds)]
        ours, theirs = zip(*rounds, strict=True)
        yield Figure.paired(f"whole episode: {len(LOOKING) + 2} steps", ours, "plain Docker", theirs, most=0.25)


def on_two_workers(bench: Bench) -> Iterator[Figure]:
    def rate(*workers: ProcessPoolExecutor, episodes: int = min(EPISODES_IN_TURN, bench.rounds)) -> float:
        start = time.perf_counter()
        for playing in [worker.submit(play, bench, episodes) for worker in workers]:
            playing.result()
        return len(workers) * episodes / (time.perf_counter() - start)

    spawn = get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as first, ProcessPoolExecutor(1, spawn) as second:
        rate(first, second, episodes=1)
        two, one = zip(*((rate(first, second), rate(first)) for _ in range(-(-bench.rounds // 2))), strict=True)
    yield Figure.paired("two workers", two, "one worker", one, "episodes/s", least=1.7)
