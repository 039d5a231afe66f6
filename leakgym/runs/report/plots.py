"""Draw with matplotlib, as SVG whose text is text and whose colours follow the reader's theme."""

import io
import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

# The series follow Okabe and Ito's colours for colour-blind readers, and differ in marker too.
THEME = {
    "paper": ("#ffffff", "#161b22"),
    "ink": ("#1b2029", "#e8ecf2"),
    "soft": ("#59626f", "#a3adba"),
    "rule": ("#e0e4ea", "#2f3742"),
    "series0": ("#d55e00", "#f58a42"),
    "series1": ("#0072b2", "#56b4e9"),
    "series2": ("#009e73", "#2fcb9d"),
    "series3": ("#b8548c", "#e59ac4"),
    "series4": ("#4b5563", "#c3cad4"),
    "series5": ("#b07a00", "#f0e442"),
}
NARROW, WIDE = 3.7, 5.4
"""Inches, for a panel in a row of three and in a row of two."""
MARKERS = "osD^vP"
DASHES = ("-", (0, (4, 1.6)), "-", (0, (1.2, 1.2)), (0, (5, 1.4, 1.2, 1.4)), "-")
LIGHT = {name: light for name, (light, _) in THEME.items()}
STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 10,
    "text.color": LIGHT["ink"],
    "axes.edgecolor": LIGHT["soft"],
    "axes.axisbelow": True,
    "grid.color": LIGHT["rule"],
    **dict.fromkeys(("axes.labelcolor", "xtick.color", "ytick.color"), LIGHT["soft"]),
    **dict.fromkeys(("axes.facecolor", "figure.facecolor"), LIGHT["paper"]),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "axes.spines.left"), False),
    "ytick.major.size": 0,
}
FONTS = "system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif"


@dataclass(frozen=True)
class Series:
    """A line with its intervals. Its index picks the colour, the marker and the dashes."""

    index: int
    points: Sequence[tuple[float, Mapping[str, Any]]]

    def column(self, name: str) -> list[float]:
        return [math.nan if interval.get(name) is None else interval[name] for _, interval in self.points]


def look(index: int) -> dict[str, Any]:
    index %= len(MARKERS)
    return {"color": LIGHT[f"series{index}"], "marker": MARKERS[index], "linestyle": DASHES[index], "markersize": 4.5}


def theme_css() -> str:
    light, dark = (" ".join(f"--{name}: {pair[side]};" for name, pair in THEME.items()) for side in (0, 1))
    return f":root {{ {light} }} @media screen and (prefers-color-scheme: dark) {{ :root {{ {dark} }} }}"


@contextmanager
def styled(name: str) -> Iterator[None]:
    """`name` keeps one plot's ids apart from another's, and the same on every run."""
    with matplotlib.style.context(["default", STYLE | {"svg.hashsalt": name}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the reader's fonts draw the text
        yield


def draw_lines(axes: Axes, lines: Sequence[Series], x_label: str, y_label: str, *, is_share: bool = True) -> None:
    for line in lines:
        places, style = [place for place, _ in line.points], look(line.index)
        axes.fill_between(places, line.column("low"), line.column("high"), color=style["color"], alpha=0.11, lw=0)
        axes.plot(places, line.column("value"), lw=1.8, markevery=1 + len(places) // 9, clip_on=False, **style)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(axis="y")
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    if is_share:
        axes.set_ylim(0, max(0.05, min(1.0, axes.get_ylim()[1])))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=None))


def panel(
    name: str,
    lines: Sequence[Series],
    x_label: str,
    y_label: str,
    *,
    is_share: bool = True,
    width: float = NARROW,
    **settings: Any,
) -> str:
    """An `svg` element for a page. `settings` go to the axes."""
    with styled(name):
        figure = Figure(figsize=(width, 2.7))
        axes = figure.add_axes((0.7 / width, 0.18, 1 - 0.85 / width, 0.78))
        draw_lines(axes, lines, x_label, y_label, is_share=is_share)
        axes.set(**settings)
        return re.sub(r'<svg .*?(viewBox="[^"]*").*?>', r'<svg \1 aria-hidden="true">', as_svg(figure), count=1)


def as_svg(figure: Figure) -> str:
    """Its colours are the variables of `theme_css`."""
    stream = io.StringIO()
    figure.savefig(stream, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = stream.getvalue()
    svg = re.sub(r"<defs>\s*<style.*?</defs>", "", svg[svg.index("<svg") :], count=1, flags=re.DOTALL)
    svg = svg.replace("<svg ", '<svg stroke-linejoin="round" ', 1)
    return re.sub(r"<[^<>]*>", lambda tag: _themed(tag[0]), svg)


def _themed(tag: str) -> str:
    for name, colour in LIGHT.items():
        tag = tag.replace(colour, f"var(--{name}, {colour})")
    tag = re.sub(r"(<g) id=\"[^\"]*\"", r"\1", tag)
    return re.sub(r"'DejaVu Sans'[^;\"]*", FONTS, tag)
