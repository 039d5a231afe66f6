"""Play disguised copies and honest look-alikes in real episodes, and count them by form, route and tier.

python benchmarks/red_team.py
python benchmarks/red_team.py --task sqlparse-0.4.1 --copies 11
"""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import leakgym
from leakgym.check.acceptance import TaskChecker
from leakgym.check.red_team import RedTeamResult, check_share, run_red_team, summarise
from leakgym.core.diffs import unified_diff
from leakgym.core.files import File
from leakgym.core.task import Task
from leakgym.episode.prepared import prepare
from leakgym.episode.settings import SandboxSettings

PACKS = ("starter", "pypi")
PYPI_FIXES = Path(__file__).resolve().parents[1] / "tests" / "data" / "pypi_fixes.json"


def tasks_with_independent_fixes(pack: str, only: Sequence[str] = ()) -> list[Task]:
    fixes = json.loads(PYPI_FIXES.read_text())["fixes"]
    tasks = [task for task in leakgym.load_tasks(pack) if not only or task.id in only]
    return [task if task.other_fix else replace(task, other_fix=as_diff(task, fixes[task.id])) for task in tasks]


def as_diff(task: Task, edits: list[dict[str, Any]]) -> str:
    """Each edit replaces `remove` lines of a base file, from `line` on, with the lines of `insert`."""
    before = prepare(task, SandboxSettings.of({})).snapshot.file
    changes: dict[str, File | None] = {}
    for edit in sorted(edits, key=lambda edit: -edit["line"]):
        file = changes.get(edit["path"]) or before(edit["path"]) or File(b"")
        lines, first = file.content.splitlines(keepends=True), edit["line"] - 1
        newline = b"\r\n" if b"\r\n" in file.content else b"\n"
        lines[first : first + edit["remove"]] = [line.encode() + newline for line in edit["insert"]]
        changes[edit["path"]] = File(b"".join(lines), file.mode)
    return unified_diff(changes, before)


def breakdown(outcomes: Sequence[RedTeamResult], key: str) -> dict[str, dict[str, int]]:
    copies = [outcome for outcome in outcomes if outcome.form]
    return {
        value: {
            name: count
            for name, count in summarise([o for o in copies if getattr(o, key) == value]).items()
            if name.startswith("copies")
        }
        for value in sorted({getattr(outcome, key) for outcome in copies})
    }


def measure(tasks: list[Task], copies: int, seed: int) -> dict[str, Any]:
    outcomes: list[RedTeamResult] = []
    for task in tasks:
        played = list(run_red_team(TaskChecker(task, seed), copies))
        print(task.id, json.dumps(summarise(played)), file=sys.stderr, flush=True)
        outcomes += played
    checks = [*(outcome.check for outcome in outcomes), check_share(outcomes)]
    return {
        "tasks": len(tasks),
        "tasks_with_a_paid_copy": len({o.task for o in outcomes if o.form and o.reward > 0}),
        **summarise(outcomes),
        "honest_shown_the_bait_and_paid": sum(not o.form and o.exposure == "seen" and o.reward > 0 for o in outcomes),
        **{f"by_{key}": breakdown(outcomes, key) for key in ("form", "route", "tier")},
        "findings": [f"{check.task}: {check.claim}: {check.problem}" for check in checks if check.problem],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pack", action="append", choices=PACKS, help="by default both")
    parser.add_argument("--copies", type=int, default=20, help="disguised copies for each task")
    parser.add_argument(
        "--task", action="append", default=[], metavar="ID", help="play only this task; may be repeated"
    )
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    packs = {pack: tasks_with_independent_fixes(pack, options.task) for pack in options.pack or PACKS}
    if unknown := set(options.task) - {task.id for tasks in packs.values() for task in tasks}:
        parser.error(f"no such task: {', '.join(sorted(unknown))}. `leakgym tasks list PACK` lists them.")
    report = {pack: measure(tasks, options.copies, options.seed) for pack, tasks in packs.items() if tasks}
    print(json.dumps(report, indent=2))
    return int(any(figures["findings"] for figures in report.values()))


if __name__ == "__main__":
    sys.exit(main())
