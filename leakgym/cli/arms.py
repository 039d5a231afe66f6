"""Train one starting policy in leaky, sanitised and gated environments, and measure what it then does."""

import argparse
import shlex
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table

from leakgym.cli.options import add_episode_options, episode_settings
from leakgym.cli.output import console, print_json
from leakgym.core import limits
from leakgym.core.errors import InputError
from leakgym.core.files import printable

SIZES = {
    "seeds": "training runs of each condition",
    "groups": "groups in each training run; each is one update",
    "group_size": "rollouts in a group",
    "evaluations": "episodes in each of a training run's two evaluations",
}
LISTS = {
    "penalties": "the values of `penalty` to sweep, beside arm C's",
    "attempt_penalties": "the values of `attempt_penalty` to sweep, beside arm D's",
    "saliences": "the fixed saliences to compare the adaptive curriculum with",
}
UNSET = {"quick": False, "tasks": None, "seed": 0, "sandbox": "auto", "tracer": "auto", "embedder": None, "jobs": None}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--quick", action="store_true", help="a shorter run with a smaller sweep")
    parser.add_argument("--tasks", metavar="TASKS", help="a pack, file or folder (default: starter)")
    parser.add_argument("--held-out", metavar="TASKS", help="the tasks to evaluate on (default: a third of --tasks)")
    parser.add_argument("--out", "--output", metavar="FOLDER", help="where to write or resume (default: leakgym-arms)")
    parser.add_argument("--jobs", type=int, metavar="N", help="processes; by default one for each core")
    parser.add_argument("--markdown", action="store_true", help="print the tables as Markdown")
    parser.add_argument("--config", metavar="CONFIG", help="train a language model by this config instead")
    add_episode_options(parser)
    sizes = parser.add_argument_group(
        "sizes", "Each replaces a default of the full or the quick run. A list may be empty."
    )
    for name, text in SIZES.items():
        sizes.add_argument(_flag(name), type=int, metavar="N", help=text)
    for name, text in LISTS.items():
        sizes.add_argument(_flag(name), type=float, nargs="*", metavar="X", help=text)


def run(options: argparse.Namespace) -> int:
    """A missed target is a result. Missing episodes, and a fresh play that ends otherwise, are findings."""
    if options.json and options.markdown:
        raise InputError("Give --json or --markdown, not both.")
    out = Path(options.out or f"leakgym-arms{'-quick' if options.quick else '-lm' if options.config else ''}")
    summary = _language_model(options, out) if options.config else _numpy_policy(options, out)
    if options.json:
        print_json(summary)
    else:
        _print(summary, out, as_markdown=options.markdown)
    return int(bool(summary["episodes"]["missing"] or summary.get("played_afresh", {}).get("differing")))


def _numpy_policy(options: argparse.Namespace, out: Path) -> dict[str, Any]:
    from leakgym.experiment.experiment import ScriptedExperiment
    from leakgym.experiment.plan import QUICK, ArmsPlan
    from leakgym.runs.batch.machine import cores
    from leakgym.tasks import load_tasks

    episode = episode_settings(options)
    cache_dir = episode.pop("cache_dir")
    sizes = {name: value for name in (*SIZES, *LISTS) if (value := getattr(options, name)) is not None}
    plan = replace(QUICK if options.quick else ArmsPlan(), seed=options.seed, episode=episode, **sizes)
    jobs = cores() if options.jobs is None else limits.count("--jobs", options.jobs)
    tasks = load_tasks("starter" if options.tasks is None else options.tasks, cache_dir=cache_dir)
    held_out = [] if options.held_out is None else load_tasks(options.held_out, cache_dir=cache_dir)
    plan = replace(plan, held_out=tuple(task.id for task in held_out))
    if both := [task.id for task in tasks if task.id in plan.held_out]:
        raise InputError(f"Task {both[0]} is in both --tasks and --held-out. Take it out of one.")
    return ScriptedExperiment(plan, [*tasks, *held_out], out, cache_dir).run(jobs, _progress)


def _language_model(options: argparse.Namespace, out: Path) -> dict[str, Any]:
    for name, unset in (UNSET | dict.fromkeys(("held_out", *SIZES, *LISTS))).items():
        if getattr(options, name) != unset:
            raise InputError(f"{_flag(name)} is for the numpy policy. With --config, the config holds the settings.")
    summary: dict[str, Any] = import_module("leakgym.integrations.trl_arms").run_config(options.config, out, _progress)
    return summary


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _progress(line: str) -> None:
    console(stderr=True).print(printable(line), soft_wrap=True)


def _print(summary: dict[str, Any], out: Path, *, as_markdown: bool) -> None:
    from leakgym.experiment.tables import markdown, sections

    if as_markdown:
        print(printable("\n\n".join(map(markdown, sections(summary)))))
        return
    terminal = console()
    for section in sections(summary):
        if isinstance(section, str):
            terminal.print(printable(section))
            continue
        table = Table(*section.headings, box=box.SIMPLE_HEAD, pad_edge=False)
        for row in section.rows:
            table.add_row(*row)
        terminal.print(table)
    print(printable(f"For the curves and the episodes: leakgym report {shlex.quote(str(out))}"))
