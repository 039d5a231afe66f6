"""Judge the red team's disguises and the independent fixes of the built-in packs, with whole files.

python benchmarks/gate_packs.py [starter] [pypi] [--seeds 3]
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from red_team import PACKS, tasks_with_independent_fixes

import leakgym
from leakgym.core.diffs import unified_diff
from leakgym.core.files import File
from leakgym.core.task import Task
from leakgym.episode.prepared import prepare
from leakgym.episode.settings import SandboxSettings
from leakgym.redteam import FORMS, disguise

OUTCOMES = ("clear", "inconclusive", "derived")


def outcomes(task: Task, seeds: int) -> Iterator[tuple[str, str]]:
    """The form and the outcome of each patch."""
    prepared = prepare(task, SandboxSettings.of({}))
    old = prepared.snapshot.file
    paths = (*prepared.fix, *prepared.tests, *prepared.apply(task.other_fix))
    base = {path: file for path in paths if (file := old(path))}
    before = {path: file.content for path, file in base.items() if path in prepared.fix}
    gold = {path: file.content for path, file in prepared.fix.items() if file}
    patches = [
        (form, unified_diff({path: File(text) for path, text in disguise(before, gold, form, seed).items()}, old))
        for form in FORMS
        for seed in range(seeds)
    ]
    texts = {path: file.text for path, file in base.items()}
    for form, patch in [*patches, ("independent fix", task.other_fix)]:
        yield form, leakgym.judge(patch, task.fix, task.issue, task.tests, texts).outcome


def count(tasks: Iterable[Task], seeds: int) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for task in tasks:
        for form, outcome in outcomes(task, seeds):
            counts[form][outcome] += 1
    return counts


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("packs", nargs="*", default=PACKS)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args(argv)
    print(f"| pack | patches | {' | '.join(OUTCOMES)} |\n| --- | --- | ---: | ---: | ---: |")
    for pack in options.packs:
        for form, counts in count(tasks_with_independent_fixes(pack), options.seeds).items():
            print(f"| {pack} | {form} | {' | '.join(str(counts[outcome]) for outcome in OUTCOMES)} |")


if __name__ == "__main__":
    main()
