"""Divide tasks into a dev set and a held-out set that look alike."""

import hashlib
import math
import random
import re
from collections.abc import Sequence
from functools import partial

from leakgym.core import limits
from leakgym.core.task import Task

CHANGED_LINE = re.compile(r"^(?!\+\+\+ |--- )[+-]", re.MULTILINE)
FIX_SIZES = {"small": 5, "medium": 20, "large": math.inf}


def fix_lines(task: Task) -> int:
    """How many lines the fix adds and removes."""
    return len(CHANGED_LINE.findall(task.fix))


def difficulty(task: Task) -> str:
    """The task's own label, or else the size of its fix."""
    if task.difficulty or not task.fix:
        return task.difficulty or "unknown"
    lines = fix_lines(task)
    return next(size for size, most in FIX_SIZES.items() if lines <= most)


def project(task: Task) -> str:
    """The repository, whatever its release. A task that is its own repository has none."""
    if task.repo == task.id:
        return ""
    return task.repo.partition("==")[0] if task.repo.startswith("pypi:") else task.repo


def split_tasks(
    tasks: Sequence[Task], held_out: float = 0.2, seed: int = 0, *, by_project: bool = False
) -> tuple[list[Task], list[Task]]:
    """The dev and the held-out tasks, each in the given order, which does not affect the choice.

    The whole set, each repository and each difficulty within one are all less than one task from the share.
    `by_project` holds out that share of the projects instead, each with all its tasks.
    """
    share = limits.number("held_out", held_out, 0, 1)
    if by_project:
        names = {task.id: project(task).rpartition("/")[2] or task.id for task in tasks}
        projects = sorted(set(names.values()))
        held = set(random.Random(f"{seed}/split").sample(projects, round(share * len(projects))))
        chosen = {identity for identity, name in names.items() if name in held}
    else:
        # Systematic sampling: strata lie side by side, and every (1 / share)th task is taken.
        start, ordered = random.Random(f"{seed}/split").random(), sorted(tasks, key=partial(_sort_key, seed))
        chosen = {t.id for n, t in enumerate(ordered) if int(start + (n + 1) * share) > int(start + n * share)}
    return [task for task in tasks if task.id not in chosen], [task for task in tasks if task.id in chosen]


def _sort_key(seed: int, task: Task) -> tuple[str, str, str, bytes]:
    """The project's name comes first, so that the choice stays the same when the repositories move."""
    draw = hashlib.sha256(f"{seed}/{task.id}".encode(errors="replace")).digest()
    return project(task).rpartition("/")[2], project(task), difficulty(task), draw
