"""`leakgym tasks prepare`."""

import argparse
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict
from pathlib import Path
from textwrap import indent

from leakgym.check.preparing import Readiness, prepare_task
from leakgym.cli.options import add_jobs_option
from leakgym.cli.output import print_json, progress_bar
from leakgym.core import limits
from leakgym.core.errors import InputError
from leakgym.core.files import printable
from leakgym.core.task import Task
from leakgym.episode import SandboxSettings
from leakgym.tasks import choose_tasks, save_tasks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--task", action="append", default=[], metavar="ID", help="prepare only this task; may be repeated")
    add("--sandbox", default="auto", help="auto, bubblewrap or docker")
    add("--build-only", action="store_true", default=False, help="do not run the tests")
    add("--out", default=None, metavar="FILE", help="write the tasks that are ready to this task file")
    add_jobs_option(parser)


def run(options: argparse.Namespace) -> int:
    """Build tasks ahead of training, and try each one's fix. Run it again to resume."""
    jobs = limits.count("--jobs", options.jobs)
    settings = SandboxSettings.of({"sandbox": options.sandbox, "cache_dir": options.cache_dir})
    tasks = choose_tasks(options.tasks, options.task, options.cache_dir)
    if options.out and Path(options.out).expanduser().resolve() == Path(options.tasks).expanduser().resolve():
        raise InputError(f"That would write over {options.tasks}. Give another --out.")
    results = _prepare_all(tasks, settings, jobs, runs_tests=not options.build_only)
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


def _prepare_all(tasks: list[Task], settings: SandboxSettings, jobs: int, *, runs_tests: bool) -> list[Readiness]:
    pool = ThreadPoolExecutor(jobs)
    try:
        with progress_bar(len(tasks)) as (errors, advance):
            futures = [pool.submit(prepare_task, task, settings, runs_tests=runs_tests) for task in tasks]
            for result in (future.result() for future in as_completed(futures)):
                state = f"failed in its {result.stage}" if result.stage else "ready"
                errors.print(printable(f"{result.task}: {state} ({result.seconds} s)"), soft_wrap=True)
                advance()
    finally:
        pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures]
