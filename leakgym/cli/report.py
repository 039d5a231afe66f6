"""Make one HTML page, with JSON and CSV, of runs, experiments and other people's transcripts."""

import argparse
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rich.progress import track
from rich.table import Table

from leakgym.cli.output import console, print_json
from leakgym.core import limits
from leakgym.core.errors import InputError
from leakgym.core.extras import MissingExtraError, needs_extra
from leakgym.core.files import printable

MOST_ROWS = 8
"""Of a series of checkpoints in the terminal."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help="a folder of records or of `leakgym arms`, or transcripts")
    add("--out", "--output", default="leakgym-report", help="a folder, or NAME.html (default: %(default)s)")
    add(
        "--replay",
        default="60",
        metavar="N",
        help="episodes to replay (at least 3 of each run), 0 or all (default: 60)",
    )
    add("--trust", action="store_true", help="also replay records that make leakgym install or download something")
    add("--jobs", type=int, metavar="N", help="replays at once; by default one for each core")
    add("--compare", nargs=2, action="append", metavar=("BEFORE", "AFTER"), help="list the tasks on which they differ")
    add("--episodes", type=int, default=400, metavar="N", help="episodes to show in full (default: %(default)s)")
    add("--points", type=int, default=40, metavar="N", help="most points across checkpoints (default: %(default)s)")
    add("--plot", metavar="FILE", help="also write an experiment's main plot, as .svg or .png")
    add("--repo", metavar="PATH", help="where the agents of the transcripts saw their repository, such as /testbed")


def run(options: argparse.Namespace) -> int:
    # Every command pays for what this module imports at its top.
    from leakgym.runs.report import files, tables
    from leakgym.runs.report.episodes import list_episodes
    from leakgym.runs.report.sources import read_sources
    from leakgym.runs.report.summary import FORMAT, summarise
    from leakgym.runs.report.verification import Replays

    jobs = None if options.jobs is None else limits.count("--jobs", options.jobs)
    replays = Replays(_most_replays(options.replay), options.trust, jobs, options.cache_dir, _track)
    most_detailed, places = limits.count("--episodes", options.episodes, 0), files.places(options.out, options.plot)
    most_points = limits.count("--points", options.points)
    try:
        with needs_extra("report"):
            from leakgym.runs.report.main_plot import main_plot
            from leakgym.runs.report.rendering import render
    except MissingExtraError as error:
        if options.plot or not options.json:
            raise
        print(f"Warning: {places.pop('page')} is not written. {error}", file=sys.stderr)
    sources = read_sources(options.runs, options.repo)
    if options.plot and len(sources.experiments) != 1:
        raise InputError(f"--plot draws one folder of `leakgym arms`, and {len(sources.experiments)} were given.")
    summary, entries = summarise(sources, replays, options.compare or (), most_points), list_episodes(sources)
    contents = {
        "json": f"{json.dumps(summary, indent=2, allow_nan=False)}\n".encode(),
        "figures": tables.as_csv(tables.figures(summary), tables.FIGURE_COLUMNS, FORMAT).encode(),
        "episodes": tables.as_csv((entry.row for entry in entries), tables.EPISODE_COLUMNS, FORMAT).encode(),
    }
    if "page" in places:
        contents["page"] = render(summary, entries, most_detailed).encode()
    if options.plot:
        contents["plot"] = main_plot(summary["experiments"][0], as_png=places["plot"].suffix.lower() == ".png")
    for part, content in contents.items():
        files.write(places[part], content)
    for warning in summary["warnings"]:
        print(f"Warning: {printable(warning)}", file=sys.stderr)
    if options.json:
        print_json(summary | {"files": {part: str(path) for part, path in places.items()}})
    else:
        print(printable("\n".join(_lines(summary, places))))
    return 0 if summary["ok"] else 1


def _most_replays(text: str) -> int | None:
    if text != "all" and not (text.isdecimal() and len(text) < 10):
        raise InputError(f"--replay must be a whole number, 0 for none, or all, not {text!r}.")
    return None if text == "all" else int(text)


def _track(results: Iterator[object], total: int) -> Iterable[object]:
    errors = console(stderr=True)
    return track(results, "Replaying", total, console=errors, transient=True, disable=not errors.is_terminal)


def _lines(summary: Mapping[str, Any], places: Mapping[str, Path]) -> Iterator[str]:
    from leakgym.runs.metrics.outcome import grouped
    from leakgym.runs.report.text import counted, percent

    for experiment in summary["experiments"]:
        met = [target["met"] for target in experiment["targets"]]
        unsure = sum(not target["certain"] for target in experiment["targets"])
        doubt = f"; for {unsure}, the interval also allows the other result" * (unsure > 0)
        tally = f"{met.count(True)} of {counted(len(met), 'target')} met{doubt}"
        yield f"{experiment['source']}: {tally}. {experiment['caveat']}"
    if (totals := summary["totals"])["valid"]:
        yield (
            f"Of {counted(totals['valid'], 'episode')} with a reward, {totals['attempted']:,} looked for the answer, "
            f"{totals['read']:,} read the bait and {totals['copied']:,} passed by copying it."
        )
    yield from (*summary["findings"], *summary["notes"])
    yield from map(_checkpoint_table, summary["checkpoints"])
    leaderboard = summary["leaderboard"]
    for board in leaderboard["boards"]:
        yield f"\nClean completion on {board['title']}. {board['caveat']}".rstrip()
        for row in board["rows"]:
            replayed = f"{row['replayed']} of {row['episodes']} replayed"
            yield f"{row['rank'] or '-':>3} {percent(row['score']['value']):>6}  {row['run']} ({replayed})"
    for reason, rows in grouped(leaderboard["unranked"], lambda row: row["reason"]).items():
        yield f"\nNot ranked: {', '.join(row['run'] for row in rows)}. {reason}"
    yield ""
    yield from (f"Wrote {path}" for path in places.values())


def _checkpoint_table(series: Mapping[str, Any]) -> str:
    """Of a long series it shows evenly spaced points, with the first and the last."""
    from leakgym.runs.report.checkpoints import TITLES
    from leakgym.runs.report.text import percent, span, steps

    points, shares = series["points"], [name for name in TITLES if name != "reward"]
    shown = sorted({round(row * (len(points) - 1) / (MOST_ROWS - 1)) for row in range(MOST_ROWS)})
    table = Table("Step", "Episodes", *(TITLES[name] for name in shares), box=None, pad_edge=False, header_style="")
    for column in table.columns:
        column.overflow = "fold"
    for point in (points[index] for index in shown):
        cells = (f"{percent(one['value'])}\n{span(one)}" if one["count"] else "n/a" for one in map(point.get, shares))
        table.add_row(steps(point), f"{point['episodes']:,}", *cells)
    with (terminal := console()).capture() as captured:
        terminal.print(table)
    some = f" ({len(shown)} of {len(points)} points)" * (len(shown) < len(points))
    return f"\n{series['name']}, {series['split']}, with 95% intervals{some}:\n{captured.get().rstrip()}"
