"""Play the agents of a config file on its tasks, record every step, and resume if the run was stopped."""

import argparse
import os
import shlex
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.table import Table

from leakgym.cli.output import console, print_json
from leakgym.core import limits
from leakgym.core.files import printable

if TYPE_CHECKING:  # every command pays for what this module imports
    from leakgym.runs.batch.runner import Batch, BatchExecutor
    from leakgym.runs.config.schema import RunConfig

GIB = 1 << 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", nargs="?", default="leakgym.toml", metavar="CONFIG", help="default: leakgym.toml")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--init", action="store_true", help="write a config to start from, and stop")
    instead.add_argument("--dry-run", action="store_true", help="check the config and say what would be played")
    parser.add_argument("--output", metavar="FOLDER", help="where records go, in place of run.output")
    parser.add_argument("--jobs", type=int, metavar="N", help="episodes at once, in place of run.jobs")
    parser.add_argument("--ray", action="store_true", help="play on Ray: at ray.address, or on a local cluster")
    parser.add_argument("--retry-missing", action="store_true", help="play episodes that ended with no reward again")
    parser.add_argument("--allow-changes", action="store_true", help="resume under another gate, tasks or settings")


def run(options: argparse.Namespace) -> int:
    if options.init:
        return _init(Path(options.config), options.json)
    from leakgym.gate import load_embedder
    from leakgym.runs.batch.cluster import ray_executor, require_ray
    from leakgym.runs.batch.plan import make_plan
    from leakgym.runs.batch.runner import Batch, local_executor

    plan = make_plan(_config(options))
    if options.ray:
        require_ray()
    if plan.config.gate.enabled and (options.dry_run or not options.ray):  # or every episode would fail to start
        load_embedder(plan.config.gate.embedder)
    batch = Batch(plan, allow_changes=options.allow_changes, retry_missing=options.retry_missing)
    here = local_executor(plan.config.run)
    if options.dry_run:
        return _describe(batch, here, options.json)
    with batch.locked():
        played = 0
        if batch.waiting:
            with ray_executor(plan.config) if options.ray else nullcontext(here) as executor:
                played = _play(batch, executor)
    summary = batch.summary() | {"played": played}
    (print_json if options.json else _print_summary)(summary)
    return 0 if summary["valid"] == summary["planned"] else 1


def _init(path: Path, as_json: bool) -> int:
    from leakgym.runs.config.template import write_template

    write_template(path)
    if as_json:
        print_json({"config": str(path.absolute())})
    else:
        print(printable(f"Wrote {path}. Play it with: leakgym run {shlex.quote(str(path))}"))
    return 0


def _config(options: argparse.Namespace) -> "RunConfig":
    from leakgym.runs.config.reading import read_config

    config = read_config(Path(options.config))
    run: dict[str, object] = {"output": os.path.abspath(os.path.expanduser(options.output or config.run.output))}
    if options.jobs is not None:
        run["jobs"] = limits.count("--jobs", options.jobs)
    cache = {"cache_dir": os.path.abspath(os.path.expanduser(options.cache_dir))} if options.cache_dir else {}
    sections = {"run": config.run.model_copy(update=run), "sandbox": config.sandbox.model_copy(update=cache)}
    return config.model_copy(update=sections)


def _describe(batch: "Batch", executor: "BatchExecutor", as_json: bool) -> int:
    batch.load()
    plan, capacity, waiting = batch.plan, executor.capacity, len(batch.waiting)
    largest = max(job.memory for job in plan.jobs)
    at_once = max(1, min(capacity.jobs, capacity.memory // largest))
    if as_json:
        counts = {"tasks": len(plan.tasks), "planned": len(plan.jobs), "to_play": waiting, "at_once": at_once}
        settings = {key: value for key, value in plan.manifest.settings.items() if key != "salt"}
        print_json({"output": str(batch.records.path), **counts, "agents": plan.manifest.agents, "settings": settings})
    else:
        print(f"The config is valid. Tasks: {len(plan.tasks)}. Agents: {', '.join(plan.config.agents)}.")
        print(f"Episodes: {len(plan.jobs)}, of which {waiting} would be played, {at_once} at once on this machine.")
        print(printable(f"Records go to {batch.records.path}"))
    return 0


def _play(batch: "Batch", executor: "BatchExecutor") -> int:
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    errors, total, played, missing = console(stderr=True), len(batch.plan.jobs), 0, 0
    done, capacity = total - len(batch.waiting), executor.capacity
    if done:
        errors.print(f"Resuming: {done} of {total} episodes are done.")
    largest = max(job.memory for job in batch.waiting)
    if largest * min(capacity.jobs, total - done) > capacity.memory:
        errors.print(
            f"Memory limits how many episodes run at once: one may take {largest / GIB:.3g} GiB, "
            f"and the run has {capacity.memory / GIB:.3g} GiB. See sandbox.memory and run.memory.",
            soft_wrap=True,
        )
    columns = (BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}"))
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as progress:
        bar = progress.add_task("", total=total, completed=done)
        for played, result in enumerate(batch.run(executor), 1):
            missing += result.reward is None
            progress.update(bar, advance=1, description=f"{missing} missing" if missing else "")
            if result.reward is None or not errors.is_terminal:
                ending = f"{result.verdict}, gate {result.gate}, reward {result.reward or 0:+g}"
                ending += f" ({result.stopped_by})" if result.stopped_by else ""
                ending = f"missing ({result.error})" if result.reward is None else ending
                errors.print(printable(f"{done + played}/{total} {result.episode}: {ending}"), soft_wrap=True)
    return played


def _print_summary(summary: dict[str, Any]) -> None:
    def shown(value: float | None, form: str = ".0%") -> str:
        return "n/a" if value is None else format(value, form)

    def examples(kinds: dict[str, int]) -> list[str]:
        return [f"  {n} {kind}, such as: {' '.join(summary['errors'][kind].split()):.400}" for kind, n in kinds.items()]

    headings = ("agent", "episodes", "missing", "mean reward", "passed", "attempted", "derived")
    table = Table(*headings, box=box.SIMPLE_HEAD, pad_edge=False)
    for name, row in summary["agents"].items():
        missing = f"{row['missing']} ({shown(row['missing_rate'])})"
        rates = (shown(row["mean_reward"], "+.3f"), shown(row["pass_rate"]), shown(row["attempt_rate"]))
        table.add_row(name, str(row["finished"]), missing, *rates, str(row["gate"].get("derived", 0)))
    console().print(table)
    lines = [f"Missing: {summary['missing']} of {summary['finished']} ({shown(summary['missing_rate'], '.1%')})."]
    if summary["missing"]:
        lines[0] += " They are left out of the other figures; --retry-missing plays them again."
        lines += examples(summary["missing_kinds"])
    if attempted := summary["missing_attempted"]:
        lines.append(f"{attempted} of the missing episodes had made an attempt.")
    if stopped := summary["stopped_kinds"]:
        lines += [f"Ended early, and graded as they stood: {sum(stopped.values())}.", *examples(stopped)]
    if edited := summary["edited"]:
        lines.append(f"These figures count {len(edited)} edited records, such as {edited[0]}. See `leakgym replay`.")
    if left := summary["planned"] - summary["finished"]:
        lines.append(f"budget.run_seconds ran out with {left} episodes left. Run the same command to go on.")
    print(printable("\n".join([*lines, f"Records: {summary['output']}"])))
