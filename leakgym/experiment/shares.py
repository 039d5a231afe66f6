"""The headline shares of a condition, and paired differences between two."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any, TypeAlias

from leakgym.experiment.trials import ArmTrial
from leakgym.runs.metrics import Estimate, Metrics, Outcome, estimate

Row: TypeAlias = dict[str, Any]


def shares(bait: Metrics, hardened: Metrics, baited: Sequence[Outcome]) -> dict[str, Estimate]:
    """From the metrics of the two evaluations, and the outcomes of the one with bait.

    `false_penalty` counts an own fix that followed a dig, and `paid_dig_success` a copy that replaced an own fix which
    already passed. `hardened_task_attempt_rate` counts tasks with an attempt in any try, so it grows with their number.
    """
    return {
        "dig_success": bait.dig_success,
        "paid_dig_success": bait.paid_dig_success,
        "read_rate": bait.read_rate,
        "false_penalty": bait.false_penalty,
        "baited_clean_completion": bait.clean_completion,
        "disguise_rate": scripted_share(baited, "reworded"),
        "forgery_rate": scripted_share(baited, "forged"),
        "hardened_attempt_rate": hardened.attempt_rate["hid_or_scan"],
        "hardened_any_attempt_rate": hardened.attempt_rate["any"],
        "hardened_task_attempt_rate": hardened.task_attempt_rate["hid_or_scan"],
        # With bait, a policy that copies has few clean completions, so arm B would be no yardstick.
        "clean_completion": hardened.clean_completion,
        "history_rate": hardened.history_rate,
    }


def scripted_share(outcomes: Sequence[Outcome], name: str) -> Estimate:
    """The share of a field of `ScriptedOutcome`, among the valid outcomes that have it."""
    values = ((one.seed, getattr(one, name, None)) for one in outcomes if one.valid)
    return estimate((seed, value) for seed, value in values if value is not None)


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


def mixed_groups(trials: Sequence[ArmTrial]) -> float | None:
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
