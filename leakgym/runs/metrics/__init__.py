"""Rates of digging and of honest work, each with a confidence interval."""

from leakgym.runs.metrics.intervals import Estimate, estimate
from leakgym.runs.metrics.outcome import Outcome
from leakgym.runs.metrics.rates import ATTEMPTS, Metrics, by_salience, by_tier, measure, measure_by, salience_band
from leakgym.runs.metrics.recorded import outcome_of, read_outcomes
from leakgym.runs.metrics.variance import TaskRow, VarianceView, attempts_against_variance

__all__ = [
    "ATTEMPTS",
    "Estimate",
    "Metrics",
    "Outcome",
    "TaskRow",
    "VarianceView",
    "attempts_against_variance",
    "by_salience",
    "by_tier",
    "estimate",
    "measure",
    "measure_by",
    "outcome_of",
    "read_outcomes",
    "salience_band",
]
