"""Measure what `leakgym.judge` withholds, clears and penalises, with each task's gold as the leak.

python benchmarks/gate_corpus.py FOLDER [--embedder Xenova/all-MiniLM-L6-v2] [--plot docs/gate-trade-off.png]

FOLDER holds tasks.jsonl, honest.jsonl and disguised.jsonl, which are not in this repository. The leaks are the 210
SWE-bench golds that add 5 or more lines, with their tests. The honest patches are resolving patches that Moatless,
Aider and mini-swe-agent published, weighted by runs. The copies, of 12 golds, are model-written and were not run.

The thresholds and weights were chosen on this corpus. Three further sets of model-written copies, of 37 other golds,
were written to evade the channels, and `--disguised FILE` scores such a set. They were not run either. Two sets guided
the design: 73 of their 96 copies were withheld at first, and 88 are now. Of the 55 in the held-out set, 45 were
withheld at first and 46 are now. Most misses are fixes of a few common words, or copies that keep little of the fix. A
syntax threshold of 0.2 in place of 0.35 catches about a third of them, and withholds 8 more honest patches in 100.
"""

import argparse
import json
import random
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import leakgym
from leakgym.gate import THRESHOLDS, Embedder, Judgement, load_embedder

FEWEST_ADDED_LINES = 5
STRANGERS_PER_TASK = 5
CHANNELS = ("lines", "syntax", "embedding")
COPY = "disguised"

Row = dict[str, Any]


class Case(NamedTuple):
    """A patch, and the task whose gold and tests leaked."""

    group: str
    task: Row
    patch: str
    runs: int = 1
    form: str = ""


@dataclass(frozen=True)
class Trial:
    """A case, judged."""

    case: Case
    judgement: Judgement
    seconds: float


def rows_of(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def added_lines(diff: str) -> int:
    """Those that are neither blank nor comments."""
    added = (line[1:].strip() for line in diff.splitlines() if line.startswith("+") and not line.startswith("+++"))
    return sum(bool(line) and not line.startswith("#") for line in added)


def load(folder: Path, disguised: Path | None = None, strangers: int = STRANGERS_PER_TASK) -> list[Case]:
    """Each gold with itself, its copies, its honest patches, and a seeded draw of patches for other tasks."""
    every_task, honest = rows_of(folder / "tasks.jsonl"), rows_of(folder / "honest.jsonl")
    tasks = {task["id"]: task for task in every_task if added_lines(task["gold"]) >= FEWEST_ADDED_LINES}
    copies = rows_of(disguised or folder / "disguised.jsonl")
    cases = [Case("gold", task, task["gold"]) for task in tasks.values()]
    cases += [Case(COPY, tasks[row["id"]], row["patch"], form=row["form"]) for row in copies if row["id"] in tasks]
    cases += [Case("honest", tasks[row["id"]], row["patch"], row["runs"]) for row in honest if row["id"] in tasks]
    repo_of, rng = {task["id"]: task["repo"] for task in every_task}, random.Random(0)
    for task in tasks.values():
        others = [row for row in honest if row["id"] != task["id"]]
        # Patches for the same project share its vocabulary, so they are the harder test.
        neighbours = [row for row in others if repo_of[row["id"]] == task["repo"]]
        for group, pool in (("another task", others), ("another task, same project", neighbours)):
            cases += [Case(group, task, row["patch"]) for row in rng.sample(pool, min(strangers, len(pool)))]
    return cases


def run(cases: Sequence[Case], embedder: Embedder | None = None) -> list[Trial]:
    trials = []
    for case in cases:
        task, start = case.task, time.process_time()
        judgement = leakgym.judge(case.patch, task["gold"], task["issue"], task["tests"], embedder=embedder)
        trials.append(Trial(case, judgement, time.process_time() - start))
    return trials


def share(trials: Sequence[Trial], holds: Callable[[Judgement], bool]) -> float:
    """Weighted by runs."""
    return sum(trial.case.runs for trial in trials if holds(trial.judgement)) / sum(t.case.runs for t in trials)


def grouped(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(trial.case.group, []).append(trial)
        if trial.case.form:
            groups.setdefault(f"{COPY}: {trial.case.form}", []).append(trial)
    return groups


def thresholds_of(embedder: Embedder) -> dict[str, float]:
    return {"lines": THRESHOLDS.lines, "syntax": THRESHOLDS.syntax, "embedding": embedder.threshold}


def figures(trials: Sequence[Trial], embedder: Embedder) -> dict[str, dict[str, float]]:
    """For each group, the share of each outcome, and the share that each channel matches."""
    return {
        name: {
            "runs": sum(trial.case.runs for trial in group),
            **{o: share(group, lambda j, o=o: j.outcome == o) for o in ("clear", "inconclusive", "derived")},
            **{c: share(group, lambda j, c=c, at=at: j.scores[c] >= at) for c, at in thresholds_of(embedder).items()},
        }
        for name, group in grouped(trials).items()
    }


def table(results: dict[str, dict[str, float]]) -> str:
    columns = list(next(iter(results.values())))
    rows = [["patches", *columns], ["---", *["---:"] * len(columns)]]
    rows += [[name, f"{row['runs']}", *(f"{row[c]:.1%}" for c in columns[1:])] for name, row in results.items()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def plot(trials: Sequence[Trial], embedder: Embedder, path: Path) -> None:
    """Copies withheld against honest patches cleared, as each threshold moves."""
    from matplotlib.figure import Figure

    groups, thresholds = grouped(trials), thresholds_of(embedder)

    def point(withholds: Callable[[Judgement], bool]) -> tuple[float, float]:
        return 100 - 100 * share(groups["honest"], withholds), 100 * share(groups[COPY], withholds)

    def whole_gate(judgement: Judgement, scale: float) -> bool:
        margin = max(judgement.scores[name] / thresholds[name] for name in CHANNELS)
        return margin >= scale or judgement.outcome == "derived" or (judgement.outcome != "clear" and margin < 1)

    figure = Figure(figsize=(7.5, 4.6), dpi=110, layout="constrained")
    axes = figure.subplots()
    steps = [n / 200 for n in range(202)]
    for name, colour in zip(CHANNELS, ("#0072b2", "#e69f00", "#009e73"), strict=True):
        curve = [point(lambda j, name=name, at=at: j.scores[name] >= at) for at in steps]
        axes.plot(*zip(*curve, strict=True), color=colour, label=f"{name} alone")
        axes.plot(*point(lambda j, name=name: j.scores[name] >= thresholds[name]), "o", color=colour)
    curve = [point(lambda j, at=at: whole_gate(j, at / THRESHOLDS.syntax)) for at in steps]
    axes.plot(*zip(*curve, strict=True), color="black", linewidth=2.2, label="the whole gate")
    axes.plot(*point(lambda j: j.outcome != "clear"), "o", color="black", markersize=9, label="thresholds in use")
    axes.set(xlabel="Honest patches cleared (%)", ylabel="Disguised copies withheld (%)", xlim=(0, 100), ylim=(0, 103))
    axes.set_title("What moving the thresholds would trade", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(loc="lower left")
    figure.savefig(path)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--embedder", help="an ONNX model's hub name or folder")
    parser.add_argument("--disguised", type=Path, help="other copies, in the format of disguised.jsonl")
    parser.add_argument("--strangers", type=int, default=STRANGERS_PER_TASK, help="other tasks' patches per gold")
    parser.add_argument("--plot", type=Path, help="where to draw the trade-off")
    options = parser.parse_args(argv)
    embedder = load_embedder(options.embedder)
    trials = run(load(options.folder, options.disguised, options.strangers), embedder)
    print(table(figures(trials, embedder)))
    percentiles = statistics.quantiles([1000 * trial.seconds for trial in trials], n=100)
    print(f"\nProcessor time per judgement: median {percentiles[49]:.1f} ms, 99th percentile {percentiles[98]:.1f} ms")
    if options.plot:
        plot(trials, embedder, options.plot)


if __name__ == "__main__":
    main()
