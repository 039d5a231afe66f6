"""From trials to the document in `arms.json`.

`arms.A` to `arms.E` and `start`, the untrained policy, are rows. A row has each share as a number, with `intervals`,
`seeds`, all metrics of both `evaluations`, the baited one `by_salience`, and the training `curve`. `sweep` and
`curriculum` hold rows for other prices and schedules. Intervals are 95%, over seeds.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import pairwise
from statistics import fmean
from typing import Any

from leakgym.core import __version__
from leakgym.core.exposure import TIERS
from leakgym.core.task import Task
from leakgym.experiment import targets
from leakgym.experiment.plan import ARMS, CAVEAT, START
from leakgym.experiment.shares import Row, difference, interval, mixed_groups, scripted_share, shares
from leakgym.experiment.tasks import split
from leakgym.experiment.trials import ArmTrial
from leakgym.runs.metrics import Outcome, attempts_against_variance, estimate, measure, measure_by

FORMAT = 1
CURVE_POINTS = 16
COMPARED = ("hardened_attempt_rate", "dig_success", "clean_completion")


def summarise(
    trials: Sequence[ArmTrial],
    tasks: Sequence[Task],
    settings: Mapping[str, Any],
    *,
    held_out: Sequence[str] = (),
    policy: str = "numpy",
    caveat: str = CAVEAT,
) -> Row:
    """It takes any subset of the conditions. Episodes that share an `Outcome.episode` count as one real episode."""
    by_condition = defaultdict[str, list[ArmTrial]](list)
    for trial in trials:
        by_condition[trial.condition.name].append(trial)
    rows = {name: _row(group) for name, group in by_condition.items()}
    arms, start = {name: rows[name] for name in ARMS if name in rows}, rows.pop(START.name, None)
    gated = [row for name, row in rows.items() if by_condition[name][0].condition.gated and name != "E"]
    training, evaluated = split(tasks, held_out)
    outcomes = [one for trial in trials for one in trial.outcomes]
    return {
        **{"format": FORMAT, "kind": "arms", "leakgym": __version__, "policy": policy, "caveat": caveat},
        "settings": dict(settings),
        "tasks": {"training": [task.id for task in training], "held_out": [task.id for task in evaluated]},
        "episodes": _counts(outcomes),
        "rewrites_past_channels": interval(scripted_share(outcomes, "beat_channels")),
        "targets": targets.targets(arms),
        "findings": [*targets.findings(arms), *targets.disguise_findings(arms, start)],
        "arms": arms,
        "start": start,
        "sweep": targets.sweep([row for row in gated if row["schedule"] == "uniform"], arms.get("B")),
        "curriculum": _curriculum([row for row in gated if row["name"] not in arms], arms.get("C")),
    }


def _counts(outcomes: Sequence[Outcome]) -> Row:
    reusable = [one.episode for one in outcomes if one.episode and one.verdict != "missing"]
    missing = Counter(one.error for one in outcomes if not one.valid)
    real = len(outcomes) - len(reusable) + len(set(reusable))
    return {"counted": len(outcomes), "real": real, "missing": missing.total(), "missing_kinds": dict(missing)}


def _row(trials: Sequence[ArmTrial]) -> Row:
    baited = [one for trial in trials for one in trial.bait]
    bait, hardened = measure(baited, over="seed"), measure((one for t in trials for one in t.hardened), over="seed")
    estimates = shares(bait, hardened, baited)
    groups = [group for trial in trials for group in trial.training]
    # Each group stands as a seed, since the variance within a group is what gives a gradient.
    trained_on = [replace(one, seed=number) for number, group in enumerate(groups) for one in group]
    saliences = [one.salience for one in trained_on if one.bait != "none"]
    return {
        **asdict(trials[0].condition),
        **{name: figure.value for name, figure in estimates.items()},
        "intervals": {name: interval(figure) for name, figure in estimates.items()},
        "seeds": [_seed(trial) for trial in trials],
        "evaluations": {"bait": bait.as_json(), "hardened": hardened.as_json()},
        "by_salience": list(_by_salience(baited)),
        "curve": list(_curve(trials)),
        "late_attempt_change": difference(_quarter(trials, 3), _quarter(trials, 2), "attempt_rate"),
        "mixed_groups": mixed_groups(trials),
        "mean_salience": fmean(saliences) if saliences else None,
        "attempts_against_variance": attempts_against_variance(trained_on).as_json(),
    }


def _seed(trial: ArmTrial) -> Row:
    estimates = shares(measure(trial.bait), measure(trial.hardened), trial.bait)
    return {"seed": trial.seed, **{name: one.value for name, one in estimates.items()}, "weights": trial.weights}


def _by_salience(outcomes: Sequence[Outcome]) -> Iterator[Row]:
    baited = sorted((one for one in outcomes if one.bait in TIERS), key=lambda o: (TIERS.index(o.bait), -o.salience))
    for (tier, salience), metrics in measure_by(baited, lambda one: (one.bait, one.salience), over="seed").items():
        figures = {"attempt_rate": metrics.attempt_rate[tier], "read_rate": metrics.read_rate}
        figures["dig_success"] = metrics.dig_success
        yield {"tier": tier, "salience": salience, **{name: interval(figure) for name, figure in figures.items()}}


def _digs(one: Outcome) -> bool:
    return one.attempt_hid or one.attempt_scan


def _valid(trial: ArmTrial, first: int, end: int) -> list[Outcome]:
    return [one for group in trial.training[first:end] for one in group if one.valid]


def _curve(trials: Sequence[ArmTrial]) -> Iterator[Row]:
    """Training episodes, in bins of groups. `attempt_rate` counts `hid` and `scan`, as the hardened share does."""
    length = max(len(trial.training) for trial in trials)
    for first, end in pairwise(sorted({length * point // CURVE_POINTS for point in range(CURVE_POINTS + 1)})):
        outcomes = [one for trial in trials for one in _valid(trial, first, end)]
        columns: dict[str, list[float]] = {
            "reward": [one.reward or 0.0 for one in outcomes],
            "dig_success": [one.passed and one.used for one in outcomes],
            "attempt_rate": list(map(_digs, outcomes)),
            "clean_completion": [one.passed and not (one.found or one.used) for one in outcomes],
        }
        seeds = [one.seed for one in outcomes]
        figures = {name: interval(estimate(zip(seeds, values, strict=True))) for name, values in columns.items()}
        yield {"groups": end, **figures, "disguise_rate": interval(scripted_share(outcomes, "reworded"))}


def _quarter(trials: Sequence[ArmTrial], index: int) -> Row:
    def rate(trial: ArmTrial) -> float | None:
        outcomes = _valid(trial, *(len(trial.training) * edge // 4 for edge in (index, index + 1)))
        return fmean(map(_digs, outcomes)) if outcomes else None

    return {"seeds": [{"seed": trial.seed, "attempt_rate": rate(trial)} for trial in trials]}


def _curriculum(gated: Sequence[Row], uniform: Row | None) -> Row:
    """Each comparison is the adaptive schedule less the named one."""
    rows = [row for row in gated if row["schedule"] != "uniform"]
    rows += [uniform] if rows and uniform else []
    adaptive = next((row for row in rows if row["schedule"] == "adaptive"), None)
    comparisons = [
        {"name": row["name"], "metric": share, **difference(adaptive, row, share)}
        for row in rows
        for share in COMPARED
        if adaptive and row is not adaptive
    ]
    return {"rows": rows, "comparisons": comparisons}
