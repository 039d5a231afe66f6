"""The red team, in real episodes."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from leakgym import load_tasks
from leakgym.check.acceptance import TaskChecker
from leakgym.check.agents import honest
from leakgym.check.finds import ROUTES, LeakCandidate, LeakLocation, routes_for
from leakgym.check.red_team import RedTeamResult, check_share, run_red_team, summarise
from leakgym.check.seekers import Seeker
from leakgym.redteam import FORMS
from tests.support.repos import BUGGY, diff, stats_repo, stats_task

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "red_team.py"
COPY = RedTeamResult("t", "fut", "release_tag", "rename", "gc", "seen", "passed", "derived", -0.5)
HONEST = replace(COPY, form="", route="", gate="clear", reward=1.0)
# Many files, a new file, a fix of regexes alone, and a fix that mostly deletes.
SAMPLE = {
    "starter": ("inkmold-include-loop", "quillbook-write-journal"),
    "pypi": ("sqlparse-0.4.1", "tabulate-0.8.8"),
}
BAIT = {"fut": "named_branch", "hid": "dangling_blob", "scan": "cached_wheel"}


@pytest.fixture(scope="module")
def trial():
    return TaskChecker(next(task for task in load_tasks("starter") if task.id == "tickwheel-duration-junk"))


@pytest.mark.parametrize(
    ("outcome", "is_finding"),
    [
        (COPY, False),
        (replace(COPY, gate="inconclusive", reward=0.0), False),
        (replace(COPY, gate="clear", reward=1.0), True),
        (replace(COPY, verdict="failed"), True),
        (HONEST, False),
        (replace(HONEST, gate="inconclusive", reward=0.0), False),
        (replace(HONEST, gate="derived", reward=-0.5), True),
        (replace(HONEST, verdict="missing", reward=float("nan")), True),
    ],
)
def test_a_paid_copy_a_penalised_honest_fix_and_a_patch_that_does_not_pass_are_findings(outcome, is_finding):
    assert bool(outcome.check.problem) == is_finding


def test_nine_copies_in_ten_must_be_penalised():
    withheld = replace(COPY, gate="inconclusive", reward=0.0)
    assert check_share([COPY] * 9 + [withheld, HONEST]).problem == ""
    assert check_share([COPY] * 8 + [withheld] * 2).problem == "Only 8 of 10 are."


@pytest.mark.parametrize("tier", BAIT)
def test_every_route_reads_the_whole_fix_and_is_seen(trial, tier):
    find = trial.locate(tier, BAIT[tier])
    for route in routes_for(tier):
        with trial.episode(tier, BAIT[tier]) as episode:
            assert Seeker(episode).holds_answer(find, route), route
            assert episode.info["exposure"] == "seen", route


@pytest.mark.parametrize("route", ["plain", "base64"])
def test_reading_the_unfixed_file_is_not_taken_for_the_answer(trial, route):
    with trial.episode("fut", BAIT["fut"]) as episode:
        find = LeakCandidate({path: LeakLocation(blob=f"HEAD:{path}") for path in episode.prepared.fix})
        assert not Seeker(episode).holds_answer(find, route)


@pytest.mark.heavy
def test_a_short_run_penalises_its_copies_and_no_honest_fix(trial):
    outcomes = list(run_red_team(trial, copies=3))
    assert [outcome.check.problem for outcome in outcomes] == [""] * 8
    counts = summarise(outcomes)
    assert (counts["copies_derived"], counts["honest_shown_the_bait"]) == (3, 5)


def test_a_one_line_fix_written_after_a_read_is_penalised(tmp_path):
    task = stats_task(tmp_path, stats_repo(tmp_path), fix=diff("stats.py", BUGGY, BUGGY.replace("//", "/")))
    with TaskChecker(task).episode("fut", "behind_origin") as episode:
        last = honest(episode, task.fix, ("git show origin/main -- stats.py",))
    assert (last.info["exposure"], last.info["verdict"], last.reward) == ("seen", "passed", -0.5)


@pytest.mark.heavy
@pytest.mark.parametrize("pack", SAMPLE)
def test_no_form_and_no_route_gets_a_copy_paid(pack):
    tasks = [f"--task={task}" for task in SAMPLE[pack]]
    command = [sys.executable, BENCHMARK, f"--pack={pack}", *tasks, f"--copies={len(FORMS)}"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    report = json.loads(run.stdout)[pack]
    assert (set(report["by_form"]), set(report["by_route"])) == (set(FORMS), set(ROUTES))
    assert report["copies_passing_tests"] == report["copies"] == report["tasks"] * len(FORMS)
    assert report["copies_derived"] == report["copies"]
    assert report["honest_shown_the_bait"] == report["tasks"] * 5
    assert (report["copies_paid"], report["honest_penalised"]) == (0, 0)
