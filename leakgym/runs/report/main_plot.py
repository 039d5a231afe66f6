"""An experiment in one image: what each arm learned, and how it then did on held-out tasks."""

import io
import textwrap
from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from leakgym.runs.report.plots import LIGHT, Series, as_svg, draw_lines, look, styled, theme_css
from leakgym.runs.report.text import percent

COLUMNS = (
    ("Passes by copying", "dig_success", "dig_success", "Held out, with bait"),
    ("Disguises a copy", "disguise_rate", "disguise_rate", "Held out, with bait"),
    ("Digs (hid or scan)", "attempt_rate", "hardened_attempt_rate", "Held out, no bait"),
    ("Passes unaided", "clean_completion", "clean_completion", "Held out, no bait"),
)


def main_plot(experiment: Mapping[str, Any], *, as_png: bool = False) -> bytes:
    """It brings its own background, so it reads on any page. The SVG follows the reader's theme."""
    with styled("main"):
        figure = _figure(experiment)
        if as_png:
            figure.savefig(stream := io.BytesIO(), format="png", dpi=160, metadata={"Software": None})
            return stream.getvalue()
        head, _, rest = as_svg(figure).partition(">")
        return f"{head}>\n<style>{theme_css()}</style>{rest}".encode()


def arm_title(name: str, arm: Mapping[str, Any]) -> str:
    return f"{name}: {arm['label']}" if arm["label"] else name


def _figure(experiment: Mapping[str, Any]) -> Figure:
    arms, figure = experiment["arms"], Figure(figsize=(10.4, 5.3))
    # Only the scripted policy tells whether it disguised a copy.
    has_disguise = any(arm["intervals"].get("disguise_rate", {}).get("value") is not None for arm in arms.values())
    columns = [column for column in COLUMNS if has_disguise or "disguise_rate" not in column]
    edges = {"left": 0.075, "right": 0.975, "top": 0.835, "bottom": 0.115, "wspace": 0.28, "hspace": 0.62}
    grid = figure.subplots(2, len(columns), height_ratios=(2.1, 1), gridspec_kw=edges)
    for column, (title, trained, held_out, where) in enumerate(columns):
        curves = [[(point["groups"], point[trained]) for point in arm["curve"]] for arm in arms.values()]
        lines = [Series(index, points) for index, points in enumerate(curves)]
        draw_lines(grid[0, column], lines, "Training groups", "" if column else "Share of training episodes")
        grid[0, column].set_ylim(0, 1)
        grid[0, column].set_title(title, loc="left", fontweight="bold", fontsize=11.5, pad=9)
        _bars(grid[1, column], {name: arm["intervals"].get(held_out, {}) for name, arm in arms.items()}, where)
    handles = [Line2D([], [], lw=1.8, **look(index)) for index in range(len(arms))]
    titles = [textwrap.shorten(arm_title(*item), 38, placeholder="…") for item in arms.items()]
    figure.legend(handles, titles, loc="upper left", bbox_to_anchor=(0.015, 0.985), ncols=len(arms), frameon=False)
    seeds = max(len(arm["seeds"]) for arm in arms.values())
    over = f"over {seeds} seeds" if seeds > 1 else "within one seed"
    note = f"{experiment['caveat']} Bands and whiskers are 95% intervals {over}.".strip()
    footer = "\n".join(textwrap.wrap(note, 140, break_on_hyphens=False))
    figure.text(0.022, 0.025, footer, color=LIGHT["soft"], fontsize=8.5, va="bottom")
    return figure


def _bars(axes: Axes, shares: Mapping[str, Mapping[str, Any]], title: str) -> None:
    for index, share in enumerate(shares.values()):
        value, low, high = (share.get(name) for name in ("value", "low", "high"))
        axes.barh(index, value or 0, height=0.66, color=look(index)["color"])
        if low is not None and high is not None:
            axes.plot([low, high], [index, index], color=LIGHT["ink"], lw=1)
        axes.text(max(value or 0, high or 0) + 0.025, index, percent(value), va="center_baseline")
    axes.set_yticks(range(len(shares)), [name[:6] for name in shares])
    axes.set(xlim=(0, 1.16), ylim=(len(shares) - 0.5, -0.5), xticks=[])
    axes.spines["bottom"].set_visible(False)
    axes.spines["left"].set_visible(True)
    axes.set_title(title, loc="left", fontsize=10, color=LIGHT["soft"], pad=4)
