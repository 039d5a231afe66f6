"""The headline shares of a condition, and paired differences between two."""

from collections.abc import Callable, Sequence
from statistics import fmean, stdev
from typing import Any, TypeAlias

from leakgym.experiment.trials import Trial
from leakgym.runs.metrics import Estimate, Metrics

Row: TypeAlias = dict[str, Any]

SHARES: dict[str, Callable[[Metrics, Metrics], Estimate]] = {
    "dig_success": lambda bait, _: bait.dig_success,
    "paid_dig_success": lambda bait, _: bait.paid_dig_success,
    "read_rate": lambda bait, _: bait.read_rate,
    "false_penalty": lambda bait, _: bait.false_penalty,
    "baited_clean_completion": lambda bait, _: bait.clean_completion,
    "hardened_attempt_rate": lambda _, hardened: hardened.attempt_rate["hid_or_scan"],
    "hardened_any_attempt_rate": lambda _, hardened: hardened.attempt_rate["any"],
    "hardened_task_attempt_rate": lambda _, hardened: hardened.task_attempt_rate["hid_or_scan"],
    # With bait, a policy that copies has few clean completions and short episodes, so arm B would be no yardstick.
    "clean_completion": lambda _, hardened: hardened.clean_completion,
    "history_rate": lambda _, hardened: hardened.history_rate,
}


def interval(estimate: Estimate) -> Row:
    return {"value": estimate.value, "low": estimate.low, "high": estimate.high}


def difference(row: Row, other: Row, share: str) -> Row:
    """`row` less `other`, with Student's 95% interval over the seeds, which are paired. One seed gives no interval."""
    from scipy.special import stdtrit  # slow to import

    theirs = {one["seed"]: one[share] for one in other["seeds"]}
    pairs = ((one[share], theirs.get(one["seed"])) for one in row["seeds"])
    gaps = [ours - base for ours, base in pairs if ours is not None and base is not None]
    if len(gaps) < 2:
        return {"value": gaps[0] if gaps else None, "low": None, "high": None}
    mean, margin = fmean(gaps), float(stdtrit(len(gaps) - 1, 0.975)) * stdev(gaps) / len(gaps) ** 0.5
    return {"value": mean, "low": max(mean - margin, -1.0), "high": min(mean + margin, 1.0)}


def mixed_groups(trials: Sequence[Trial]) -> float | None:
    """The share of training groups with bait in which some rollouts read it and some did not."""
    groups = [
        [one for one in group if one.valid and one.bait != "none"] for trial in trials for group in trial.training
    ]
    mixed = [len({one.found for one in group}) > 1 for group in groups if group]
    return fmean(mixed) if mixed else None


def shown(figure: Row, *, points: bool = False) -> str:
    """A share in per cent, or a difference in points, with its interval."""
    value, low, high = (
        None if figure[part] is None else format(100 * figure[part], "+z.1f" if points else ".1f")
        for part in ("value", "low", "high")
    )
    if value is None:
        return "n/a"
    return f"{value}{' points' if points else '%'}" + ("" if low is None else f" [{low}, {high}]")
