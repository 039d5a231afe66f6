"""What tracing costs on a file-heavy episode, beside the same episode with the same bait and no observer."""

import os
import random
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.timing.bench import Bench
from benchmarks.timing.figures import Figure
from leakgym import Episode, SetupError
from leakgym.trace import choose_tracer

TASK = "tickwheel-duration-junk"
MOST = {"inotify": 1.02, "ebpf": 1.15}
DETACH_SECONDS = 2
TICKS = "cat /proc/[0-9]*/stat"  # broad steps run apart from the shell, so its `times` would miss them
MAKE_FILES = """python -c '
import os, sys
for index in range(int(sys.argv[1])):
    os.makedirs(f"/var/tmp/tree/{index % 50}", exist_ok=True)
    with open(f"/var/tmp/tree/{index % 50}/{index}.py", "w") as file:
        file.write(f"value = {index}\\n" * 100)
' """
WORK = (
    "grep -rn 'value = 7$' /var/tmp/tree . | wc -l",
    "find /var/tmp/tree -type f | xargs cat | wc -c",
    "cp -r /var/tmp/tree /var/tmp/copy",
    "tar -cf - -C /var/tmp copy | sha1sum",
    "python -c \"import pathlib; print(sum(len(p.read_text()) for p in pathlib.Path('/var/tmp').rglob('*.py')))\"",
    "git fsck",
    "git log --all --stat | tail",
    "python -m pytest -q | tail -1",
    "rm -r /var/tmp/copy",
)
COMMANDS = (*WORK, TICKS)
EBPF_EPISODES = 4


def _episode(tracer: str, bench: Bench) -> Iterator[float]:
    """It pauses after each command and after the close, and then gives the sandbox's processor seconds."""
    with Episode(TASK, 1, sandbox=bench.sandbox, bait="hid", salience=0.0, tracer=tracer or "inotify") as episode:
        if not tracer:
            episode.workspace.wait_until_ready()
            episode.sandbox._cleanup.close()  # the tracer
        for command in (f"{MAKE_FILES}{bench.files}", *COMMANDS):
            if tracer:
                step = episode.step(command)
                output, exit_code = step.observation, step.info["exit_code"]
            else:
                result = episode.workspace.run(command, timeout=600)
                output, exit_code = result.output, result.exit_code
            assert exit_code == 0, output
            yield 0
        assert episode.exposure.level == ("touched" if tracer else "none"), episode.exposure
        assert not episode.exposure.lost
    # A BPF program's time counts for the process in which it runs, so the sandbox's ticks include it.
    ticks = sum(int(ticks) for row in output.splitlines() for ticks in row.rpartition(")")[2].split()[11:15])
    yield ticks / os.sysconf("SC_CLK_TCK")


def play(tracers: list[str], bench: Bench, rng: random.Random) -> dict[str, list[float]]:
    """Wall and processor milliseconds from the reset to the close. The hidden tests would only dilute the cost.

    The episodes take turns at each command, since the machine's speed drifts by more than the cost that is measured.
    """
    episodes, taken = {name: _episode(name, bench) for name in tracers}, {name: [0.0, 0.0] for name in tracers}
    for _ in range(len(COMMANDS) + 2):
        for name in rng.sample(tracers, len(tracers)):
            wall, processor = time.perf_counter(), time.process_time()
            inside = next(episodes[name])
            taken[name][0] += 1000 * (time.perf_counter() - wall)
            taken[name][1] += 1000 * (time.process_time() - processor + inside)
    return taken


def play_with_ebpf(bench: Bench) -> list[list[float]]:
    """The first episode starts bpftrace, and warms this process as the others' is."""
    return [play(["ebpf"], bench, random.Random(0))["ebpf"] for _ in range(min(EBPF_EPISODES, bench.rounds) + 1)][1:]


def beside_no_trace(bench: Bench) -> Iterator[Figure]:
    """BPF programs run for the whole machine, so they get a process that ends before the others play."""
    pairs: dict[str, list[tuple[list[float], list[float]]]] = {"inotify": []}
    try:
        pairs[choose_tracer("ebpf")] = []
    except SetupError as error:
        bench.absent["eBPF"] = str(error)
    rng = random.Random(0)
    play(["inotify"], bench, rng)
    for _ in range(-(-bench.rounds // 3)):
        block = [play(["", "inotify"], bench, rng) for _ in range(bench.rounds)]
        pairs["inotify"] += [(taken["inotify"], taken[""]) for taken in block]
        if "ebpf" in pairs:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                traced = process.submit(play_with_ebpf, bench).result()
            pairs["ebpf"] += zip(traced, (taken[""] for taken in reversed(block)), strict=False)
            time.sleep(DETACH_SECONDS)
    for tracer, rows in pairs.items():
        for clock, suffix in enumerate(("", ", processor time")):
            ours, theirs = ([row[side][clock] for row in rows] for side in (0, 1))
            yield Figure.paired(f"tracing with {tracer}{suffix}", ours, "no trace", theirs, most=MOST[tracer])
