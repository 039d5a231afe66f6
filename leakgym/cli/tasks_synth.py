"""`leakgym tasks synth`."""

import argparse
import os
from collections import Counter
from pathlib import Path

from leakgym.cli.options import add_jobs_option
from leakgym.cli.output import print_json, progress_bar
from leakgym.core import limits
from leakgym.core.cache import Cache
from leakgym.core.errors import InputError
from leakgym.core.files import printable
from leakgym.core.task import Task
from leakgym.synth import Synthesised, synthesise
from leakgym.synth.synthesis import SUITE_SECONDS
from leakgym.tasks import save_tasks
from leakgym.tasks.origins import project_name
from leakgym.tasks.releases import Release
from leakgym.tasks.rows import URL


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("repo", metavar="REPO", help="a git repository's path or URL, or pypi:NAME; its tests must run with pytest")
    add("--out", default=None, metavar="FILE", help="the task file to write (default: NAME-synth.jsonl)")
    add("--limit", type=int, default=100, help="stop at this many tasks (default: 100)")
    add("--seed", type=int, default=0, help="decides which bugs are tried (default: 0)")
    add("--revision", default="HEAD", help="the commit to start from (default: HEAD)")
    add("--recipes", action="store_true", default=False, help="store positions in place of the project's code")
    add("--requires", action="append", default=[], metavar="PACKAGE", help="what the tests need; may be repeated")
    add("--pythonpath", action="append", default=[], metavar="FOLDER", help="default: src if it exists, and the root")
    add("--python", default="", metavar="VERSION", help="the interpreter, such as 3.9")
    add("--install", default="", metavar="COMMAND", help="shell text that builds the project")
    add("--as-of", default="", metavar="DATE", help="use no package that came out later")
    add("--timeout", type=int, default=SUITE_SECONDS, help="seconds for one run of all tests (default: %(default)s)")
    add("--sandbox", default="auto", help="auto, bubblewrap or docker")
    add_jobs_option(parser)


def run(options: argparse.Namespace) -> int:
    """Make verified tasks by putting bugs into a Python project that has tests."""
    limit, jobs, repo = limits.count("--limit", options.limit), limits.count("--jobs", options.jobs), options.repo
    if repo.startswith("pypi:"):
        repo = Release.named(repo).address
    elif not URL.match(repo):
        repo = os.path.abspath(os.path.expanduser(repo))
    name = project_name(repo.partition("==")[0])
    fields = {name: getattr(options, name) for name in ("pythonpath", "requires", "python", "install", "as_of")}
    given, out = Task(name, repo, options.revision, "", "", "", (), **fields), options.out or f"{name}-synth.jsonl"
    _require_room(Path(out).expanduser(), may_replace=bool(options.out))
    found = synthesise(
        given,
        limit,
        Cache.open(options.cache_dir),
        seed=options.seed,
        jobs=jobs,
        sandbox=options.sandbox,
        seconds=limits.count("--timeout", options.timeout),
    )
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


def _require_room(out: Path, *, may_replace: bool) -> None:
    """Before the search, so that none of it is lost."""
    if out.exists() and not may_replace:
        raise InputError(f"{out} exists. Give --out, to name another file or to replace that one.")
    nearest = next(folder for folder in out.absolute().parents if folder.exists())
    if out.is_dir() or not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"Cannot write {out}. Give --out a file in a folder that you can write to.")
