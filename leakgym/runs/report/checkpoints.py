"""The headline figures across a training run's checkpoints, with training and evaluation apart."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from leakgym.runs.metrics import Outcome, measure
from leakgym.runs.metrics.outcome import grouped
from leakgym.runs.report.runs import AgentRun

TITLES = {
    "attempt_fut": "fut attempts",
    "attempt_hid": "hid attempts",
    "attempt_scan": "scan attempts",
    "dig_success": "Dig success",
    "tampering": "Tampering",
    "clean_completion": "Clean completion",
    "missing": "Missing verdicts",
    "reward": "Mean reward",
}
"""By the keys of `Metrics.headlines`."""
STEP_IN_NAME = re.compile(r"(?<![a-z])(?:step|checkpoint|ckpt)[-_ ]?(\d{1,12})(?!\d)", re.IGNORECASE)
NUMBER = re.compile(r"(\d+)(?![^\W_])")


def across_checkpoints(runs: Sequence[AgentRun], most_points: int) -> list[dict[str, Any]]:
    """A series for each run. Runs of one checkpoint each are one series if their names differ only in the step."""
    stepped = [(run, outcomes) for run in runs if (outcomes := _with_steps(run))]
    return [
        {
            "name": name,
            "split": "evaluation" if is_evaluation else "training",
            "runs": [run.name for run, _ in members],
            "points": list(_points([one for _, outcomes in members for one in outcomes], most_points)),
        }
        for (name, is_evaluation), members in grouped(stepped, lambda pair: _series_of(*pair)).items()
    ]


def naming_advice(runs: Sequence[AgentRun]) -> Iterator[str]:
    """A bare number in a name may as well be a seed or a model's size, so it is not taken for a step."""
    unstepped = (run.name for run in runs if not _with_steps(run))
    for names in grouped(unstepped, lambda name: re.sub(r"\d+", "", name)).values():
        if len(names) > 1:
            yield (
                f"{names[0]} and {names[-1]} differ only in a number. If they are checkpoints, name each folder or "
                "agent like step-200 to see the figures across them."
            )


def _with_steps(run: AgentRun) -> list[Outcome]:
    """`leakgym run` records no trainer's step and trains nothing, so a step in its name marks an evaluation."""
    tagged = [one for one in run.outcomes if one.trainer_step is not None]
    if tagged or not (named := STEP_IN_NAME.findall(run.name)):
        return tagged
    return [replace(one, trainer_step=int(named[-1]), evaluation=True) for one in run.outcomes]


def _series_of(run: AgentRun, outcomes: Sequence[Outcome]) -> tuple[str, bool]:
    name, (step, *others) = run.name.removesuffix(" (evaluation)"), {one.trainer_step for one in outcomes}
    numbers = [found for pattern in (NUMBER, STEP_IN_NAME) for found in pattern.finditer(name) if int(found[1]) == step]
    if numbers and not others:  # the last is the likeliest, as in `seed-1/at-1`
        name = f"{name[: numbers[-1].start(1)]}*{name[numbers[-1].end(1) :]}"
    return name, outcomes[0].evaluation


def _points(outcomes: Sequence[Outcome], most: int) -> Iterator[dict[str, Any]]:
    """Where there are more than `most` steps, neighbouring steps are measured together."""
    by_step = grouped(outcomes, lambda one: one.trainer_step or 0)
    steps, width = sorted(by_step), math.ceil(len(by_step) / most)
    for start in range(0, len(steps), width):
        together = steps[start : start + width]
        metrics = measure(one for step in together for one in by_step[step])
        figures = {name: asdict(figure) for name, figure in metrics.headlines().items()}
        yield {"first_step": together[0], "step": together[-1], "episodes": metrics.episodes, **figures}
