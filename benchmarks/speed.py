"""Measure every speed and memory target, each beside its peers in the same run, and print a Markdown table.

    pip install '.[peers]'
    sudo python benchmarks/speed.py

A peer that cannot run here is named below the table. eBPF needs root, and no other process should be tracing.
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.timing import episodes, footprint, repos, resets, steps, tracers, verdicts
from benchmarks.timing.bench import Bench
from benchmarks.timing.figures import Figure, hardware, table
from leakgym import LeakgymError, load_tasks

PARTS = {
    "reset": resets.beside_docker,
    "new-task": resets.new_to_the_process,
    "size": resets.with_size,
    "step": steps.beside_peers,
    "verdict": verdicts.beside_pytest,
    "episode": episodes.beside_docker,
    "workers": episodes.on_two_workers,
    "memory": footprint.memory,
    "import": footprint.imports,
    "tracing": tracers.beside_no_trace,
}


def measure(arguments: list[str] | None) -> list[Figure]:
    """Print the figures, and return them."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tasks", default="starter", help="a pack or file; one task of each repository is timed")
    parser.add_argument("--sandbox", default="auto")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--files", type=int, default=5000, help="for the parts `size` and `tracing`")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to run")
    parser.add_argument("--no-django", action="store_true", help="leave out the repository of real size")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args(arguments)
    if options.rounds < 1 or options.files < 20:
        parser.error("--rounds must be at least 1, and --files at least 20")
    load, figures = os.getloadavg()[0], []
    try:
        tasks = list({task.repo: task for task in load_tasks(options.tasks)}.values())
        large = [] if options.no_django else [repos.django()]
        bench = Bench(tasks, large, options.sandbox, options.rounds, options.files)
        for part in options.only:
            start = time.monotonic()
            figures += PARTS[part](bench)
            print(f"{part}: {time.monotonic() - start:.0f} s", file=sys.stderr)
    except LeakgymError as error:
        parser.error(str(error))
    notes = "".join(f"\nNot measured: {name}. {why}\n" for name, why in bench.absent.items())
    if options.json:
        print(json.dumps([figure.as_json() for figure in figures], indent=2))
        print(notes, end="", file=sys.stderr)
    else:
        print(f"{hardware()}; load {load:.1f} at the start; {options.rounds} rounds.\n\n{table(figures)}\n{notes}")
    return figures


def main(arguments: list[str] | None = None) -> None:
    measure(arguments)


if __name__ == "__main__":
    main()
