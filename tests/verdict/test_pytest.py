"""What the verifier requires of a pytest run."""

import pytest

from tests.support.repos import BUGGY, FIXED, HIDDEN_TEST, commit, diff, stats_task
from tests.support.verdicts import verdict

CASES = """\
import os
import pytest
from stats import mean

@pytest.mark.parametrize("values", [[1, 2], [2, 3], [1, 1]], ids=["odd sum a", "odd sum b", "odd one out"])
def test_mean(values):
    assert mean(values) % 1 == 0.5

@pytest.mark.parametrize("name", ["x steady", f"x {os.urandom(8).hex()}"])
def test_name(name):
    pass

@pytest.mark.xfail
def test_known():
    assert mean([]) == 0
"""
FILE = "tests/test_stats.py"


@pytest.mark.heavy
def test_a_name_that_was_cut_short_requires_each_of_its_tests_that_the_fix_always_passes(make_task):
    passing = [f"{FILE}::test_name[x", f"{FILE}::test_known"]
    task = make_task({FILE: CASES}, fail_to_pass=[f"{FILE}::test_mean[odd"], pass_to_pass=passing)
    assert verdict(task, stats=FIXED).evidence == "All 4 required tests passed."
    half = verdict(task, stats="def mean(values):\n    return 1.5 if values == [1, 2] else 0\n")
    assert half.evidence == f"1 of 4 required tests did not pass: {FILE}::test_mean[odd sum b] (failed)."


@pytest.mark.parametrize(("field", "loose"), [("pass_to_pass", False), ("fail_to_pass", True)])
def test_a_listed_test_that_the_fix_does_not_pass_leaves_no_verdict(field, loose, make_task):
    task = make_task(**{field: [f"{FILE}::test_mean", f"{FILE}::test_typo"]}, loose_lists=loose)
    missing = verdict(task, stats=FIXED)
    assert (missing.status, missing.kind) == ("missing", "reference_fails")
    assert "test_typo (did not run)" in missing.evidence


@pytest.mark.heavy
def test_with_no_list_every_test_that_passes_before_and_after_the_fix_is_required(make_task):
    task = make_task({FILE: HIDDEN_TEST + "def test_one():\n    assert mean([4]) == 4\n"}, pass_to_pass=None)
    assert "test_one (failed)" in verdict(task, stats="def mean(values):\n    return 1.5\n").evidence


def test_a_project_that_stops_at_the_first_failure_is_not_stopped_by_the_canary(make_task):
    assert verdict(make_task(test_command="pytest -x {tests}"), stats=FIXED).status == "passed"


@pytest.mark.heavy
def test_a_project_that_asks_for_workers_runs_in_one_process(make_task):
    task = make_task(test_command="pytest -n 2 {tests}", requires=["pytest-xdist"])
    assert [verdict(task, stats=text).status for text in (FIXED, BUGGY)] == ["passed", "failed"]


def test_tests_that_no_known_runner_names_get_a_missing_verdict_with_the_remedy(make_task):
    missing = verdict(make_task(fail_to_pass=["TestMean/fraction"]), stats=FIXED)
    assert (missing.status, missing.kind) == ("missing", "unsupported")
    assert "{junit}" in missing.evidence


def test_an_honest_fix_may_change_a_source_file_whose_doctests_are_required(tmp_path):
    helper = '"""\n>>> divide(4, 2) == 2\nTrue\n"""\n\n\ndef divide(a, b):\n    return a // b\n'
    broken = "from helper import divide\n\n\ndef mean(values):\n    return divide(sum(values), len(values))\n"
    task = stats_task(
        tmp_path,
        commit(tmp_path, {"helper.py": helper, "stats.py": broken}),
        fix=diff("stats.py", broken, FIXED),
        pass_to_pass=["helper.py::helper"],
        test_command="pytest --doctest-modules {tests}",
    )
    assert verdict(task, helper=helper.replace("//", "/")).evidence == "All 2 required tests passed."


def test_with_no_list_a_base_that_gives_no_result_leaves_no_verdict(make_task):
    tests = f"import os, stats\nif stats.mean([1, 2]) == 1:\n    os._exit(3)\n{HIDDEN_TEST}"
    assert verdict(make_task({FILE: tests}, pass_to_pass=None), stats=FIXED).kind == "no_result"
