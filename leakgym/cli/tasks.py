"""List, show, split and prepare tasks, or make them from a repository."""

import argparse
import os
import warnings
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict
from pathlib import Path
from textwrap import indent
from typing import Any

from leakgym.check.preparing import prepare_task
from leakgym.cli.options import (
    add_choice_options,
    add_common_options,
    add_jobs_option,
    add_sandbox_option,
    chosen_tasks,
)
from leakgym.cli.output import console, print_json, print_table, progress_bar
from leakgym.core import limits
from leakgym.core.cache import Cache
from leakgym.core.errors import InputError, require_choice
from leakgym.core.files import printable
from leakgym.core.task import Task
from leakgym.episode import SandboxSettings
from leakgym.mining.miner import Mined, Miner
from leakgym.synth import Synthesised, synthesise
from leakgym.synth.synthesis import SUITE_SECONDS
from leakgym.tasks import load_tasks, save_tasks, split_tasks
from leakgym.tasks.native import row_of
from leakgym.tasks.origins import project_name
from leakgym.tasks.releases import Release
from leakgym.tasks.rows import URL
from leakgym.tasks.splitting import difficulty, fix_lines, project

SOURCE_HELP = "starter, pypi, synth, a JSON, JSON Lines or Parquet file, or a folder of these or of Harbor tasks"
LONG_FIELDS = ("problem_statement", "patch", "test_patch", "other_fix", "wrong_fix", "bug")
MOST_TESTS_SHOWN = 10
MOST_SUBJECT_CHARACTERS = 70


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(function: Callable[[argparse.Namespace], int]) -> argparse.ArgumentParser:
        name, about = function.__name__.lstrip("_"), function.__doc__
        made = actions.add_parser(name, help=about, description=about)
        made.set_defaults(action=function)
        add_common_options(made, default=argparse.SUPPRESS)  # keeps those that were given ahead of the action's name
        return made

    listing, show, split, mine, synth, prepare = map(action, (_list, _show, _split, _mine, _synth, _prepare))
    for reader in (listing, show, split, prepare):
        reader.add_argument("tasks", nargs="?", default="starter", metavar="TASKS", help=SOURCE_HELP)
    for builder in (mine, synth, prepare):
        add_sandbox_option(builder)
        add_jobs_option(builder)
    for maker, ending, limit in ((mine, "tasks", 20), (synth, "synth", 100)):
        add = maker.add_argument
        add("--out", metavar="FILE", help=f"the task file to write (default: NAME-{ending}.jsonl)")
        add("--limit", type=int, default=limit, help="stop at this many tasks (default: %(default)s)")
        add("--requires", action="append", default=[], metavar="PACKAGE", help="what the tests need; may be repeated")
        add("--pythonpath", action="append", default=[], metavar="FOLDER", help="default: src if it exists, and .")

    show.add_argument("id", metavar="ID", help="the task's id")

    add = split.add_argument
    add("--out", required=True, metavar="FOLDER", help="where dev.jsonl and held-out.jsonl are written")
    add("--held-out", type=float, default=0.2, metavar="SHARE", help="the share to hold out (default: 0.2)")
    add("--by-project", action="store_true", help="hold out whole projects")
    add("--seed", type=int, default=0, help="decides which tasks are held out (default: 0)")

    add = prepare.add_argument
    add_choice_options(prepare)
    add("--seed", type=int, default=0, help="decides the sample (default: 0)")
    add("--build-only", action="store_true", help="do not run the tests")
    add("--out", metavar="FILE", help="write the tasks that are ready to this task file")

    add = mine.add_argument
    add("repo", metavar="REPO", help="the path or URL of a git repository whose tests run with pytest")
    add("--revisions", default="HEAD", metavar="RANGE", help="the commits to search, such as v1.0..main")
    add("--max-lines", type=int, default=80, help="leave out fixes that change more lines (default: 80)")
    add("--check", action="store_true", help="keep only tasks that pass all of `leakgym check`")

    add = synth.add_argument
    add("repo", metavar="REPO", help="a git repository's path or URL, or pypi:NAME[==VERSION]; tests must use pytest")
    add("--seed", type=int, default=0, help="decides which bugs are tried, whatever --jobs is (default: 0)")
    add("--revision", default="HEAD", help="the commit to start from (default: HEAD)")
    add("--recipes", action="store_true", help="store positions in place of the project's code")
    add("--python", default="", metavar="VERSION", help="the interpreter, such as 3.9")
    add("--install", default="", metavar="COMMAND", help="shell text that builds the project")
    add("--as-of", default="", metavar="DATE", help="use no package that came out later")
    add("--timeout", type=int, default=SUITE_SECONDS, help="seconds for one run of all tests (default: %(default)s)")


def run(options: argparse.Namespace) -> int:
    return int(options.action(options))


def _list(options: argparse.Namespace) -> int:
    """Print one line for each task."""
    rows = [_summary(task) for task in _load(options)]
    if options.json:
        print_json(rows)
    else:
        print_table([{key: value for key, value in row.items() if key not in ("repo", "image")} for row in rows])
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
    _require_not_the_source(options, *files.values())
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
        print_table(strata)
        print("".join(printable(f"\n{len(sides[side])} tasks in {files[side]}") for side in sides))
    return 0


def _mine(options: argparse.Namespace) -> int:
    """Turn a repository's bug-fix commits into verified tasks."""
    limit, lines = limits.count("--limit", options.limit), limits.count("--max-lines", options.max_lines)
    settings = {"sandbox": options.sandbox, "cache_dir": options.cache_dir}
    miner = Miner(options.repo, options.revisions, lines, options.requires, options.pythonpath, options.check, settings)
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


def _prepare(options: argparse.Namespace) -> int:
    """Build tasks ahead of training, and try each one's fix. Run it again to resume."""
    jobs = limits.count("--jobs", options.jobs)
    settings = SandboxSettings.of({"sandbox": options.sandbox, "cache_dir": options.cache_dir})
    tasks = chosen_tasks(options)
    _require_not_the_source(options, options.out)
    pool = ThreadPoolExecutor(jobs)
    try:
        with progress_bar(len(tasks)) as (errors, advance):
            futures = [pool.submit(prepare_task, task, settings, runs_tests=not options.build_only) for task in tasks]
            for result in (future.result() for future in as_completed(futures)):
                state = f"failed in its {result.stage}" if result.stage else "ready"
                errors.print(printable(f"{result.task}: {state} ({result.seconds} s)"), soft_wrap=True)
                advance()
    finally:
        pool.shutdown(cancel_futures=True)
    results = [future.result() for future in futures]
    failed = [result for result in results if result.stage]
    ready = [task for task, result in zip(tasks, results, strict=True) if not result.stage]
    if options.out and ready:
        save_tasks(ready, options.out)
    if options.json:
        print_json({"tasks": len(tasks), "ready": len(ready), "failed": [*map(asdict, failed)]})
    else:
        for result in failed:
            print(printable(f"{result.task} failed in its {result.stage}:\n{indent(result.reason, '    ')}"))
        print(f"{len(ready)} of {len(tasks)} tasks are ready.")
    return 1 if failed else 0


def _synth(options: argparse.Namespace) -> int:
    """Make verified tasks by putting bugs into a Python project that has tests."""
    limit, jobs, repo = limits.count("--limit", options.limit), limits.count("--jobs", options.jobs), options.repo
    if repo.startswith("pypi:"):
        repo = Release.named(repo).address
    elif not URL.match(repo):
        repo = os.path.abspath(os.path.expanduser(repo))
    name = project_name(repo.partition("==")[0])
    fields = {name: getattr(options, name) for name in ("pythonpath", "requires", "python", "install", "as_of")}
    given, out = Task(name, repo, options.revision, "", "", "", (), **fields), options.out or f"{name}-synth.jsonl"
    _require_writable(Path(out).expanduser(), may_replace=bool(options.out))
    cache, seconds = Cache.open(options.cache_dir), limits.count("--timeout", options.timeout)
    found = synthesise(given, limit, cache, seed=options.seed, jobs=jobs, sandbox=options.sandbox, seconds=seconds)
    made: list[Synthesised] = []
    try:
        with progress_bar(limit) as (errors, advance):
            for one in found:
                made.append(one)
                errors.print(printable(f"{one.task.id}: {one.kind}, {one.task.difficulty}"), soft_wrap=True)
                advance()
    finally:
        if made:  # an interrupted search keeps what it has found
            save_tasks([one.recipe if options.recipes else one.task for one in made], out)
    if options.json:
        rows = [{"id": one.task.id, "kind": one.kind, "difficulty": one.task.difficulty} for one in made]
        print_json({"file": out if made else "", "tasks": rows, "kinds": Counter(one.kind for one in made)})
    elif made:
        rest = "" if len(made) == limit else " The tests notice no further bug."
        print(printable(f"{len(made)} tasks are in {out}.{rest}"))
    else:
        print("No bug made a task. A task needs a file of tests in which some fail with the bug and some still pass.")
    return 0 if made else 1


def _require_writable(out: Path, *, may_replace: bool) -> None:
    """Check before the search, so that none of its results is lost."""
    if out.exists() and not may_replace:
        raise InputError(f"{out} exists. Give --out, to name another file or to replace that one.")
    nearest = next(folder for folder in out.absolute().parents if folder.exists())
    if out.is_dir() or not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"Cannot write {out}. Give --out a file in a folder that you can write to.")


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


def _require_not_the_source(options: argparse.Namespace, *outputs: str | Path | None) -> None:
    if Path(options.tasks).expanduser().resolve() in (Path(out).expanduser().resolve() for out in outputs if out):
        raise InputError(f"That would write over {options.tasks}. Give another --out.")
