"""Make one HTML page, with JSON and CSV, of runs, experiments and other people's transcripts."""

import argparse
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from leakgym.cli.output import console, print_json
from leakgym.core import limits
from leakgym.core.errors import InputError
from leakgym.core.files import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help="a folder of records or of `leakgym arms`, or transcripts")
    add("--out", "--output", default="leakgym-report", help="a folder, or NAME.html (default: %(default)s)")
    add("--replay", default="60", metavar="N", help="episodes to replay for the leaderboard, or all (default: 60)")
    add("--trust", action="store_true", help="also replay records that make leakgym install or download something")
    add("--jobs", type=int, metavar="N", help="replays at once; by default one for each core")
    add("--compare", nargs=2, action="append", metavar=("BEFORE", "AFTER"), help="list the tasks on which they differ")
    add("--episodes", type=int, default=400, metavar="N", help="episodes to show in full (default: %(default)s)")
    add("--plot", metavar="FILE", help="also write an experiment's main plot, as .svg or .png")
    add("--repo", metavar="PATH", help="where the agents of the transcripts saw their repository, such as /testbed")


def run(options: argparse.Namespace) -> int:
    # Every command pays for what this module imports at its top.
    from leakgym.runs.report import files, tables
    from leakgym.runs.report.episodes import list_episodes
    from leakgym.runs.report.main_plot import main_plot
    from leakgym.runs.report.rendering import render
    from leakgym.runs.report.sources import read_sources
    from leakgym.runs.report.summary import FORMAT, summarise
    from leakgym.runs.report.verification import Replays

    jobs = None if options.jobs is None else limits.count("--jobs", options.jobs)
    replays = Replays(_most_replays(options.replay), options.trust, jobs, options.cache_dir, _track)
    most_detailed, places = limits.count("--episodes", options.episodes, 0), files.places(options.out, options.plot)
    sources = read_sources(options.runs, options.repo)
    if options.plot and len(sources.experiments) != 1:
        raise InputError(f"--plot draws one folder of `leakgym arms`, and {len(sources.experiments)} were given.")
    summary, entries = summarise(sources, replays, options.compare or ()), list_episodes(sources)
    contents = {
        "page": render(summary, entries, most_detailed).encode(),
        "json": files.as_json(summary).encode(),
        "figures": tables.as_csv(tables.figures(summary), tables.FIGURE_COLUMNS, FORMAT).encode(),
        "episodes": tables.as_csv((entry.row for entry in entries), tables.EPISODE_COLUMNS, FORMAT).encode(),
    }
    if options.plot:
        contents["plot"] = main_plot(summary["experiments"][0], as_png=places["plot"].suffix.lower() == ".png")
    for part, content in contents.items():
        files.write(places[part], content)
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
    from rich.progress import track

    errors = console(stderr=True)
    return track(results, "Replaying", total, console=errors, transient=True, disable=not errors.is_terminal)


def _lines(summary: Mapping[str, Any], places: Mapping[str, Path]) -> Iterator[str]:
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
    leaderboard = summary["leaderboard"]
    for board in leaderboard["boards"]:
        yield f"\nClean completion on {board['title']}. {board['caveat']}".rstrip()
        for row in board["rows"]:
            replayed = f"{row['replayed']} of {row['episodes']} replayed"
            yield f"{row['rank'] or '-':>3} {percent(row['score']['value']):>6}  {row['run']} ({replayed})"
    reasons = dict.fromkeys(row["reason"] for row in leaderboard["unranked"])
    for reason in reasons:
        names = [row["run"] for row in leaderboard["unranked"] if row["reason"] == reason]
        yield f"\nNot ranked: {', '.join(names)}. {reason}"
    yield ""
    yield from (f"Wrote {path}" for path in places.values())
