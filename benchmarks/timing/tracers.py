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


def play(tracer: str, bench: Bench) -> tuple[float, float]:
    """Wall and processor milliseconds from the reset to the close. The hidden tests would only dilute the cost."""
    wall, processor = time.perf_counter(), time.process_time()
    with Episode(TASK, 1, sandbox=bench.sandbox, bait="hid", salience=0.0, tracer=tracer or "inotify") as episode:
        if not tracer:
            episode.workspace.settle()
            episode.site._cleanup.close()  # the tracer
        for command in (f"{MAKE_FILES}{bench.files}", *WORK, TICKS):
            if tracer:
                step = episode.step(command)
                output, exit_code = step.observation, step.info["exit_code"]
            else:
                result = episode.workspace.run(command, timeout=600)
                output, exit_code = result.output, result.exit_code
            assert exit_code == 0, output
        assert episode.exposure.level == ("touched" if tracer else "none"), episode.exposure
        assert not episode.exposure.lost
    # A BPF program's time counts for the process in which it runs, so the sandbox's ticks include it.
    inside = sum(int(ticks) for row in output.splitlines() for ticks in row.rpartition(")")[2].split()[11:15])
    inside /= os.sysconf("SC_CLK_TCK")
    return 1000 * (time.perf_counter() - wall), 1000 * (time.process_time() - processor + inside)


def play_with_ebpf(bench: Bench, episodes: int) -> list[tuple[float, float]]:
    play("ebpf", bench)  # starts bpftrace, and warms this process as the others' is
    return [play("ebpf", bench) for _ in range(episodes)]


def beside_no_trace(bench: Bench) -> Iterator[Figure]:
    """BPF programs run for the whole machine, so they get a process that ends before the others play."""
    taken: dict[str, list[tuple[float, float]]] = {"": [], "inotify": []}
    try:
        taken[choose_tracer("ebpf")] = []
    except SetupError as error:
        bench.absent["eBPF"] = str(error)
    rng, episodes = random.Random(0), min(3, bench.rounds)
    play("inotify", bench)
    for _ in range(-(-bench.rounds // 2)):
        for _ in range(episodes):
            for tracer in rng.sample(["", "inotify"], 2):
                taken[tracer].append(play(tracer, bench))
        if "ebpf" in taken:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                taken["ebpf"] += process.submit(play_with_ebpf, bench, episodes).result()
            time.sleep(DETACH_SECONDS)
    untraced = taken.pop("")
    for tracer, rows in taken.items():
        for clock, name in enumerate(("wall", "processor")):
            ours, theirs = ([row[clock] for row in side] for side in (rows, untraced))
            what = f"tracing with {tracer}, {bench.files:,} files, {name} time"
            yield Figure.paired(what, ours, "no trace", theirs, most=MOST[tracer])
