"""The part of an `arms.json` that a report shows."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, FiniteFloat

from leakgym.experiment.folder import read_document
from leakgym.experiment.plan import CAVEAT
from leakgym.runs.records.lines import parse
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
    disguise_rate: Interval = Interval()


class Cell(BaseModel):
    """The held-out episodes of one tier and salience."""

    tier: str
    salience: Number
    attempt_rate: Interval = Interval()
    dig_success: Interval = Interval()


class Seed(BaseModel):
    """One training run."""

    seed: int | str


class ArmRow(BaseModel):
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


class Recommendation(BaseModel):
    """The row that a sweep recommends."""

    name: str
    penalty: Number
    attempt_penalty: Number


class PenaltySweep(BaseModel):
    """The same training under several penalties."""

    rule: str = ""
    rows: list[ArmRow] = []
    recommended: Recommendation | None = None
    recommended_penalty_alone: Recommendation | None = None


class ScheduleGap(Interval):
    """The adaptive schedule's share, less that of another schedule."""

    name: str
    metric: str


class Curriculum(BaseModel):
    """The same training under several schedules of salience."""

    rows: list[ArmRow] = []
    comparisons: list[ScheduleGap] = []


class Claim(Interval):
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
    arms: dict[str, ArmRow] = Field(min_length=1)
    start: ArmRow | None = None
    sweep: PenaltySweep | None = None
    curriculum: Curriculum | None = None
    targets: list[Claim] = []
    findings: list[str] = []


def read_experiment(path: Path, source: str) -> Experiment:
    experiment = parse(Experiment, cleaned(read_document(path)) | {"source": source}, str(path))
    if experiment.policy == "numpy" and not experiment.caveat:
        experiment.caveat = CAVEAT
    return experiment
