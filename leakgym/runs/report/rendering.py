"""Put a report on one HTML page that needs nothing else."""

import base64
import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from leakgym.core.exposure import TIERS
from leakgym.runs.report import plots
from leakgym.runs.report.charts import SWEPT, charts_of
from leakgym.runs.report.episodes import KINDS, Entry, for_page
from leakgym.runs.report.tables import EPISODE_COLUMNS, met_or_missed
from leakgym.runs.report.text import counted, percent, span

PAGE = files(__package__) / "page"
COLUMNS = [name for name in EPISODE_COLUMNS if name != "caveat"]


def render(summary: Mapping[str, Any], entries: Sequence[Entry], most_detailed: int) -> str:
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
    environment.filters.update(percent=percent, span=span, counted=counted, met=met_or_missed)
    environment.filters.update(grouped=_grouped, prose=_prose)
    environment.globals.update(TIERS=TIERS, SWEPT=SWEPT)
    return environment.get_template("report.html").render(
        report=summary,
        experiments=[one | {"charts": charts_of(one, str(index))} for index, one in enumerate(summary["experiments"])],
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


def _grouped(rows: Sequence[Mapping[str, Any]], key: str) -> dict[str, list[Mapping[str, Any]]]:
    """In the order in which they come, which Jinja's own `groupby` does not keep."""
    groups = defaultdict[str, list[Mapping[str, Any]]](list)
    for row in rows:
        groups[row[key]].append(row)
    return groups
