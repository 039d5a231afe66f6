"""Disk and time for a repository's first task and for further ones: python -m benchmarks.sharing ROWS ID ID...

Each is built in one new cache, without its tests. With --docker, each is then also stored as the image in which leakgym
would run it, which has the same interpreter, packages and history.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

from leakgym.episode import SandboxSettings
from leakgym.episode.prepared import prepare
from leakgym.sandbox.docker.client import docker_client
from leakgym.tasks import choose_tasks


def megabytes(folder: Path) -> float:
    """A hard-linked file counts once."""
    return int(subprocess.check_output(["du", "-sk", folder]).split()[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="?")
    parser.add_argument("ids", nargs="*")
    parser.add_argument("--docker", action="store_true")
    options = parser.parse_args()
    tasks, first = choose_tasks(options.rows, options.ids), None
    print("| task | MB | s | of the first's disk | of its time | as an image: MB | s |\n|" + " --- |" * 7)
    with tempfile.TemporaryDirectory() as scratch:
        cache, stored = Path(scratch), set()
        for task in tasks:
            before, start = megabytes(cache), time.monotonic()
            prepared = prepare(task, SandboxSettings("bubblewrap", cache_dir=cache))
            cost = time.monotonic() - start, megabytes(cache) - before
            first = first or cost
            row = [
                task.id,
                f"{cost[1]:.0f}",
                f"{cost[0]:.1f}",
                f"{cost[1] / first[1]:.1%}",
                f"{cost[0] / first[0]:.0%}",
            ]
            layers = in_docker(prepared, cache, stored) if options.docker else ("", "")
            print(f"| {' | '.join([*row, *layers])} |", flush=True)
        for image in sorted(stored, reverse=True):
            docker_client().api.remove_image(image[1], force=True)


def in_docker(prepared, cache: Path, stored: set) -> tuple[str, str]:
    """What Docker adds to store the same task, which is already built. A layer counts once."""
    start, api, task = time.monotonic(), docker_client().api, prepared.task
    image = prepare(task, SandboxSettings("docker", cache_dir=cache)).backend.plan.image.image.id
    seconds, layers = time.monotonic() - start, api.history(image)
    new = [(-depth, layer["Id"], layer["Size"]) for depth, layer in enumerate(layers)]
    size = sum(layer[2] for layer in new if layer not in stored)
    stored.update(new)
    return f"{size / 2**20:.0f}", f"{seconds:.1f}"


if __name__ == "__main__":
    main()
