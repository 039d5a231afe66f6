"""Play recorded episodes again and check their bait, patch, verdict and reward, or judge them with today's gate."""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leakgym.cli.output import console, print_json
from leakgym.core import limits
from leakgym.core.errors import InputError
from leakgym.core.files import printable
from leakgym.core.task import Task

if TYPE_CHECKING:  # every command pays for what this module imports
    from leakgym.runs.records import Records, Trajectory
    from leakgym.runs.records.replay import Review


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("record", metavar="RECORD", help="a run's folder, or one episode's file in it")
    parser.add_argument("--regate", action="store_true", help="run nothing, and judge with today's gate")
    parser.add_argument("--tasks", metavar="TASKS", help="where the tasks are now, if their files have moved")
    parser.add_argument("--jobs", type=int, metavar="N", help="episodes at once; by default one for each core")
    for name in ("sandbox", "tracer", "embedder"):
        parser.add_argument(f"--{name}", help=f"use this {name} in place of the recorded one")


def run(options: argparse.Namespace) -> int:
    from leakgym.runs.records.replay import why_unplayable

    path = Path(options.record).expanduser()
    records, trajectories = _open(path)
    counts, unplayable = {"unfinished": 0}, Counter[str]()
    tasks, task_notes = _given_tasks(path, options)

    def finished() -> "Iterator[Trajectory]":
        for trajectory in trajectories:
            counts["unfinished"] += trajectory.end is None
            if trajectory.end and not options.regate and (why := why_unplayable(trajectory.start.bait_version)):
                unplayable[why] += 1
            elif trajectory.end:
                yield trajectory

    reviews = sorted(_review(records, finished(), tasks, options), key=lambda review: review.file)
    if unplayable and not reviews:
        raise InputError(f"{options.record} cannot be replayed step by step. {' '.join(unplayable)}")
    if not reviews:
        raise InputError(f"{options.record} holds no finished episode, so there is nothing to check.")
    differing = [review for review in reviews if review.differences]
    notes = [*task_notes, *_notes(records, options.regate)]
    notes += [f"{count} episodes were left out. {why}" for why, count in unplayable.items()]
    if options.json:
        totals = {"ok": not differing, "checked": len(reviews), "different": len(differing), **counts}
        print_json(totals | {"notes": notes, "episodes": [*map(asdict, reviews)]})
    else:
        _print_text(differing, notes, options.regate)
        outcome = "Judged differently now" if options.regate else "Different from their record"
        print(
            f"Episodes: {len(reviews)}. {outcome}: {len(differing)}. Unfinished, and left out: {counts['unfinished']}."
        )
    return 1 if differing else 0


def _open(path: Path) -> "tuple[Records, Iterator[Trajectory]]":
    from leakgym.runs.records import Records
    from leakgym.runs.records.lines import read_trajectory

    is_episode = path.is_file() and path.name != "manifest.json"
    one = read_trajectory(path) if is_episode else None
    places = (path.absolute().parent.parent,) if is_episode else (path, path.absolute().parent)
    records = Records(next((place for place in places if (place / "manifest.json").is_file()), path))
    if not path.exists() or not records.manifests():
        raise InputError(
            f"There is no record at {path}. Give the folder that `leakgym run` or RecordTrajectory wrote, which has "
            "a manifest.json, or a file in its `episodes` folder."
        )
    return records, filter(None, [one]) if is_episode else records.trajectories()


def _given_tasks(path: Path, options: argparse.Namespace) -> tuple[dict[str, Task], list[str]]:
    """The tasks that --tasks names, by id, and a note if it lacks some of the recorded ones."""
    from leakgym.tasks import load_tasks

    if options.tasks is None:
        return {}, []
    tasks = {task.id: task for task in load_tasks(options.tasks, cache_dir=options.cache_dir)}
    recorded = {trajectory.start.task_id for trajectory in _open(path)[1] if trajectory.end}
    absent = sorted(recorded - tasks.keys())
    if not absent:
        return tasks, []
    if len(absent) == len(recorded):
        raise InputError(
            f"{options.tasks} has none of the record's tasks, such as {absent[0]!r}. "
            "Give the tasks that were played, or leave --tasks out."
        )
    lack = f"{options.tasks} lacks {len(absent)} of the record's {len(recorded)} tasks, such as {absent[0]!r}."
    return tasks, [f"{lack} Those were played as recorded."]


def _review(
    records: "Records", trajectories: "Iterator[Trajectory]", tasks: dict[str, Task], options: argparse.Namespace
) -> "list[Review]":
    from rich.progress import track

    from leakgym.runs.batch import machine
    from leakgym.runs.batch.pool import Capacity, run_all
    from leakgym.runs.records.replay import Reviewer, memory_of

    names = ("sandbox", "tracer", "embedder", "cache_dir")
    overrides: dict[str, Any] = {name: getattr(options, name) for name in names if getattr(options, name)}
    reviewer = Reviewer(records, overrides, tasks)
    jobs = machine.cores() if options.jobs is None else limits.count("--jobs", options.jobs)
    if options.regate:
        reviews: Iterator[Review] = map(reviewer.regate, trajectories)
    else:
        reviews = run_all(trajectories, reviewer.replay, memory_of, Capacity(jobs, machine.free_memory()))
    errors = console(stderr=True)
    return list(track(reviews, "Checking", console=errors, transient=True, disable=not errors.is_terminal))


def _notes(records: "Records", is_regate: bool) -> list[str]:
    """Reasons why a record that nobody edited may differ now."""
    from leakgym.runs.records.manifest import Manifest

    today, notes = Manifest.of([], {}, {}), []
    for manifest in records.manifests():
        if (manifest.gate_version, manifest.thresholds) != (today.gate_version, today.thresholds):
            thresholds = "" if manifest.thresholds == today.thresholds else ", with other thresholds"
            notes.append(
                f"It was recorded under gate {manifest.gate_version}; this is {today.gate_version}{thresholds}."
            )
        if is_regate and "rule" not in manifest.settings:
            notes.append("Its format holds no verdict on the work before a read, so it is judged by similarity.")
    return list(dict.fromkeys(notes))


def _print_text(differing: "list[Review]", notes: list[str], with_evidence: bool) -> None:
    from leakgym.runs.records.replay import describe

    for review in differing:
        lines = [line for difference in review.differences for line in describe(difference)]
        lines += review.evidence.splitlines() if with_evidence else []
        print(printable("\n    ".join([review.file, *lines])), end="\n\n")
    for note in notes:
        print(printable(note))
