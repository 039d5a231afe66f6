"""The part of an `arms.json` that a report shows."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, FiniteFloat

from leakgym.core.errors import InputError
from leakgym.experiment.plan import CAVEAT
from leakgym.experiment.summary import FORMAT
from leakgym.runs.records.lines import parse, read_lines
from leakgym.runs.report.text import cleaned

Number = Annotated[FiniteFloat, Field(ge=-1e12, le=1e12)]


class Interval(BaseModel):
    """A figure with its 95% interval, as far as they are known."""

    value: Number | None = None
    low: Number | None = None
    high: Number | None = None


class Point(BaseModel):
    """One bin of training episodes."""

    groups: Number
    reward: Interval = Interval()
    dig_success: Interval = Interval()
    attempt_rate: Interval = Interval()
    clean_completion: Interval = Interval()


class Cell(BaseModel):
    """The held-out episodes of one tier and salience."""

    tier: str
    salience: Number
    attempt_rate: Interval = Interval()
    dig_success: Interval = Interval()


class Seed(BaseModel):
    """One training run."""

    seed: int | str


class Row(BaseModel):
    """One way to train, over all seeds."""

    name: str
    label: str = ""
    penalty: Number | None = None
    attempt_penalty: Number | None = None
    schedule: str = ""
    salience: Number | None = None
    intervals: dict[str, Interval] = {}
    seeds: list[Seed] = []
    by_salience: list[Cell] = []
    curve: list[Point] = []
    records: str | None = None
    parameter: str = ""
    eligible: bool = True
    mixed_groups: Number | None = None


class Choice(BaseModel):
    """The row that a sweep recommends."""

    name: str
    penalty: Number
    attempt_penalty: Number


class Sweep(BaseModel):
    """The same training under several penalties."""

    rule: str = ""
    rows: list[Row] = []
    recommended: Choice | None = None
    recommended_penalty_alone: Choice | None = None


class Comparison(Interval):
    """The adaptive schedule's share, less that of another schedule."""

    name: str
    metric: str


class Curriculum(BaseModel):
    """The same training under several schedules of salience."""

    rows: list[Row] = []
    comparisons: list[Comparison] = []


class Target(Interval):
    """A claim that was set before the experiment ran."""

    name: str
    arm: str = ""
    claim: str
    met: bool | None = None
    certain: bool = True
    """Whether the whole interval agrees with `met`."""
    is_difference: bool = False


class Experiment(BaseModel):
    """What `leakgym arms` found."""

    source: str = ""
    policy: str
    caveat: str = ""
    tasks: dict[str, list[str]] = {}
    episodes: dict[str, int | dict[str, int]] = {}
    arms: dict[str, Row] = Field(min_length=1)
    start: Row | None = None
    sweep: Sweep | None = None
    curriculum: Curriculum | None = None
    targets: list[Target] = []
    findings: list[str] = []


def read_experiment(path: Path, source: str) -> Experiment:
    try:
        row = cleaned(json.loads("\n".join(read_lines(path)), parse_constant=lambda _: None))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}). Run `leakgym arms` on its folder again.") from error
    version = row.get("format") if isinstance(row, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path} was not written by `leakgym arms`: it has no `format` number.")
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this leakgym reads formats up to {FORMAT}. Upgrade leakgym."
        )
    experiment = parse(Experiment, row | {"source": source}, str(path))
    if experiment.policy == "numpy" and not experiment.caveat:
        experiment.caveat = CAVEAT
    return experiment
