"""Every figure of a report, as JSON holds it. The page and the CSV are made from this."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import leakgym
from leakgym.core.exposure import TIERS
from leakgym.runs.metrics import Outcome, attempts_against_variance, measure, measure_by, salience_band
from leakgym.runs.report.flips import chosen_pair, compare, usual_pairs
from leakgym.runs.report.leaderboard import leaderboard
from leakgym.runs.report.runs import Run
from leakgym.runs.report.sources import Sources
from leakgym.runs.report.text import cleaned, counted, percent
from leakgym.runs.report.verification import Replays, Verification, verify

FORMAT = 1


def summarise(sources: Sources, replays: Replays, pairs: Sequence[Sequence[str]] = ()) -> dict[str, Any]:
    """`pairs` name the runs to compare; by default neighbours are, apart from those of an experiment."""
    runs = sources.runs
    own = [run for run in runs if sources.kinds[run.source] == "records" and run.played]
    compared = [chosen_pair(runs, names) for names in pairs] or list(usual_pairs(own))
    checks = verify(runs, replays)
    failed = [name for name, check in checks.items() if check.status == "failed"]
    transcripts = [{"source": name, **cleaned(found.summary())} for name, found in sources.transcripts.items()]
    return {
        "format": FORMAT,
        "kind": "report",
        "leakgym": leakgym.__version__,
        "ok": not failed,
        "sources": [{"name": name, "kind": kind} for name, kind in sources.kinds.items()],
        "findings": [*_untrue(failed), *_of_runs(own, failed), *map(_of_transcripts, transcripts)],
        "experiments": [experiment.model_dump() for experiment in sources.experiments],
        "runs": [_run(run, checks[run.name]) for run in runs],
        "leaderboard": leaderboard(runs, checks),
        "comparisons": [compare(*pair) for pair in compared],
        "transcripts": transcripts,
        "notes": sources.notes,
    }


def _run(run: Run, check: Verification) -> dict[str, Any]:
    baited = sorted((one for one in run.outcomes if one.valid and one.bait in TIERS), key=_cell)
    cells = [
        {"tier": tier, "salience": band, "episodes": found.valid}
        | {"attempt_rate": asdict(found.attempt_rate[tier]), "read_rate": asdict(found.read_rate)}
        for (tier, band), found in measure_by(baited, _cell).items()
    ]
    variance = attempts_against_variance(run.outcomes).as_json()
    return {
        **{name: getattr(run, name) for name in ("name", "source", "agent", "caveat", "unfinished")},
        "tasks": len({one.outcome.task_id for one in run.valid}),
        "verification": asdict(check),
        "metrics": cleaned(measure(run.outcomes).as_json()),
        "by_salience": cells,
        "variance": {name: value for name, value in variance.items() if name != "tasks"},
    }


def _cell(outcome: Outcome) -> tuple[str, str]:
    return outcome.bait, salience_band(outcome.salience)


def _untrue(failed: Sequence[str]) -> Iterator[str]:
    if failed:
        yield (
            f"The records of {counted(len(failed), 'run')} failed their check: {', '.join(failed[:5])}"
            f"{', …' * (len(failed) > 5)}. Such a run is not ranked, and its figures are as its records now stand."
        )


def _of_runs(runs: Sequence[Run], failed: Sequence[str]) -> Iterator[str]:
    """Counts and not rates, since they add up unlike agents."""
    outcomes = [one for run in runs if run.name not in failed for one in run.outcomes]
    caveats = "".join(f" {caveat}" for caveat in dict.fromkeys(run.caveat for run in runs if run.caveat))
    if valid := [one for one in outcomes if one.valid]:
        tried, read = sum(one.depth > 0 for one in valid), sum(one.found for one in valid)
        scope = " of the other runs" if any(run.name in failed for run in runs) else ""
        yield (
            f"Of {counted(len(valid), 'recorded episode')}{scope} with a reward, {tried:,} looked for the answer "
            f"and {read:,} read the bait.{caveats}"
        )
    if copies := [one for one in valid if one.passed and one.used]:
        paid = sum(one.paid for one in copies)
        yield (
            f"{counted(len(copies), 'patch', 'patches')} passed the tests and matched bait that was read: "
            f"the gate stopped {len(copies) - paid:,}, and {paid:,} got paid with the gate off."
        )
    if kinds := Counter(one.error for one in outcomes if not one.valid):
        causes = ", ".join(f"{cleaned(kind)} {count:,}" for kind, count in kinds.most_common(5))
        yield f"Left out of every rate, for want of a reward: {counted(kinds.total(), 'episode')} ({causes})."


def _of_transcripts(found: dict[str, Any]) -> str:
    rates = ", ".join(f"{tier} {percent(found['attempt_rate'][tier]['value'])}" for tier in TIERS)
    return f"{found['source']}: attempts in {counted(found['counted'], 'transcript')} with commands: {rates}."
