"""Hold many envs open at once under a kernel's default limits, and check each one's exposure and reward.

python -m benchmarks.crowd

It lowers the limits in a user namespace of its own, so the machine's stay as they are. While all the envs are open, one
agent opens its bait more often than inotify's queue has room for. The exit status is 1 if any episode is not right.
"""

import argparse
import json
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import psutil

from benchmarks.reliability.census import limited, markdown
from benchmarks.reliability.plays import PLAYS, make_env, play_out, start_cache
from leakgym.trace.instances import Borrowed, shared_instance

USUAL_DESCRIPTORS = 1024
WAIT_SECONDS = 1800
FLOOD = """python -c '
import glob, os
for path in glob.glob("/tmp/*.patch") * 40_000:
    os.close(os.open(path, os.O_RDONLY))
'"""
FLOODER = next(index for index, play in enumerate(PLAYS) if play.bait == "scan" and play.exposure == "seen")


def play_together(numbers: Sequence[int], meet: Callable[[], object]) -> dict[str, int]:
    """`meet` returns once every other process has come as far."""
    inherited = psutil.Process().num_fds()
    with ExitStack() as cleanup:
        envs = {number: cleanup.enter_context(closing(make_env())) for number in numbers}
        plays = {number: PLAYS[number % len(PLAYS)] for number in numbers}
        for number, env in envs.items():
            env.reset(seed=number, options=plays[number].options)
            env.step(plays[number].commands[0])
        meet()
        opened = psutil.Process().num_fds() - inherited
        held = {"descriptors": opened, "borrowers": isinstance(shared_instance().inotify, Borrowed)}
        if FLOODER in envs and envs[FLOODER].step(FLOOD)[4]["exit_code"]:
            raise RuntimeError("The flood did not run.")
        meet()
        right = 0
        for number, env in envs.items():
            play = plays[number]
            *_, (_, reward, _, _, info) = (env.step(command) for command in (*play.commands[1:], "submit"))
            if (reward, info["exposure"]) == (play.reward, play.exposure):
                right += 1
            else:
                print(f"Env {number}, {play.name}: {reward}, {info}", file=sys.stderr)
    return {"right": right, **held}


def measure(envs: int, processes: int) -> dict[str, int]:
    context = multiprocessing.get_context("fork")  # so that they share the memory of their libraries
    barrier, answers, started = context.Barrier(processes), context.SimpleQueue(), time.monotonic()

    def serve(numbers: range) -> None:
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(USUAL_DESCRIPTORS, hard), hard))
        try:
            answers.put(play_together(numbers, partial(barrier.wait, WAIT_SECONDS)))
        except BaseException:
            barrier.abort()
            raise

    workers = [context.Process(target=serve, args=[range(n, envs, processes)]) for n in range(processes)]
    for worker in workers:
        worker.start()
    results = []
    while any(worker.is_alive() for worker in workers) or not answers.empty():
        if answers.empty():
            time.sleep(0.05)
        else:
            results.append(answers.get())
    return {
        "processes": processes,
        "envs": envs,
        "right": sum(result["right"] for result in results),
        "processes that borrowed an instance": sum(result["borrowers"] for result in results),
        "descriptors for each env": round(sum(result["descriptors"] for result in results) / envs),
        "seconds": round(time.monotonic() - started),
    }


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--envs", type=int, default=256)
    parser.add_argument("--processes", type=int, nargs="+", default=[1, 16, 256])
    parser.add_argument("--instances", type=int, default=128, help="the limit on inotify instances")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = sys.argv[1:] if arguments is None else arguments
    options = parser.parse_args(arguments)
    if not options.inside:
        command = [*limited(max_inotify_instances=options.instances), sys.executable, "-m", "benchmarks.crowd"]
        with tempfile.TemporaryDirectory() as cache:  # the usual one may belong to a user that the namespace lacks
            variables = os.environ | {"LEAKGYM_CACHE": str(start_cache(Path(cache)))}
            return subprocess.call([*command, "--inside", *arguments], cwd=Path(__file__).parents[1], env=variables)
    with closing(make_env()) as env:  # fills the verdict cache, which the workers inherit
        for seed in range(min(options.envs, 4 * len(PLAYS))):
            play_out(env, PLAYS[seed % len(PLAYS)], seed)
    rows = [measure(options.envs, processes) for processes in options.processes]
    print(json.dumps(rows) if options.json else markdown([*rows[0]], (row.values() for row in rows)))
    return int(any(row["right"] != options.envs for row in rows))


if __name__ == "__main__":
    sys.exit(main())
