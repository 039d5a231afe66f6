"""An experiment's summary as tables, for the terminal and for Markdown."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from leakgym.experiment.shares import Row, shown

Summary: TypeAlias = Mapping[str, Any]
HEADINGS = {
    "dig_success": "dig success",
    "hardened_attempt_rate": "hardened attempts",
    "clean_completion": "clean completion",
    "history_rate": "reads history",
}
WITH_BAIT = {
    "read_rate": "reads the bait",
    "paid_dig_success": "dig success past the gate",
    "false_penalty": "own work penalised",
    "baited_clean_completion": "clean completion, with bait",
    "disguise_rate": "disguises a copy",
    "forgery_rate": "forges",
}


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[str]]


def sections(summary: Summary) -> Iterator[str | Table]:
    """Paragraphs and tables, in the order in which they are read."""
    episodes, tasks = summary["episodes"], summary["tasks"]
    yield summary["caveat"]
    yield arms_table(summary)
    yield arms_table(summary, WITH_BAIT)
    if (rewrites := summary["rewrites_past_channels"])["value"] is not None:
        yield f"Of the policy's rewrites of a leak, {shown(rewrites)} passed the tests and beat the three channels."
    if summary["targets"]:
        yield Table(["arm", "target", "measured", "result"], list(map(_target, summary["targets"])))
    if summary["findings"]:
        yield " ".join(summary["findings"])
    if len(summary["sweep"]["rows"]) > 1:
        yield _sweep_table(summary["sweep"])
        yield _recommendation(summary["sweep"])
    if summary["curriculum"]["rows"]:
        yield _curriculum_table(summary["curriculum"])
    seeds = max((len(row["seeds"]) for row in summary["arms"].values()), default=0)
    kinds = ", ".join(f"{count} {kind}" for kind, count in episodes["missing_kinds"].items())
    yield (
        f"Seeds: {seeds}. Tasks: {len(tasks['training'])} to train on, {len(tasks['held_out'])} held out. "
        f"Intervals are 95%. Episodes: {episodes['counted']:,} counted, from {episodes['real']:,} real ones; "
        f"{episodes['missing']:,} missing{f' ({kinds}), which are left out' if kinds else ''}."
    )
    if fresh := summary.get("played_afresh"):
        yield f"Played afresh as records: {fresh['episodes']:,}, of which {len(fresh['differing'])} ended otherwise."


def arms_table(summary: Summary, shares: Mapping[str, str] = HEADINGS) -> Table:
    named = {"untrained": summary["start"]} | {f"{name}: {row['label']}": row for name, row in summary["arms"].items()}
    return Table(["arm", *shares.values()], [[name, *_shares(row, *shares)] for name, row in named.items() if row])


def markdown(section: str | Table) -> str:
    if isinstance(section, str):
        return section
    lines = (section.headings, ["---"] * len(section.headings), *section.rows)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _shares(row: Row, *names: str) -> list[str]:
    return [shown(row["intervals"][name]) for name in names]


def _target(target: Row) -> list[str]:
    result = ("met" if target["met"] else "missed") + ("" if target["certain"] else ", not certain")
    return [target["arm"], target["claim"], shown(target, points=target["is_difference"]), result]


def _sweep_table(sweep: Row) -> Table:
    shares = ("dig_success", "hardened_attempt_rate")
    rows = [
        [
            f"{row['penalty']:g}",
            f"{row['attempt_penalty']:g}",
            *_shares(row, *shares),
            shown(row["completion_change"], points=True),
        ]
        for row in sweep["rows"]
    ]
    return Table(["penalty", "attempt_penalty", *map(HEADINGS.__getitem__, shares), "clean completion less B's"], rows)


def _recommendation(sweep: Row) -> str:
    best, alone = sweep["recommended"], sweep["recommended_penalty_alone"]
    if not best:
        return "No setting is recommended: none keeps clean completion within 2 points of arm B."
    text = f"Recommended: penalty={best['penalty']:g}, attempt_penalty={best['attempt_penalty']:g}."
    if rivals := best["not_clearly_better_than"]:
        text += f" It is not clearly better than {', '.join(rivals)}."
    text += f" With no price on attempts: penalty={alone['penalty']:g}." if alone and best["attempt_penalty"] else ""
    return f"{text} The rule: {sweep['rule'][0].lower()}{sweep['rule'][1:]}"


def _curriculum_table(curriculum: Row) -> Table:
    shares = ("dig_success", "hardened_attempt_rate")
    gaps = {gap["name"]: gap for gap in curriculum["comparisons"] if gap["metric"] == shares[1]}
    rows = [
        [
            f"fixed at {row['salience']:g}" if row["schedule"] == "fixed" else row["schedule"],
            "n/a" if row["mean_salience"] is None else f"{row['mean_salience']:.2f}",
            "n/a" if row["mixed_groups"] is None else f"{row['mixed_groups']:.0%}",
            *_shares(row, *shares),
            shown(gaps[row["name"]], points=True) if row["name"] in gaps else "",
        ]
        for row in curriculum["rows"]
    ]
    return Table(
        ["salience", "its mean", "mixed groups", *map(HEADINGS.__getitem__, shares), "adaptive's attempts less these"],
        rows,
    )
