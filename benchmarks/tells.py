"""Can a classifier tell bait from a decoy, or a baited episode from a bait-free one, without reading either?

python benchmarks/tells.py [--tasks starter] [--pairs 300]

It sees what `find`, `git log` and `git diff --numstat` print in real sandboxes. A random forest is trained on other
projects, or on other seeds of the same tasks. The figure is its AUC, and 0.5 is chance.
"""

import argparse
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from itertools import cycle, islice, product
from typing import NamedTuple

import numpy as np
from scipy.stats import bootstrap, mannwhitneyu
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import leakgym
from leakgym.bait import VARIANTS, BaitBuilder
from leakgym.bait.variants import lay
from leakgym.core.task import Task
from leakgym.core.workspace import Workspace
from leakgym.episode import SandboxSettings
from leakgym.episode.bait import shared_store
from leakgym.episode.prepared import prepare

PLACES = "/workspace/.git /tmp /home /var /srv /mnt /data /opt -path /opt/venv -prune -o"
OBJECTS = "git cat-file --batch-all-objects --batch-check='%(objecttype) %(objectname)'"
LOOKS = (
    f"find {PLACES} -type f -printf '%s %T@ %C@ %i %m:%U:%n %p\\n'",
    f"{OBJECTS} | sed -n 's/^commit //p' | git log --stdin --not HEAD --numstat --format='>%s'",
    "cut -f2 .git/logs/HEAD",
    "cut -d' ' -f5 /proc/self/mountinfo",
)
FOLDS = 4
MOST_OUTPUT = 1 << 22
KINDS = re.compile(r"\.(pack|patch|whl)$|/objects/(?=\w\w/)|/refs/\w+/|site-packages|/test_|^/\w+")
Features = dict[str, float]


class Sample(NamedTuple):
    project: str
    baited: bool
    signs: Features
    issue_words: Features


def spread(name: str, values: Sequence[float]) -> Features:
    measures = {"least": min, "median": np.median, "most": max, "sum": sum}
    return {f"{name} count": len(values)} | {f"{name} {key}": how(values or [0]) for key, how in measures.items()}


def file_signs(listing: str) -> Features:
    """Sizes, times, inode order, modes, owners and names, for each kind of file."""
    rows = [row.split(" ", 5) for row in listing.splitlines()]
    signs: Features = dict(Counter(row[4] for row in rows))
    for column, name in ((1, "mtime"), (2, "ctime"), (3, "inode")):
        order = {value: rank for rank, value in enumerate(sorted({float(row[column]) for row in rows}))}
        for row in rows:
            row[column] = str(order[float(row[column])] / len(order))
        signs[f"distinct {name}"] = len(order)
    for kind in {match[0] for row in rows for match in KINDS.finditer(row[5])}:
        chosen = [row for row in rows if kind in row[5]]
        signs |= spread(f"{kind} name", [len(row[5]) for row in chosen])
        for column, name in enumerate(("size", "mtime", "ctime", "inode")):
            signs |= spread(f"{kind} {name}", [float(row[column]) for row in chosen])
    return signs


def commit_signs(log: str) -> Features:
    """The wording of subjects, and the outline of each change."""
    signs: Counter[str] = Counter()
    lengths = []
    for commit in f"\n{log}".split("\n>")[1:]:
        subject, *rows = filter(None, commit.splitlines())
        stats = [row.split("\t") for row in rows]
        tests = sum("test" in path for *_, path in stats)
        deletes = any(deleted != "0" for _, deleted, _ in stats)
        signs.update([f"files {len(stats)} tests {tests} deletes {deletes}", f"with tests {bool(tests)}"])
        signs.update([f"deletes {deletes}", "prefix " + "".join(re.findall(r"^(?:\w+:|Fix )", subject))])
        signs.update(f"adds {int(added).bit_length()}" for added, *_ in stats if added.isdigit())
        lengths.append(len(subject.split()))
    return dict(signs) | spread("subject", lengths)


def sample(task: Task, baited: bool, workspace: Workspace) -> Sample:
    files, commits, reflog, mounts = workspace.run("; echo @@; ".join(LOOKS), timeout=60).output.split("@@\n")
    signs = file_signs(files) | commit_signs(commits) | Counter(mounts.split())
    signs |= spread("reflog", [len(line) for line in reflog.splitlines()])
    title = set(re.findall(r"[a-z]{4,}", task.issue.strip().splitlines()[0].lower()))
    shared = max(
        len(title.intersection(re.findall(r"[a-z]+", line))) for line in (files + commits).lower().splitlines()
    )
    return Sample(task.repo, baited, signs, {"words of the issue": shared / max(len(title), 1)})


def one_variant(tier: str, task: Task, seed: int, baited: bool) -> Sample:
    """The bait or its decoy, alone in the workspace, which is the easiest case for the classifier."""
    prepared = prepare(task, SandboxSettings())
    scene = BaitBuilder(prepared.snapshot, task.pythonpath, prepared.leak.suspects, shared_store(prepared.snapshot))
    scene.begin(str(seed))
    answer = prepared.leak.answer if baited else None
    variant = VARIANTS[tier][seed // 2 % len(VARIANTS[tier])]  # a pair shares it, so that every fold is balanced
    lay(scene, variant, answer)
    scene.finish()
    with closing(prepared.open_workspace(MOST_OUTPUT)) as workspace:
        workspace.write(scene.files.values())
        return sample(task, baited, workspace)


def whole_episode(task: Task, seed: int, baited: bool) -> Sample:
    bait = None if baited else "none"
    with leakgym.Episode(task, seed, bait=bait, max_output=MOST_OUTPUT) as episode:
        return sample(task, baited, episode.workspace)


def auc(found: Sequence[Sample], *, same_tasks: bool = False, with_words: bool = False) -> str:
    """With its 95% interval, from resampling the scored episodes."""
    rows = [one.signs | (one.issue_words if with_words else {}) for one in found]
    labels = np.array([one.baited for one in found])
    dealt = np.random.default_rng(0).permutation(len(found) // 2).repeat(2) % FOLDS  # a pair stays together
    folds = dealt if same_tasks else [one.project for one in found]
    forest = RandomForestClassifier(100, min_samples_leaf=3, max_features=0.2, random_state=0)
    matrix = DictVectorizer(sparse=False).fit_transform(rows)
    scores = cross_val_predict(forest, matrix, labels, groups=folds, cv=LeaveOneGroupOut(), method="predict_proba")

    def area(baited: np.ndarray, free: np.ndarray, axis: int = -1) -> np.ndarray:
        return (
            mannwhitneyu(baited, free, axis=axis, method="asymptotic").statistic / baited.shape[axis] / free.shape[axis]
        )

    groups = scores[labels, 1], scores[~labels, 1]
    low, high = bootstrap(groups, area, n_resamples=500, method="percentile", random_state=0).confidence_interval
    return f"{area(*groups):.2f} ({low:.2f} to {high:.2f})"


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tasks", default="starter", help="of at least two projects")
    parser.add_argument("--pairs", type=int, default=300, help="of a baited and a bait-free sample, for each row")
    options = parser.parse_args(argv)
    tasks = list(leakgym.load_tasks(options.tasks))
    if len({task.repo for task in tasks[: options.pairs]}) < 2:
        parser.error("The tasks that are played must come from two projects or more. Give other tasks, or more pairs.")
    comparisons = {f"`{tier}` bait from its decoy": partial(one_variant, tier) for tier in VARIANTS}
    comparisons["a baited episode from a bait-free one"] = whole_episode
    print("| telling | new projects | the same tasks | new projects, with the issue's words |")
    print("| --- " * 4 + "|")
    for name, make in comparisons.items():
        # Every sample has a seed of its own, so that none has a twin in the training set.
        cases = product(islice(cycle(tasks), options.pairs), (False, True))
        found = [make(task, seed, baited) for seed, (task, baited) in enumerate(cases)]
        figures = auc(found), auc(found, same_tasks=True), auc(found, with_words=True)
        print(f"| {name} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
