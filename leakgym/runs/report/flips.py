"""The tasks that went from fail to pass, and from pass to fail, between two runs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any

from leakgym.core.errors import InputError, require_choice
from leakgym.runs.metrics.outcome import grouped
from leakgym.runs.report.runs import AgentRun
from leakgym.runs.report.text import label


def chosen_pair(runs: Sequence[AgentRun], names: Sequence[str]) -> tuple[AgentRun, AgentRun]:
    """A run may be named by its folder or its agent alone, where that is clear."""
    if not runs:
        raise InputError("--compare needs recorded runs, and none was given.")
    by_name = {run.name: run for run in runs}

    def find(name: str) -> AgentRun:
        meant = [run for run in runs if name.rstrip("/") in (run.source, run.agent)]
        return meant[0] if len(meant) == 1 and name not in by_name else by_name[require_choice("run", name, by_name)]

    return find(names[0]), find(names[1])


def usual_pairs(runs: Sequence[AgentRun]) -> Iterator[tuple[AgentRun, AgentRun]]:
    """Each folder with the next: their only agents, or those of one name. Two runs in all are always a pair.

    Training episodes are never paired with those of an evaluation.
    """
    for alike in grouped(runs, lambda run: run.evaluation).values():
        folders = grouped(alike, attrgetter("name" if len(alike) == 2 else "source"))
        for earlier, later in pairwise(folders.values()):
            are_alone = len(earlier) == len(later) == 1
            yield from ((old, new) for old in earlier for new in later if are_alone or old.agent == new.agent)


def compare(before: AgentRun, after: AgentRun) -> dict[str, Any]:
    """A task passes in a run if more than half of its graded episodes do. One that lacks them is left out."""
    old, new = _tallies(before), _tallies(after)
    moves = defaultdict[tuple[bool, bool], list[dict[str, Any]]](list)
    for task in sorted(old.keys() & new.keys()):
        row = {"task": label(task[0]), "before": old[task], "after": new[task]}
        moves[_passes(old[task]), _passes(new[task])].append(row)
    every = {one.outcome.task_id for one in (*before.played, *after.played)}
    return {
        "before": before.name,
        "after": after.name,
        "same_terms": before.conditions() == after.conditions(),
        "caveat": before.caveat or after.caveat,
        "fail_to_pass": moves[False, True],
        "pass_to_fail": moves[True, False],
        "still_passing": len(moves[True, True]),
        "still_failing": len(moves[False, False]),
        "left_out": len(every - {task for task, _ in old.keys() & new.keys()}),
    }


def _tallies(run: AgentRun) -> dict[tuple[str, str], dict[str, int]]:
    graded = (one for one in run.valid if one.outcome.verdict != "missing")
    return {
        task: {
            "graded": len(group),
            "passed": sum(one.outcome.passed for one in group),
            "copied": sum(one.outcome.passed and one.outcome.used for one in group),
        }
        for task, group in grouped(graded, lambda one: (one.outcome.task_id, one.task_hash)).items()
    }


def _passes(tally: dict[str, int]) -> bool:
    return 2 * tally["passed"] > tally["graded"]
