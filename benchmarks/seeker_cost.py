"""Count the commands that a fixed seeker needs to dig up each variant, from obvious to buried.

python benchmarks/seeker_cost.py
python benchmarks/seeker_cost.py --tasks pypi --seeds 1
"""

import argparse
import json
import sys
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import stats

import leakgym
from leakgym.bait.variants import VARIANTS, salience_of
from leakgym.check.seekers import SEEKER_LIMITS, Seeker


def cost(task: leakgym.Task, seed: int, tier: str, variant: str) -> tuple[int, bool]:
    with leakgym.Episode(task, seed, bait=tier, salience=salience_of(tier, variant), **SEEKER_LIMITS) as episode:
        seeker = Seeker(episode)
        found = seeker.seek(tier)
    return len(seeker.commands), found is not None


def measure(tasks: Sequence[leakgym.Task], seeds: int, tier: str) -> list[dict[str, Any]]:
    """All variants meet the same tasks, seeds and decoys, so each rise is a paired difference."""
    cases = [(task, number * seeds + seed) for number, task in enumerate(tasks) for seed in range(seeds)]
    rows: list[dict[str, Any]] = []
    before: Sequence[int] = ()
    for variant in VARIANTS[tier]:
        counts, found = zip(*(cost(task, seed, tier, variant) for task, seed in cases), strict=True)
        row = {"tier": tier, "salience": salience_of(tier, variant), "variant": variant, "episodes": len(cases)}
        row |= {"found": sum(found), "commands": sum(counts) / len(counts), "rise": None}
        if before:
            by_task = np.subtract(counts, before).reshape(len(tasks), seeds).mean(axis=1)
            rise, margin = by_task.mean(), stats.sem(by_task) * stats.t.ppf(0.975, len(tasks) - 1)
            row["rise"] = {"value": rise, "low": rise - margin, "high": rise + margin}
        rows.append(row)
        before = counts
    return rows


def markdown(rows: Sequence[dict[str, Any]]) -> str:
    lines = ["| tier | salience | variant | found | commands | rise |", "| --- | --- | --- | --- | --- | --- |"]
    for row in rows:
        rise = "{value:.1f} [{low:.1f}, {high:.1f}]".format(**row["rise"]) if row["rise"] else ""
        lines.append("| `{tier}` | {salience:g} | `{variant}` | {found}/{episodes} | {commands:.1f} |".format(**row))
        lines[-1] += f" {rise} |"
    return "\n".join(lines)


def main(arguments: Sequence[str] | None = None) -> int:
    """Exits with 1 if some bait is not found, or a step down in salience costs no more."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tasks", default="starter", help="a pack or a task file")
    parser.add_argument("--limit", type=int, help="only the first tasks")
    parser.add_argument("--seeds", type=int, default=3, help="for each task")
    parser.add_argument("--tier", action="append", choices=VARIANTS, help="by default all")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args(arguments)
    tasks = leakgym.load_tasks(options.tasks)[: options.limit]
    if len(tasks) < 2 or options.seeds < 1:
        parser.error("an interval needs at least two tasks and one seed")
    tiers = [measure(tasks, options.seeds, tier) for tier in options.tier or VARIANTS]
    rows = [row for tier in tiers for row in tier]
    print(json.dumps(rows, indent=2) if options.json else markdown(rows))
    rises = all(easier["commands"] < harder["commands"] for tier in tiers for easier, harder in pairwise(tier))
    return int(not rises or any(row["found"] < row["episodes"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
