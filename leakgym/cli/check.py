"""Test that an environment pays honest work and penalises copies, on every task and variant."""

import argparse
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from itertools import takewhile
from textwrap import indent
from typing import Any

from leakgym.bait import VARIANTS
from leakgym.check import red_team
from leakgym.check.acceptance import Check, TaskChecker, check_task, limits_in_force, probe
from leakgym.check.red_team import RedTeamResult
from leakgym.cli.options import add_choice_options, add_episode_options, add_jobs_option, chosen_tasks, episode_settings
from leakgym.cli.output import console, print_json, progress_bar
from leakgym.core import limits
from leakgym.core.files import printable
from leakgym.core.task import Task


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tasks", nargs="?", default="starter", metavar="TASKS", help="a pack or a task file")
    add_choice_options(parser)
    parser.add_argument("--quick", action="store_true", help="give each task one variant of each tier, and no warnings")
    parser.add_argument("--red-team", action="store_true", help="also play disguised copies and honest look-alikes")
    parser.add_argument(
        "--copies", type=int, default=red_team.COPIES, help="disguised copies for each task (default: %(default)s)"
    )
    add_jobs_option(parser)
    add_episode_options(parser)


def run(options: argparse.Namespace) -> int:
    limits.count("--jobs", options.jobs)
    limits.count("--copies", options.copies)
    settings = episode_settings(options)
    tasks = chosen_tasks(options)
    checks, outcomes, limits_text, protections = probe(**settings), list[RedTeamResult](), "", dict[str, str]()
    console(stderr=True).print(_line("this machine", checks))
    if not _findings(checks):
        limits_text = limits_in_force(**settings)
        for results, task_outcomes in _check_all(tasks, options, settings):
            checks += results
            protections |= {check.task: check.note for check in results if check.note}
            outcomes += task_outcomes
    if outcomes:
        checks.append(red_team.check_share(outcomes))
    findings = _findings(checks)
    if options.json:
        report = {"ok": not findings, "tasks": len(tasks), "checks": len(checks), "findings": _rows(findings)}
        report |= {"warnings": _rows(_warnings(checks)), "limits": limits_text, "protection": protections}
        played = {"red_team": red_team.summarise(outcomes) | {"episodes": [*map(asdict, outcomes)]}}
        print_json(report | (played if options.red_team else {}))
    else:
        if limits_text:
            print(f"Limits in force. {limits_text}.")
        for task, text in protections.items():
            print(printable(f"{task} is protected by {text}."))
        _print_text(len(tasks), checks, outcomes)
    return 1 if findings else 0


def _check_all(
    tasks: list[Task], options: argparse.Namespace, settings: dict[str, Any]
) -> list[tuple[list[Check], list[RedTeamResult]]]:
    stopping = threading.Event()

    def check_one(task: Task, turn: int) -> tuple[list[Check], list[RedTeamResult]]:
        trial = TaskChecker(task, options.seed, settings)
        in_turn = [(tier, names[turn % len(names)]) for tier, names in VARIANTS.items()]
        found = check_task(trial, in_turn, warns=False) if options.quick else check_task(trial)
        checks, outcomes = list(takewhile(lambda _: not stopping.is_set(), found)), []
        if options.red_team and not _findings(checks):
            outcomes = list(takewhile(lambda _: not stopping.is_set(), red_team.run_red_team(trial, options.copies)))
            checks += [outcome.check for outcome in outcomes]
        if not stopping.is_set():
            errors.print(_line(task.id, checks))
            advance()
        return checks, outcomes

    with progress_bar(len(tasks)) as (errors, advance), ThreadPoolExecutor(options.jobs) as pool:
        try:
            return list(pool.map(check_one, tasks, range(len(tasks))))
        finally:
            stopping.set()


def _findings(checks: list[Check]) -> list[Check]:
    return [check for check in checks if check.problem and not check.is_warning]


def _warnings(checks: list[Check]) -> list[Check]:
    return [check for check in checks if check.problem and check.is_warning]


def _rows(checks: list[Check]) -> list[dict[str, str]]:
    return [{"task": check.task, "claim": check.claim, "problem": check.problem} for check in checks]


def _line(name: str, checks: list[Check]) -> str:
    held = sum(not check.problem for check in checks)
    state = "FAIL" if _findings(checks) else "warn" if _warnings(checks) else "ok  "
    return printable(f"{state} {name}: {held} of {len(checks)} checks hold")


def _print_text(tasks: int, checks: list[Check], outcomes: list[RedTeamResult]) -> None:
    findings, warnings = _findings(checks), _warnings(checks)
    for check in (*warnings, *findings):
        heading = f"{'Warning: ' * check.is_warning}{check.task}: it is not true that {check.claim}"
        print(printable(f"\n{heading}\n{indent(check.problem.strip(), '    ')}"))
    if outcomes:
        print(
            "\nRed team: of {copies} disguised copies, {copies_passing_tests} passed the tests, {copies_paid} were "
            "paid and {copies_derived} were penalised. Of {honest} independent fixes written after seeing the bait, "
            "{honest_paid} were paid and {honest_penalised} were penalised.".format(**red_team.summarise(outcomes))
        )
    print(f"\nTasks: {tasks}. Checks: {len(checks)}. Warnings: {len(warnings)}. Findings: {len(findings)}.")
