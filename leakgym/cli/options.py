"""Options that several commands share."""

import argparse
import os
import random
from typing import Any

from leakgym.core import limits
from leakgym.core.task import Task
from leakgym.tasks import choose_tasks

MOST_DEFAULT_JOBS = 8


def add_common_options(parser: argparse.ArgumentParser, **settings: Any) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON", **settings)
    parser.add_argument("--cache-dir", metavar="FOLDER", help="where snapshots and environments are kept", **settings)


def add_sandbox_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sandbox", default="auto", help="auto, bubblewrap or docker")


def add_episode_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, help="the seed of the first episode (default: 0)")
    add_sandbox_option(parser)
    parser.add_argument("--tracer", default="auto", help="auto, inotify or ebpf")
    parser.add_argument("--embedder", metavar="MODEL", help="an ONNX model's hub name or folder, for the gate")


def episode_settings(options: argparse.Namespace) -> dict[str, Any]:
    limits.count("--seed", options.seed, 0)
    return {name: getattr(options, name) for name in ("sandbox", "tracer", "embedder", "cache_dir")}


def add_choice_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--task", action="append", metavar="ID", help="take only this task; may be repeated")
    parser.add_argument("--sample", type=int, metavar="N", help="take N tasks, drawn by --seed")


def chosen_tasks(options: argparse.Namespace) -> list[Task]:
    tasks = choose_tasks(options.tasks, options.task, options.cache_dir)
    if options.sample is None:
        return tasks
    return random.Random(options.seed).sample(tasks, min(limits.count("--sample", options.sample), len(tasks)))


def add_jobs_option(parser: argparse.ArgumentParser) -> None:
    cores = min(os.cpu_count() or 1, MOST_DEFAULT_JOBS)
    parser.add_argument("--jobs", type=int, default=cores, help="how many to work on at once (default: %(default)s)")
