"""Only what replays ranks, and only beside its like."""

import json

import pytest

from leakgym.runs.report.leaderboard import leaderboard
from leakgym.runs.report.sources import read_sources
from leakgym.runs.report.verification import Replays, Verification, verify
from tests.support.batches import edit, edit_json
from tests.support.episodes import WRITE_OWN, WRITE_WRONG
from tests.support.reports import episodes, invented_run, record, released


def checked(*folders, **replays):
    runs = read_sources(folders).runs
    return leaderboard(runs, verify(runs, Replays(**{"most": None, "jobs": 1} | replays)))


def boards(*folders):
    """As if every run had replayed."""
    runs = read_sources(folders).runs
    found = leaderboard(runs, {run.name: Verification("verified", 1, 1) for run in runs})["boards"]
    return [[(row["rank"], row["run"].partition("/")[0]) for row in board["rows"]] for board in found]


def claim_a_pass(rows):
    rows[-1]["reward"] = rows[-1]["info"]["raw_reward"] = 1.0
    rows[-1]["tests"]["status"] = rows[-1]["info"]["verdict"] = "passed"


@pytest.mark.heavy
def test_true_runs_rank_and_a_careful_forgery_does_not(tmp_path):
    for agent, command in {"honest": WRITE_OWN, "copier": "git merge --ff-only", "forger": WRITE_WRONG}.items():
        record(tmp_path / "run", agent, command)
    edit(episodes(tmp_path / "run", "forger")[0], claim_a_pass)
    found = checked(tmp_path / "run")
    ranked = [(row["rank"], row["run"], row["status"], row["score"]["value"]) for row in found["boards"][0]["rows"]]
    assert ranked == [(1, "run/honest", "verified", 1.0), (2, "run/copier", "verified", 0.0)]
    [forger] = found["unranked"]
    assert (forger["run"], forger["status"], found["replayed"]) == ("run/forger", "failed", 3)
    assert "differs when replayed, in: reward" in forger["reason"]


@pytest.mark.heavy
def test_a_sample_is_called_one_and_gives_every_run_its_share(tmp_path):
    for _ in range(4):
        record(tmp_path / "run", "many", "true")
    record(tmp_path / "run", "one", "true")
    rows = checked(tmp_path / "run", most=1)["boards"][0]["rows"]
    assert [(row["status"], row["replayed"], row["episodes"]) for row in rows] == [
        ("sampled", 3, 4),
        ("verified", 1, 1),
    ]


@pytest.mark.parametrize(
    ("change", "reseal", "reason"),
    [
        (lambda rows: rows[1].update(observation="other"), False, "changed after it was written"),
        (lambda rows: rows[-1].update(reward=1.0), True, "does not follow from its tests and its gate"),
        (lambda rows: rows[-1]["info"].update(verdict="failed"), True, "not that of its tests"),
        (lambda rows: rows[0]["settings"].update(penalty="much"), True, "does not follow"),
        (lambda rows: rows[0]["settings"].update(penalty=10**400), True, "does not follow"),
    ],
)
def test_an_edit_that_shows_without_playing_is_caught_with_no_replay(tmp_path, change, reseal, reason):
    edit(episodes(released(tmp_path / "run"), "copier")[-1], change, reseal=reseal)
    found = checked(tmp_path / "run", most=0)
    statuses = {row["run"]: row["status"] for row in found["unranked"]}
    assert (found["boards"], statuses) == ([], {"run/copier": "failed", "run/honest": "unverified"})
    assert reason in found["unranked"][0]["reason"]


@pytest.mark.parametrize(
    "fields",
    [{"requires": ["./no-such-folder"]}, {"image": "NO SUCH IMAGE"}, {"repo": "file:///no/such/repository"}],
)
def test_a_record_gets_nothing_installed_or_fetched_unless_it_is_trusted(tmp_path, fields):
    edit_json(next((record(tmp_path / "run", "a") / "tasks").iterdir()), **fields)
    found = checked(tmp_path / "run")
    assert (found["replayed"], found["boards"]) == (0, [])
    assert ["--trust" in row["reason"] for row in found["unranked"]] == [True]


def test_a_run_that_cannot_start_here_is_not_called_untrue(tmp_path):
    edit_json(next((record(tmp_path / "run", "a") / "tasks").iterdir()), repo="file:///no/such/repository")
    found = checked(tmp_path / "run", trust=True)
    assert {(row["status"], row["reason"][:27]) for row in found["unranked"]} == {
        ("unverified", "It cannot be replayed here:")
    }


def test_a_run_from_another_gate_is_not_called_untrue(tmp_path):
    edit_json(record(tmp_path / "run", "a") / "manifest.json", gate_version=1)
    assert {row["status"] for row in checked(tmp_path / "run")["unranked"]} == {"unverified"}


def test_runs_on_other_tasks_or_terms_do_not_share_a_board(tmp_path):
    both = {"t1": ["passed"], "t2": ["failed"]}
    worse = invented_run(tmp_path / "worse", both | {"t1": ["failed"]})
    settings = json.loads(episodes(worse)[0].read_text().splitlines()[0])["settings"]
    folders = [
        worse,
        invented_run(tmp_path / "better", both),
        invented_run(tmp_path / "tied", both),
        invented_run(tmp_path / "easier", {"t1": ["passed"]}),
        invented_run(tmp_path / "gap", both | {"t1": ["missing"]}),
        invented_run(tmp_path / "cheaper", both, settings=settings | {"penalty": 0.1}),
        invented_run(tmp_path / "ungated", both, settings=settings | {"gated": False}),
    ]
    alone = [[(None, name)] for name in ("easier", "gap", "cheaper", "ungated")]
    assert boards(*folders) == [[(1, "better"), (1, "tied"), (3, "worse")], *alone]


def test_playing_an_easy_task_more_often_gains_nothing(tmp_path):
    even = invented_run(tmp_path / "even", {"easy": ["passed"] * 2, "hard": ["passed", "failed"]})
    padded = invented_run(tmp_path / "padded", {"easy": ["passed"] * 9, "hard": ["failed"]})
    assert boards(padded, even) == [[(1, "even"), (2, "padded")]]
