"""A program: open envs until a limit stops one, finish them all, and print how each ended and how the next did."""

import json
import os
import resource
import sys
from pathlib import Path

import psutil

from benchmarks.reliability.plays import PLAYS, Ending, carry_on, make_env, play_out
from tests.support.processes import eventually

MOST_ENVS = 40


def lower(limit, room):
    if limit == "descriptors":
        resource.setrlimit(resource.RLIMIT_NOFILE, (room, room))
    elif limit == "processes":
        own = sum(one.num_threads() for one in psutil.process_iter() if one.uids().real == os.getuid())
        resource.setrlimit(resource.RLIMIT_NPROC, (own + room, own + room))
    else:
        assert Path("/proc/self/uid_map").read_text().split()[2:] == ["1"], "Run this in a user namespace of its own."
        Path("/proc/sys/user", limit).write_text(str(room))


def describe(ending, play):
    return ["right" if ending.is_right(play) else ending.missing or "wrong", ending.info["evidence"]]


def main(limit, room):
    plays = [PLAYS[number] for number in (0, 3, 4)]
    with make_env() as env:
        for play in plays:
            play_out(env, play, 0)
    lower(limit, int(room))
    running, endings = [], []
    for play in (plays * MOST_ENVS)[:MOST_ENVS]:
        env = make_env()
        env.reset(seed=0, options=play.options)
        _, reward, terminated, truncated, info = env.step("true")
        if terminated or truncated:
            endings.append(describe(Ending(reward, info), play))
            break
        running.append((env, play))
    endings += [describe(carry_on(env, play), play) for env, play in running]
    # The kernel frees namespaces a little later.
    recovered = eventually(lambda: play_out(make_env(), plays[0], 0).is_right(plays[0]))
    print(json.dumps({"endings": endings, "recovered": recovered}))


if __name__ == "__main__":
    main(*sys.argv[1:])
