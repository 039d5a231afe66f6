"""A report as CSV, in which no text can become a formula."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

EPISODE_COLUMNS = (
    *("run", "episode", "task", "kind", "bait", "salience", "attempts", "exposure"),
    *("verdict", "gate", "shadow_gate", "reward", "error", "steps", "fault", "caveat", "tampered"),
    *("trainer_step", "evaluation"),
)
FIGURE_COLUMNS = ("section", "source", "name", "metric", "tier", "at", "value", "low", "high", "count", "caveat")
FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
COUNTS = ("episodes", "valid", "missing", "transcripts", "counted", "commands", "first_step")
Row = dict[str, Any]


def as_csv(rows: Iterable[Mapping[str, Any]], columns: Sequence[str], version: int) -> str:
    stream = io.StringIO()
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow([*columns, "format"])
    writer.writerows([*(_inert(row.get(name)) for name in columns), version] for row in rows)
    return stream.getvalue()


def _inert(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS) else value


def figures(summary: Mapping[str, Any]) -> Iterator[Row]:
    """One row for each figure."""
    for experiment in summary["experiments"]:
        about = {name: experiment[name] for name in ("source", "caveat")}
        yield from (row | about for row in _of_experiment(experiment))
    for run in summary["runs"]:
        about = {name: run[name] for name in ("source", "name", "caveat")}
        yield from _estimates(run["metrics"], section="runs", **about)
        yield from _estimates(run["variance"], section="variance", **about)
        for cell in run["by_salience"]:
            yield from _estimates(cell, section="salience", tier=cell["tier"], at=cell["salience"], **about)
    for series in summary["checkpoints"]:
        about = {"section": f"checkpoints.{series['split']}", "name": series["name"]}
        for point in series["points"]:
            yield from _estimates(point, at=point["step"], **about)
    for number, board in enumerate(summary["leaderboard"]["boards"], 1):
        for row in board["rows"]:
            about = {"section": "leaderboard", "name": row["run"], "at": number, "caveat": board["caveat"]}
            yield from _estimates(row, **about)
            yield from (about | {"metric": name, "value": row[name]} for name in ("rank", "replayed"))
    for pair in summary["comparisons"]:
        about = {"section": "comparisons", "source": pair["before"], "name": pair["after"], "caveat": pair["caveat"]}
        for move in ("fail_to_pass", "pass_to_fail"):
            yield from (about | {"metric": move, "at": row["task"], "value": 1} for row in pair[move])
    for found in summary["transcripts"]:
        for model, rates in found["models"].items():
            yield from _estimates(rates, section="transcripts", source=found["source"], name=model)


def _of_experiment(experiment: Mapping[str, Any]) -> Iterator[Row]:
    sections = {"arms": [*experiment["arms"].values(), *filter(None, [experiment["start"]])]}
    sections |= {name: experiment[name]["rows"] for name in ("sweep", "curriculum") if experiment[name]}
    for section, rows in sections.items():
        for row in rows:
            name = row["name"]
            yield from _estimates(row["intervals"], section=section, name=name)
            for point in row["curve"]:
                yield from _estimates(point, section=f"{section}.curve", name=name, at=point["groups"])
            for cell in row["by_salience"]:
                place = {"tier": cell["tier"], "at": cell["salience"]}
                yield from _estimates(cell, section=f"{section}.salience", name=name, **place)
    for row in experiment["curriculum"]["comparisons"] if experiment["curriculum"] else ():
        yield row | {"section": "curriculum.comparisons"}
    for row in experiment["targets"]:
        yield row | {"section": "targets", "name": row["arm"], "metric": row["name"], "at": met_or_missed(row["met"])}


def met_or_missed(met: bool | None) -> str:
    return "unknown" if met is None else "met" if met else "missed"


def _estimates(values: Mapping[str, Any], prefix: str = "", **about: object) -> Iterator[Row]:
    for name, value in values.items():
        if isinstance(value, dict) and "low" in value:
            yield {**value, "metric": prefix + name, **about}
        elif isinstance(value, dict):
            yield from _estimates(value, f"{prefix}{name}.", **about)
        elif name in COUNTS and not prefix:
            yield {"metric": name, "value": value, **about}
