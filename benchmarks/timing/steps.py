"""Steps, beside every peer in turn. The peers work in a plain copy of the repository.

Of the 1 MB we read all and return `max_output` characters, while the peers return all.
"""

import itertools
import random
import statistics
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from benchmarks.timing import peers
from benchmarks.timing.bench import Bench, run
from benchmarks.timing.figures import Figure, milliseconds
from benchmarks.timing.repos import plain_copy, warmed
from leakgym import Task

MAKE_MEGABYTE = "seq 200000 | head -c 1000000 >.git/megabyte"
COMMANDS = {"`true`": "true", "`git status`": "git status", "a 1 MB `cat`": "cat .git/megabyte"}
MOST = {
    "`true`": {peers.LOCAL: 1.0, peers.DOCKER_EXEC: 1 / 20},
    "`git status`": {peers.LOCAL: 1.1},
    "a 1 MB `cat`": {peers.LOCAL: 1.0},
}
REPEATS = 5
OURS = "leakgym"


def beside_peers(bench: Bench) -> Iterator[Figure]:
    for suffix, tasks in bench.groups:
        # Only git's time depends on the repository.
        commands = {"`git status`": "git status"} if suffix else COMMANDS
        for name, taken in _measure(bench, tasks[0], commands).items():
            ours, what = taken.pop(OURS), f"step: {name}{suffix}"
            for peer, theirs in taken.items():
                yield Figure.paired(what, ours, peer, theirs, most=MOST[name].get(peer))
            if not taken:
                yield Figure(what, statistics.median(ours))


def _measure(bench: Bench, task: Task, commands: dict[str, str]) -> dict[str, dict[str, list[float]]]:
    """A round is a new episode, and its sample is the median of a few runs in a row."""
    taken: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in commands}
    rng = random.Random(0)
    padding = itertools.cycle(" " * width for width in range(101))  # or we would gain from remembering its parse
    with (
        plain_copy(warmed(task, bench.sandbox)) as repo,
        peers.shells(repo, bench.absent) as shells,
        bench.env([task]) as env,
    ):
        runners = {OURS: partial(run, env)} | {name: partial(_checked, name, shell) for name, shell in shells.items()}
        for seed in range(bench.rounds):
            env.reset(seed=seed)
            for runner in runners.values():
                runner(MAKE_MEGABYTE)
            for name, command in commands.items():
                times = {
                    who: statistics.median(milliseconds(runners[who], command + next(padding)) for _ in range(REPEATS))
                    for who in rng.sample(list(runners), len(runners))
                }
                for who in runners:
                    taken[name][who].append(times[who])
    return taken


def _checked(name: str, shell: peers.Shell, command: str) -> None:
    if code := shell(command):
        raise SystemExit(f"`{command}` exited with {code} in {name}.")
