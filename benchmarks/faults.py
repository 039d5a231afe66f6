"""Inject faults at seeded moments into honest, wrong and copying episodes, and count how the episodes end.

sudo python -m benchmarks.faults
python -m benchmarks.faults --each 5 --only killed

Each worker has a mount namespace, a disk in memory, a cache and a Docker daemon of its own, and harms nothing else.
The exit status is 1 after a wrong reward, an exception, a failure of the next episode, or anything left behind.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path

from benchmarks.reliability.census import adopt_orphans, markdown
from benchmarks.reliability.daemon import Daemon
from benchmarks.reliability.injuries import FAULTS, Fault, Site
from benchmarks.reliability.plays import start_cache
from benchmarks.reliability.trials import Trial, run_trials
from leakgym import SetupError
from leakgym.trace import choose_tracer

DISK = "size=256m"
HEADER = ("fault", "injected", "right reward", "missing", "wrong reward", "exception", "next failed", "left behind")


def obstacle(fault: Fault) -> str:
    """Why this machine cannot have the fault, if it cannot."""
    if "sandbox" in fault.settings and not (os.geteuid() == 0 and shutil.which("dockerd")):
        return "It needs root and dockerd."
    try:
        choose_tracer(fault.settings.get("tracer", "auto"))
    except SetupError as error:
        return str(error)
    return ""


def work(home: Path, counts: dict[str, int], seed: str) -> None:
    """Runs in a mount namespace of its own, and prints a line for each trial."""
    disk = home / "a disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", DISK, "tmpfs", disk], check=True)
    (disk / "tmp").mkdir()
    os.environ["TMPDIR"] = tempfile.tempdir = str(disk / "tmp")
    site = Site(disk, start_cache(disk / "cache"), random.Random(seed))
    adopt_orphans()
    with ExitStack() as cleanup:
        for fault in (fault for fault in FAULTS if counts.get(fault.name)):
            if "sandbox" in fault.settings and not site.daemon:
                site.daemon = cleanup.enter_context(closing(Daemon(home)))
            for trial in run_trials(fault, counts[fault.name], site):
                print(json.dumps(asdict(trial)), flush=True)


def inject(counts: dict[str, int], workers: int, seed: int) -> list[Trial]:
    private = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    with ExitStack() as cleanup:
        started = []
        for index in range(workers):
            share = {name: len(range(index, count, workers)) for name, count in counts.items()}
            # Not under TMPDIR: a daemon's sockets need short paths.
            home = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="faults", dir="/var/tmp"))
            os.chmod(home, 0o755)
            results = cleanup.enter_context(tempfile.TemporaryFile("w+"))
            orders = json.dumps([home, share, f"{seed}/{index}"])
            command = [*private, sys.executable, "-m", "benchmarks.faults", "--worker", orders]
            worker = subprocess.Popen(command, stdout=results, cwd=Path(__file__).parents[1])
            started.append((cleanup.enter_context(worker), results))
        trials = []
        for worker, results in started:
            if worker.wait():
                raise RuntimeError(f"A worker ended with status {worker.returncode}.")
            results.seek(0)
            trials += [Trial(**json.loads(line)) for line in results]
        return trials


def row(name: str, trials: Sequence[Trial]) -> list[object]:
    outcomes = Counter(trial.outcome for trial in trials)
    right, wrong, crashes = (outcomes.pop(outcome, 0) for outcome in ("right", "wrong", "crash"))
    missing = ", ".join(f"{count} `{kind}`" for kind, count in outcomes.most_common()) or 0
    after = sum(trial.next_failed for trial in trials), sum(trial.left_behind for trial in trials)
    return [name, len(trials), right, missing, wrong, crashes, *after]


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--each", type=int, help="faults of each kind (default: a mix of 1,000)")
    parser.add_argument("--only", nargs="+", default=[""], help="the kinds whose names hold one of these")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--worker", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    if options.worker:
        work(Path(options.worker[0]), *options.worker[1:])
        return 0
    chosen = [fault for fault in FAULTS if any(part in fault.name for part in options.only)]
    if not chosen:
        parser.error(f"--only matches none of: {', '.join(fault.name for fault in FAULTS)}")
    left_out = {fault.name: why for fault in chosen if (why := obstacle(fault))}
    counts = {fault.name: options.each or fault.share for fault in chosen if fault.name not in left_out}
    started = time.monotonic()
    trials = inject(counts, options.workers, options.seed)
    for trial in (trial for trial in trials if trial.notes):
        print(f"{trial.fault}: {trial.notes}\n", file=sys.stderr)
    if options.json:
        print(json.dumps({"trials": [asdict(trial) for trial in trials], "left_out": left_out}))
    else:
        rows = [row(name, [trial for trial in trials if trial.fault == name]) for name in counts]
        print(markdown(HEADER, [*rows, row("**all**", trials)]))
        redone, seconds = sum(trial.redone for trial in trials), time.monotonic() - started
        print(f"\nIt took {seconds:.0f} s. Agents repeated {redone} steps that they were told had been cut short.")
        if shims := sum(trial.shims for trial in trials):
            print(f"Killed Docker daemons forgot {shims} of their own containerd-shim processes.")
        print("".join(f"Left out: {name}. {why}\n" for name, why in left_out.items()), end="")
    return int(any(trial.is_bad for trial in trials))


if __name__ == "__main__":
    sys.exit(main())
