"""List, show, split and prepare tasks, or make them from a repository."""

import argparse
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

from leakgym.cli import tasks_prepare, tasks_synth
from leakgym.cli.options import add_common_options, add_jobs_option
from leakgym.cli.output import console, print_json
from leakgym.core import limits
from leakgym.core.errors import InputError, require_choice
from leakgym.core.files import printable
from leakgym.core.task import Task
from leakgym.mining.miner import Mined, Miner
from leakgym.tasks import load_tasks, save_tasks, split_tasks
from leakgym.tasks.native import row_of
from leakgym.tasks.splitting import difficulty, fix_lines, project

SOURCE_HELP = "starter, pypi, synth, a JSON, JSON Lines or Parquet file, or a folder of these or of Harbor tasks"
LONG_FIELDS = ("problem_statement", "patch", "test_patch", "other_fix", "wrong_fix", "bug")
MOST_TESTS_SHOWN = 10
MOST_SUBJECT_CHARACTERS = 70


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    made = {}
    own = {"list": _list, "show": _show, "split": _split, "mine": _mine}
    for name, function in (own | {"synth": tasks_synth.run, "prepare": tasks_prepare.run}).items():
        # Without defaults of its own, an action keeps the options that were given ahead of its name.
        action = actions.add_parser(
            name, help=function.__doc__, description=function.__doc__, argument_default=argparse.SUPPRESS
        )
        action.set_defaults(action=function)
        add_common_options(action)
        made[name] = action
    for name in ("list", "show", "split", "prepare"):
        made[name].add_argument("tasks", nargs="?", default="starter", metavar="TASKS", help=SOURCE_HELP)
    made["show"].add_argument("id", metavar="ID", help="the task's id")

    tasks_prepare.add_arguments(made["prepare"])
    tasks_synth.add_arguments(made["synth"])

    add = made["split"].add_argument
    add("--out", required=True, metavar="FOLDER", help="where dev.jsonl and held-out.jsonl are written")
    add("--held-out", type=float, default=0.2, metavar="SHARE", help="the share to hold out (default: 0.2)")
    add("--by-project", action="store_true", default=False, help="hold out whole projects")
    add("--seed", type=int, default=0, help="decides which tasks are held out (default: 0)")

    add = made["mine"].add_argument
    add("repo", metavar="REPO", help="the path or URL of a git repository whose tests run with pytest")
    add("--out", default=None, metavar="FILE", help="the task file to write (default: NAME-tasks.jsonl)")
    add("--limit", type=int, default=20, help="stop at this many tasks (default: 20)")
    add("--revisions", default="HEAD", metavar="RANGE", help="the commits to search, such as v1.0..main")
    add("--max-lines", type=int, default=80, help="leave out fixes that change more lines (default: 80)")
    add("--requires", action="append", default=[], metavar="PACKAGE", help="what the tests need; may be repeated")
    add("--pythonpath", action="append", default=[], metavar="FOLDER", help="default: src if it exists, and the root")
    add("--check", action="store_true", default=False, help="keep only tasks that pass all of `leakgym check`")
    add("--sandbox", default="auto", help="auto, bubblewrap or docker")
    add_jobs_option(made["mine"])


def run(options: argparse.Namespace) -> int:
    return int(options.action(options))


def _list(options: argparse.Namespace) -> int:
    """Print one line for each task."""
    rows = [_summary(task) for task in _load(options)]
    if options.json:
        print_json(rows)
    else:
        _print_table([{key: value for key, value in row.items() if key not in ("repo", "image")} for row in rows])
    return 0


def _show(options: argparse.Namespace) -> int:
    """Print one task: its settings, issue, fix and hidden tests."""
    known = {task.id: task for task in _load(options)}
    row = row_of(known[require_choice("task", options.id, known)])
    if options.json:
        print_json(row)
        return 0
    for name, value in row.items():
        if isinstance(value, list):
            more = [f"and {len(value) - MOST_TESTS_SHOWN} more"] if len(value) > MOST_TESTS_SHOWN else []
            value = "".join(f"\n  {item}" for item in (*value[:MOST_TESTS_SHOWN], *more))
        if name not in (*LONG_FIELDS, "format_version", "task_format") and value != "":
            print(printable(f"{name}: {value}".replace(": \n", ":\n", 1)))
    for name in LONG_FIELDS[:3]:
        print(printable(f"\n== {name} ==\n{row[name].rstrip() or '(found when the task is first used)'}"))
    return 0


def _split(options: argparse.Namespace) -> int:
    """Divide tasks into a dev set and a held-out set, by repository and difficulty."""
    share, tasks = limits.number("--held-out", options.held_out, 0, 1), _load(options)
    split = split_tasks(tasks, share, options.seed, by_project=options.by_project)
    sides = dict(zip(("dev", "held_out"), split, strict=True))
    if not all(sides.values()):
        raise InputError(f"Holding out {share:g} of {len(tasks)} tasks leaves one side empty. Change --held-out.")
    files = {side: Path(options.out, f"{side.replace('_', '-')}.jsonl") for side in sides}
    if Path(options.tasks).resolve() in [file.resolve() for file in files.values()]:
        raise InputError(f"The split would write over {options.tasks}. Give another --out.")
    for side, file in files.items():
        save_tasks(sides[side], file)
    counts = {side: Counter((project(task), difficulty(task)) for task in chosen) for side, chosen in sides.items()}
    strata = [
        {"repo": repo, "difficulty": level} | {side: counts[side][repo, level] for side in sides}
        for repo, level in sorted(counts["dev"] + counts["held_out"])
    ]
    if options.json:
        written = {side: {"file": str(files[side]), "tasks": len(sides[side])} for side in sides}
        print_json({"seed": options.seed, **written, "strata": strata})
    else:
        _print_table(strata)
        print("".join(printable(f"\n{len(sides[side])} tasks in {files[side]}") for side in sides))
    return 0


def _mine(options: argparse.Namespace) -> int:
    """Turn a repository's bug-fix commits into verified tasks."""
    limit, most_lines = limits.count("--limit", options.limit), limits.count("--max-lines", options.max_lines)
    settings = {"sandbox": options.sandbox, "cache_dir": options.cache_dir}
    miner = Miner(
        options.repo, options.revisions, most_lines, options.requires, options.pythonpath, options.check, settings
    )
    tasks, rejected, out = list[Task](), list[Mined](), options.out
    for mined in miner.mine(limits.count("--jobs", options.jobs)):
        note = mined.reason.partition("\n")[0] or "kept"
        console(stderr=True).print(printable(f"{mined.commit[:10]} {mined.subject:.60}: {note}"), soft_wrap=True)
        if mined.task is None:
            rejected.append(mined)
            continue
        tasks.append(mined.task)
        out = out or f"{mined.task.id.rpartition('-')[0]}-tasks.jsonl"
        save_tasks(tasks, out)  # an interrupted search keeps what it has found
        if len(tasks) == limit:
            break
    if options.json:
        reasons = [{"commit": mined.commit, "subject": mined.subject, "reason": mined.reason} for mined in rejected]
        print_json({"file": out if tasks else "", "tasks": [*map(_summary, tasks)], "rejected": reasons})
    elif tasks:
        print(printable(f"{len(tasks)} of {len(tasks) + len(rejected)} commits became tasks, in {out}."))
    elif rejected:
        print(f"None of {len(rejected)} commits became a task.")
    else:
        print("No commit says that it is a fix and changes both Python source and tests.")
    return 0 if tasks else 1


def _load(options: argparse.Namespace) -> list[Task]:
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always", UserWarning)
        tasks = load_tasks(options.tasks, cache_dir=options.cache_dir)
    for note in notes:
        console(stderr=True).print(printable(f"leakgym: {note.message}"), soft_wrap=True)
    return tasks


def _summary(task: Task) -> dict[str, Any]:
    return {
        "id": task.id,
        "repo": task.repo,
        "image": task.image,
        "difficulty": difficulty(task),
        "fix_lines": fix_lines(task),
        "fail_to_pass": len(task.fail_to_pass),
        "issue": task.issue.strip().partition("\n")[0].strip()[:MOST_SUBJECT_CHARACTERS],
    }


def _print_table(rows: list[dict[str, Any]]) -> None:
    """Plain columns: nothing is cut or wrapped, and tens of thousands of lines print at once."""
    lines = [list(rows[0]), *([" ".join(printable(str(value)).split()) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))
