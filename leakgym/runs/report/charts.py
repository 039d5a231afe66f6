"""The panels that a page shows of an experiment."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from leakgym.core.exposure import TIERS
from leakgym.runs.report.plots import NARROW, WIDE, Series, panel

Row = Mapping[str, Any]
PARTS = ("sweep", "curriculum")
CURVES = {
    "dig_success": "Passes by copying",
    "attempt_rate": "Digs (hid or scan)",
    "clean_completion": "Passes without reading bait",
    "reward": "Reward",
    "disguise_rate": "Disguises a copy",
}
SWEPT = {
    "dig_success": "Dig success",
    "hardened_attempt_rate": "Hardened attempts",
    "clean_completion": "Clean completion",
}


@dataclass(frozen=True)
class Chart:
    """A titled plot."""

    title: str
    svg: Markup


def charts_of(experiment: Row, name: str) -> dict[str, list[Chart]]:
    """By section. `name` tells this experiment's plots from another's."""
    arms = list(experiment["arms"].values())
    sweep, schedules = (list[Row](experiment[part]["rows"] if experiment[part] else ()) for part in PARTS)
    return {
        "curves": list(_curves(f"{name}/curves", arms, CURVES, WIDE)),
        "salience": list(_salience(f"{name}/salience", arms)),
        "sweep": list(_sweep(f"{name}/sweep", sweep)),
        "curriculum": list(_curves(f"{name}/curriculum", schedules, list(CURVES)[:3], NARROW)),
    }


def _chart(name: str, title: str, lines: Sequence[Series], *labels: str, **settings: Any) -> Iterator[Chart]:
    if any(interval.get("value") is not None for line in lines for _, interval in line.points):
        yield Chart(title, Markup(panel(f"{name}/{title}", lines, *labels, **settings)))


def _lines(rows: Sequence[Row], points: Callable[[Row], Iterable[Row]], place: str, metric: str) -> list[Series]:
    ordered = (sorted(points(row), key=lambda point: point[place]) for row in rows)
    return [Series(index, [(point[place], point[metric]) for point in line]) for index, line in enumerate(ordered)]


def _curves(name: str, rows: Sequence[Row], metrics: Iterable[str], width: float) -> Iterator[Chart]:
    for metric in metrics:
        lines, is_share = _lines(rows, lambda row: row["curve"], "groups", metric), metric != "reward"
        y_label = "Share of episodes" if is_share else "Mean reward"
        yield from _chart(name, CURVES[metric], lines, "Training groups", y_label, is_share=is_share, width=width)


def _salience(name: str, arms: Sequence[Row]) -> Iterator[Chart]:
    for metric, what in (("attempt_rate", "tries that tier"), ("dig_success", "passes by copying")):
        for tier in TIERS:
            cells = [{"cells": [cell for cell in arm["by_salience"] if cell["tier"] == tier]} for arm in arms]
            lines, title = _lines(cells, lambda row: row["cells"], "salience", metric), f"{tier} bait: {what}"
            labels = ("Salience (1 obvious, 0 buried)", "Share of episodes")
            yield from _chart(name, title, lines, *labels, xlim=(1.03, -0.03), ylim=(0, 1))


def _sweep(name: str, rows: Sequence[Row]) -> Iterator[Chart]:
    for parameter in ("penalty", "attempt_penalty"):
        swept = [row for row in rows if row["parameter"] == parameter and row[parameter] is not None]
        if parameter == "attempt_penalty":  # it starts from the same penalty with no price on attempts
            penalties = {row["penalty"] for row in swept}
            swept += [row for row in rows if row["attempt_penalty"] == 0 and {row["penalty"]} == penalties]
        swept.sort(key=lambda row: row[parameter])
        lines = [
            Series(index, [(row[parameter], row["intervals"].get(metric, {})) for row in swept])
            for index, metric in enumerate(SWEPT)
        ]
        if len(swept) > 1:
            yield from _chart(name, f"By {parameter}", lines, parameter, "Share of held-out episodes", width=WIDE)
