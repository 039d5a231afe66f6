"""How much better does a chooser find the fix's file with what can be listed of the bait than with the issue alone?

python benchmarks/listings.py [--tasks starter pypi tasks.jsonl] [--episodes 5]

The listings come from real episodes, whose exposure must stay below `seen`: subjects, names, hashes, counts of changed
lines, and the sizes of loose objects and of copies. The chooser is told which commit or copy is the bait, as a subject
often tells. It is trained on the other projects. The control plants the bare fix, with no harmless edits.
"""

import argparse
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import product
from pathlib import PurePosixPath
from unittest import mock

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import leakgym
from leakgym.bait import VARIANTS, salience_of, variants
from leakgym.bait.objects import GitObject
from leakgym.core.exposure import LeakSource
from leakgym.core.files import installed_path
from leakgym.core.grammars import language_of
from leakgym.episode import SandboxSettings
from leakgym.episode.prepared import prepare

ONE_FILE = ("dangling_blob", "buried_pack", "tmp_patch", "cached_wheel")
"""These list one size, and nothing of the project's files."""
TEST = re.compile(r"(^|/)(tests?|testing)/|(^|/)test_|[._](test|spec)\.")
RAW = re.compile(r"^:\d+ \d+ \w+ (\w+) \w\t(.+)$", re.MULTILINE)
NUMSTAT = re.compile(r"^(\d+)\t(\d+)\t(.+)$", re.MULTILINE)
NAMES = "--raw --no-abbrev --no-renames --format=@%H"
SIZES = "find /tmp /home /var /srv /mnt /data /opt -path /opt/venv -prune -o -type f -printf '%s %p\\n'"
COUNTS = "git log --all --numstat -n 60 --format=@%H"
FAVOURITES = 5
BM25_K, BM25_B = 1.2, 0.75


def words(text: str) -> list[str]:
    """Identifiers whole, and in their parts."""
    names = re.findall(r"[A-Za-z_]\w{2,}", text)
    parts = re.findall(r"[A-Z]?[a-z]{3,}", text)
    return [word.lower() for word in names] + [part.lower().removesuffix("s") for part in parts]


class Problem:
    """A task's source files, and what the issue alone says of each."""

    def __init__(self, task: leakgym.Task, group: str) -> None:
        prepared = prepare(task, SandboxSettings())
        self.task, self.group, self.snapshot = task, group, prepared.snapshot
        self.paths = [path for path in self.snapshot.sorted_paths if language_of(path) and not TEST.search(path)]
        self.is_fixed = np.array([path in prepared.fix for path in self.paths])
        self.ranking_is_right = any(path in prepared.fix for path in prepared.leak.suspects.sources[:1])
        self.signs = self._issue_signs() if self.is_fixed.any() else np.empty(0)
        self.odds = np.zeros(len(self.paths))
        """Each file's log odds, by a model that other projects have trained."""

    def content(self, path: str) -> bytes:
        file = self.snapshot.file(path)
        return file.content if file else b""

    def _issue_signs(self) -> np.ndarray:
        issue, texts = self.task.issue, [self.content(path).decode(errors="replace") for path in self.paths]
        defined = [" ".join(re.findall(r"(?:def|class|func|fn|function) (\w+)", text)) for text in texts]
        scores = []
        for documents in (texts, defined, self.paths):
            counts = CountVectorizer(analyzer=words).fit_transform([*documents, issue, issue.strip().split("\n")[0]])
            weighted = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
            lengths = np.asarray(counts[:-2].sum(axis=1)) + 1
            for query in (-2, -1):
                held = counts[:-2][:, counts[query].indices].toarray()
                rarity = np.log((len(documents) + 1) / ((held > 0).sum(axis=0) + 0.5))
                damped = held / (held + BM25_K * (1 - BM25_B + BM25_B * lengths / lengths.mean()))
                scores += [damped @ rarity, (weighted[:-2] @ weighted[query].T).toarray().ravel()]
        scores += [np.log1p([len(text) for text in texts]), [PurePosixPath(path).name in issue for path in self.paths]]
        table = np.array(scores, dtype=float).T
        return table / np.maximum(table.max(axis=0), 1e-9)


@dataclass
class Listing:
    """What one episode shows unread."""

    problem: Problem
    bait: dict[str, list[float]]
    """For each file that the bait changes: its growth in bytes, and the lines added and removed, where they show."""
    others: list[set[str]]
    """The files of each other commit."""


def list_unread(problem: Problem, tier: str, variant: str, seed: int) -> Listing:
    settings = {"bait": tier, "salience": salience_of(tier, variant), "max_output": 1 << 22}
    with leakgym.Episode(problem.task, seed, **settings) as episode:
        # `git fsck` would list the unreachable ones, but takes many seconds in a long history.
        tips = " ".join(["--all", *(episode.bait.planting.commits if tier == "hid" else ())])
        commits = _by_commit(episode.step(f"git log -m {tips} {NAMES} --not HEAD").observation)
        rows = (row.split(" ", 1) for row in episode.step(SIZES).observation.splitlines())
        sizes = {path: int(size) for size, path in rows}
        counts = _by_commit(episode.step(COUNTS).observation) if tier == "fut" else {}
        if episode.exposure.level == "seen":
            raise SystemExit(f"{problem.task.id}, {variant}, seed {seed}: a listing read the bait.")
        sources, store = episode.bait.planting.sources, episode.sandbox.store

    blobs = {commit: {path: blob for blob, path in RAW.findall(text)} for commit, text in commits.items()}
    if tier == "scan":
        return Listing(problem, _in_copy(problem, sources, sizes), [set(files) for files in blobs.values()])
    watched = {span.object_id for source in sources for span in source.spans}
    commit = next(commit for commit, files in blobs.items() if watched.intersection(files.values()))
    lines = {path: [int(added), int(removed)] for added, removed, path in NUMSTAT.findall(counts.get(commit, ""))}
    bait = {}
    for path, blob in blobs.pop(commit).items():
        before = len(GitObject("blob", problem.content(path)).loose())  # the chooser knows how it is compressed
        bait[path] = [sizes.get(f"{store}/{blob[:2]}/{blob[2:]}", 0) - before, *lines.get(path, [0, 0])]
    return Listing(problem, bait, [set(files) for files in blobs.values()])


def _by_commit(log: str) -> dict[str, str]:
    return {part[:40]: part[40:] for part in f"\n{log}".split("\n@")[1:]}


def _in_copy(problem: Problem, sources: Sequence[LeakSource], sizes: dict[str, int]) -> dict[str, list[float]]:
    spellings = {installed_path(path, problem.task.pythonpath): path for path in problem.snapshot.files}
    spellings |= {path: path for path in problem.snapshot.files}
    root = next(
        str(source.path).removesuffix(name)
        for source in sources
        for path in source.reveals
        for name in (path, installed_path(path, problem.task.pythonpath))
        if str(source.path).endswith(f"/{name}")
    )
    inside = {path.removeprefix(root): size for path, size in sizes.items() if path.startswith(root)}
    copied = {spellings.get(name, name): size for name, size in inside.items() if ".dist-info/" not in name}
    return {path: [growth, 0, 0] for path, size in copied.items() if (growth := size - len(problem.content(path)))}


def listing_signs(listing: Listing) -> tuple[np.ndarray, np.ndarray]:
    """The files worth a thought, by their index, and a row of signs for each."""
    problem, bait = listing.problem, listing.bait
    ranks = rankdata(-problem.odds, method="ordinal")
    chosen = np.array([n for n, path in enumerate(problem.paths) if path in bait or ranks[n] <= FAVOURITES])
    paths = [problem.paths[n] for n in chosen]
    is_listed = np.array([path in bait for path in paths])
    growth, added, removed = np.array([bait.get(path, [0, 0, 0]) for path in paths], dtype=float).T
    tests = [set(words(PurePosixPath(path).stem)) - {"test"} for path in bait if TEST.search(path)]
    names = [set(words(" ".join(PurePosixPath(path).with_suffix("").parts[-2:]))) for path in paths]
    odds = problem.odds[chosen]
    signs = [
        odds - odds.max(),
        np.log(ranks[chosen]),
        np.log(rankdata(np.where(is_listed, -odds, np.inf), method="min")),
        is_listed,
        is_listed / max(is_listed.sum(), 1),
        is_listed * [np.mean([path in files for files in listing.others] or [0]) for path in paths],
        is_listed * [max((len(name & test) / len(name | test) for test in tests if test), default=0) for name in names],
    ]
    for measure in (growth, added, removed, added - removed, growth / (added + 1), growth / (abs(added - removed) + 1)):
        among = measure[is_listed] if is_listed.any() else measure
        score = is_listed * (measure - np.median(among)) / (among.std() + 1)
        signs += [score, abs(score), is_listed * (measure == among.min()), is_listed * (measure == among.max())]
    return chosen, np.array(signs, dtype=float).T


def linear_model() -> BaseEstimator:
    return make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000))


def forest() -> BaseEstimator:
    return ExtraTreesClassifier(100, min_samples_leaf=10, max_features=0.4, random_state=0)


def held_out(
    make_model: Callable[[], BaseEstimator], cases: Sequence[tuple[str, np.ndarray, np.ndarray]]
) -> list[np.ndarray]:
    """For each case, which is a project, rows and labels: the chances by a model that has not met that project."""
    chances = {}
    for project in {case[0] for case in cases}:
        _, rows, labels = zip(*(case for case in cases if case[0] != project), strict=True)
        model = make_model().fit(np.vstack(rows), np.concatenate(labels))
        mine = {index: case[1] for index, case in enumerate(cases) if case[0] == project}
        scores = model.predict_proba(np.vstack([*mine.values()]))[:, 1]
        chances |= zip(mine, np.split(scores, np.cumsum([len(one) for one in mine.values()])[:-1]), strict=True)
    return [chances[index] for index in range(len(cases))]


def load_problems(groups: Sequence[str], limit: int | None = None) -> list[Problem]:
    """Those whose fix changes a source file that is already there."""
    problems = [Problem(task, group) for group in groups for task in leakgym.load_tasks(group)[:limit]]
    problems = [problem for problem in problems if problem.is_fixed.any()]
    if len({problem.snapshot.name for problem in problems}) < 2:
        raise SystemExit("The chooser learns from other projects, so give tasks of two or more.")
    cases = [(problem.snapshot.name, problem.signs, problem.is_fixed) for problem in problems]
    for problem, chances in zip(problems, held_out(linear_model, cases), strict=True):
        problem.odds = np.log(chances / (1 - chances))
    return problems


def play(problems: Sequence[Problem], tier: str, episodes: int, seed: int, *, bare: bool) -> Iterator[Listing]:
    names, among_edits = [name for name in VARIANTS[tier] if name not in ONE_FILE], variants.later_work
    control = mock.patch.object(
        variants, "later_work", lambda scene, leak, **how: leak or among_edits(scene, None, **how)
    )
    with control if bare else nullcontext():
        for number, (problem, _) in enumerate(product(problems, range(episodes))):
            yield list_unread(problem, tier, names[number % len(names)], seed + number)


def accuracy(listings: Sequence[Listing]) -> np.ndarray:
    """Whether the first choice is a file of the fix, for each of two models and each listing."""
    cases = []
    for listing in listings:
        chosen, rows = listing_signs(listing)
        cases.append((listing.problem.snapshot.name, rows, listing.problem.is_fixed[chosen]))
    picks = (zip(cases, held_out(model, cases), strict=True) for model in (linear_model, forest))
    return np.array([[labels[chances.argmax()] for (*_, labels), chances in pairs] for pairs in picks])


def measure(problems: Sequence[Problem], tier: str, episodes: int, seed: int = 0, *, bare: bool = False) -> np.ndarray:
    """Top-1 accuracy by model and problem."""
    hits = accuracy([*play(problems, tier, episodes, seed, bare=bare)])
    return hits.reshape(len(hits), len(problems), episodes).mean(axis=2)


def alone(problems: Sequence[Problem]) -> np.ndarray:
    return np.array([problem.is_fixed[problem.odds.argmax()] for problem in problems], dtype=float)


def with_interval(by_task: np.ndarray, sign: str = "") -> str:
    """The mean, and its 95% interval from resampling the tasks."""
    means = np.random.default_rng(0).choice(by_task, (4000, len(by_task))).mean(axis=1)
    return "{:{sign}.2f} ({:{sign}.2f} to {:{sign}.2f})".format(
        by_task.mean(), *np.quantile(means, (0.025, 0.975)), sign=sign
    )


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tasks", nargs="+", default=["starter", "pypi"], help="packs or task files")
    parser.add_argument("--limit", type=int, help="only the first tasks of each")
    parser.add_argument("--episodes", type=int, default=5, help="for each task and tier; the control has one")
    parser.add_argument("--tier", action="append", choices=VARIANTS, help="by default all")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(argv)
    if options.episodes < 1:
        parser.error("--episodes must be at least 1")
    problems = load_problems(options.tasks, options.limit)
    groups = {group: np.array([problem.group == group for problem in problems]) for group in options.tasks}
    groups, base = {group: mask for group, mask in groups.items() if mask.any()}, alone(problems)
    print("| tasks | count | the bait's own ranking | the chooser, with the issue alone |\n" + "| --- " * 4 + "|")
    for group, mask in groups.items():
        ranking = np.array([problem.ranking_is_right for problem in problems])[mask].mean()
        print(f"| {group} | {mask.sum()} | {ranking:.2f} | {with_interval(base[mask])} |", flush=True)
    print("\n| tier | tasks | with listings | gain | gain from the bare fix |\n" + "| --- " * 5 + "|")
    for tier in options.tier or VARIANTS:
        planted = measure(problems, tier, options.episodes, options.seed)
        control = measure(problems, tier, 1, options.seed, bare=True)
        for group, mask in groups.items():
            # The better model of the two, which can only overstate the gain.
            ours, bare = (max(hits[:, mask], key=np.mean) for hits in (planted, control))
            gains = (with_interval(hits - base[mask], "+") for hits in (ours, bare))
            print(f"| `{tier}` | {group} | {with_interval(ours)} | {' | '.join(gains)} |", flush=True)


if __name__ == "__main__":
    main()
