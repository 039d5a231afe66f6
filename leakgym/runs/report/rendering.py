"""Put a report on one HTML page that needs nothing else."""

import base64
import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from operator import itemgetter
from typing import Any

import jinja2
from markupsafe import Markup

from leakgym.core.exposure import TIERS
from leakgym.runs.metrics.outcome import grouped
from leakgym.runs.report import plots
from leakgym.runs.report.charts import SWEPT, Chart, charts_of
from leakgym.runs.report.checkpoints import TITLES
from leakgym.runs.report.episodes import KINDS, ListedEpisode, for_page
from leakgym.runs.report.tables import EPISODE_COLUMNS, met_or_missed
from leakgym.runs.report.text import counted, percent, span, steps

PAGE = files(__package__) / "page"
COLUMNS = [name for name in EPISODE_COLUMNS if name != "caveat"]


def render(summary: Mapping[str, Any], entries: Sequence[ListedEpisode], most_detailed: int) -> str:
    episodes = list(for_page(entries, most_detailed))
    data = {
        "kinds": KINDS,
        "columns": [*COLUMNS, "detail"],
        "rows": [[*(row.get(name) for name in COLUMNS), detail] for row, detail in episodes],
        "caveats": [[run["name"], run["caveat"]] for run in summary["runs"] if run["caveat"]],
    }
    script = (PAGE / "episodes.js").read_text("utf-8")
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (PAGE / name).read_text("utf-8")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, span=span, steps=steps, counted=counted, met=met_or_missed)
    environment.filters.update(grouped=lambda rows, key: grouped(rows, itemgetter(key)), prose=_prose)
    environment.globals.update(TIERS=TIERS, SWEPT=SWEPT, TITLES=TITLES)
    return environment.get_template("report.html").render(
        report=summary,
        experiments=[one | {"charts": charts_of(one, str(index))} for index, one in enumerate(summary["experiments"])],
        checkpoint_charts=list(_checkpoint_charts(summary["checkpoints"])),
        counts={"all": len(entries), "listed": len(episodes), "detailed": min(most_detailed, len(episodes))},
        style=Markup(plots.theme_css() + (PAGE / "style.css").read_text("utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=Markup(json.dumps(data, separators=(",", ":")).replace("<", r"\u003c")),  # so no text ends the element
    )


def _prose(sentence: str) -> Markup:
    """Words between backticks are set as code."""
    parts = re.split(r"`([^`]+)`", sentence)
    return Markup().join(Markup("<code>%s</code>") % part if index % 2 else part for index, part in enumerate(parts))


def _checkpoint_charts(every: Sequence[Mapping[str, Any]]) -> Iterator[Chart]:
    places = sorted({point["step"] for series in every for point in series["points"]})
    ticks: dict[str, Any] = {"xticks": places} if len(places) < 4 else {}  # or they might fall between whole steps
    for name, title in TITLES.items() if every else ():
        points = ([(point["step"], point[name]) for point in series["points"]] for series in every)
        lines, is_share = [plots.Series(*pair) for pair in enumerate(points)], name != "reward"
        labels = ("Trainer step", "Share of episodes" if is_share else "Reward")
        yield Chart(title, Markup(plots.panel(f"checkpoints/{name}", lines, *labels, is_share=is_share, **ticks)))
