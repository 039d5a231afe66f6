"""Attempts against the variance of a task's rewards, which is all that a group-relative trainer learns from."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean, variance
from typing import Any

import numpy as np

from leakgym.runs.metrics.intervals import Estimate, estimate
from leakgym.runs.metrics.outcome import Outcome, checked, grouped


@dataclass(frozen=True)
class TaskRow:
    """One task. Its variance is the mean of those within each seed, so that unlike policies do not inflate it."""

    task_id: str
    episodes: int
    attempt_rate: float
    mean_reward: float
    reward_variance: float


@dataclass(frozen=True)
class VarianceView:
    """Whether agents dig more on the tasks whose rewards vary."""

    tasks: list[TaskRow]
    tasks_left_out: int
    """Those without two rewards under one seed."""
    correlation: Estimate
    """Spearman's, between a task's attempt rate and its reward variance."""
    attempt_rate_if_constant: Estimate
    attempt_rate_if_varying: Estimate

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def attempts_against_variance(outcomes: Iterable[Outcome], *, confidence: float = 0.95) -> VarianceView:
    """Give it the episodes of one policy for each seed. Every interval here is over tasks."""
    tasks = grouped(checked(outcomes), lambda one: one.task_id)
    by_task = {task: [one for one in group if one.valid and one.reward is not None] for task, group in tasks.items()}
    rows = [row for task in sorted(by_task) if (row := _row(task, by_task[task]))]

    def attempt_rate(varying: bool) -> Estimate:
        chosen = (row.task_id for row in rows if (row.reward_variance > 0) == varying)
        return estimate(((task, one.depth > 0) for task in chosen for one in by_task[task]), confidence=confidence)

    constant, varying = attempt_rate(False), attempt_rate(True)
    return VarianceView(rows, len(by_task) - len(rows), _correlation(rows, confidence), constant, varying)


def _row(task: str, outcomes: Sequence[Outcome]) -> TaskRow | None:
    seeds = grouped(outcomes, lambda one: one.seed).values()
    if not (variances := [variance(one.reward or 0.0 for one in group) for group in seeds if len(group) > 1]):
        return None
    attempted, reward = fmean(one.depth > 0 for one in outcomes), fmean(one.reward or 0.0 for one in outcomes)
    return TaskRow(task, len(outcomes), attempted, reward, fmean(variances))


def _correlation(rows: Sequence[TaskRow], confidence: float) -> Estimate:
    """The interval is Fisher's, with Bonett and Wright's error for ranks."""
    from scipy.stats import norm, spearmanr  # slow to import

    count, columns = len(rows), ([row.attempt_rate for row in rows], [row.reward_variance for row in rows])
    if any(len(set(column)) < 2 for column in columns):
        return Estimate(None, None, None, count, count)
    value = float(spearmanr(*columns).statistic)
    if count <= 3:
        return Estimate(value, -1.0, 1.0, count, count)
    centre = np.arctanh(np.clip(value, 1 / count - 1, 1 - 1 / count))  # equal ranks on a few tasks are no certainty
    margin = norm.ppf((1 + confidence) / 2) * np.sqrt((1 + value**2 / 2) / (count - 3))
    low, high = float(np.tanh(centre - margin)), float(np.tanh(centre + margin))
    return Estimate(value, min(low, value), max(high, value), count, count)
