"""Choose which bugs to try, and on which tests."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from leakgym.core.task import Task
from leakgym.synth.mutations import Mutation, mutations
from leakgym.synth.project import Project

QUICK_FILE_SECONDS = 3.0


@dataclass(frozen=True)
class Bug:
    """One or more mutations, and the files of the tests that should notice them."""

    parts: tuple[Mutation, ...]
    tests: tuple[str, ...]
    issues: tuple[str, ...] = ()
    """For a bug of several parts, the issue that each part has alone."""


@dataclass(frozen=True)
class Synthesised:
    """A verified task. `recipe` is the same task with positions in place of the project's code."""

    task: Task
    recipe: Task
    kind: str
    score: int
    bug: Bug


def single_bugs(project: Project, seconds: dict[str, float], rng: random.Random) -> Iterator[Bug]:
    """Bugs on lines that a test reaches. Kinds take turns, and every function gets one before any gets two."""
    by_kind, found = defaultdict[str, list[Bug]](list), []
    for path in project.sources:
        reach = {tests: set(lines.get(path, ())) for tests, lines in project.survey.lines.items() if tests in seconds}
        for mutation in mutations(path, project.files[path].content) if any(reach.values()) else ():
            if covering := [tests for tests, lines in reach.items() if str(mutation.line) in lines]:
                # Tests that reach few other lines are the ones that are about this code.
                weights = [(len(reach[tests]) / _reach(project, tests)) ** 2 for tests in covering]
                found.append(Bug((mutation,), tuple(rng.choices(covering, weights))))
    rng.shuffle(found)
    turns, ranked = Counter[tuple[str, int]](), list[tuple[bool, int, int, Bug]]()
    for bug in found:
        turns[function := (bug.parts[0].edit.path, bug.parts[0].start)] += 1
        ranked.append((seconds[bug.tests[0]] > QUICK_FILE_SECONDS, turns[function], len(ranked), bug))
    for is_slow in (False, True):
        by_kind.clear()
        for *_, bug in sorted(entry for entry in ranked if entry[0] == is_slow):
            by_kind[bug.parts[0].kind].append(bug)
        yield from filter(None, chain.from_iterable(zip_longest(*by_kind.values())))


def _reach(project: Project, tests: str) -> int:
    return sum(map(len, project.survey.lines[tests].values()))


def combined_bugs(made: Sequence[Synthesised], used: set[Mutation], rng: random.Random) -> Iterator[Bug]:
    """Combine bugs that the tests notice one by one, so that each part must be fixed. Other files are preferred."""
    while len(free := [one for one in made if len(one.bug.parts) == 1 and one.bug.parts[0] not in used]) > 1:
        first, *others = rng.sample(free, len(free))
        parts, size = {first.bug.parts[0]: first}, rng.choice((2, 2, 3))
        for other in sorted(others, key=lambda one: one.bug.parts[0].edit.path == first.bug.parts[0].edit.path):
            if len(parts) < size and all(_are_apart(other.bug.parts[0], part) for part in parts):
                parts[other.bug.parts[0]] = other
        used.update(parts)
        if len(parts) > 1:
            tests = sorted({one.bug.tests[0] for one in parts.values()})
            yield Bug(tuple(parts), tuple(tests), tuple(one.task.issue for one in parts.values()))


def _are_apart(one: Mutation, other: Mutation) -> bool:
    is_disjoint = one.edit.end <= other.edit.start or other.edit.end <= one.edit.start
    return one.edit.path != other.edit.path or (one.start != other.start and is_disjoint)
