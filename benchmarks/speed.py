"""Measure every speed and memory target, each beside its peers in the same run, and print two Markdown tables.

    pip install '.[peers]'
    sudo python benchmarks/speed.py

The first table is that of docs/performance.md, and the second has the further rows and peers. Each module of
benchmarks/timing gives the method of its rows. `django` is the sdist of Django 5.2, with a small fix and one test.

A peer that cannot run here is named below the table. eBPF needs root, and no other process should be tracing.
"""

import argparse
import json
import os
import re
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.timing import episodes, footprint, peers, repos, resets, steps, tracers, verdicts
from benchmarks.timing.bench import Bench
from benchmarks.timing.figures import Figure, hardware, table
from leakgym import LeakgymError, load_tasks

ALSO_IN_THE_MANUAL = (resets.AT_ONCE, verdicts.FAILING, "reset, with Docker")
ONLY_FURTHER = re.compile("processor time|first step, .* files|docker exec")


def with_docker(bench: Bench) -> Iterator[Figure]:
    """The Docker back end starts a container for each reset, so the targets are not meant for it."""
    if bench.sandbox != "docker" and peers.has_docker(bench.absent):
        short = replace(bench, tasks=bench.tasks[:1], large=[], sandbox="docker", rounds=-(-bench.rounds // 4))
        for figure in (*resets.beside_docker(short), *steps.beside_peers(short)):
            if figure.peer in ("`docker run`", peers.LOCAL):
                yield replace(figure, what=f"{figure.what}, with Docker", most=None)


def is_in_the_manual(figure: Figure) -> bool:
    has_a_target = figure.met is not None and not ONLY_FURTHER.search(f"{figure.what} {figure.peer}")
    return has_a_target or figure.what in ALSO_IN_THE_MANUAL


PARTS = {
    "reset": resets.beside_docker,
    "docker": with_docker,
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
    parser.add_argument("--rounds", type=int, default=8)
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
        first, further = ([one for one in figures if is_in_the_manual(one) is wanted] for wanted in (True, False))
        print(f"{hardware()}; load {load:.1f} at the start; {options.rounds} rounds.\n\n{table(first)}")
        print(f"\nFurther rows:\n\n{table(further)}\n{notes}")
    return figures


def main(arguments: list[str] | None = None) -> None:
    measure(arguments)


if __name__ == "__main__":
    main()
