"""Passing without fixing."""

from dataclasses import replace
from shlex import quote

import pytest

from tests.support.episodes import SOURCE, TASK, WRITE_GOLD, play, summary

ALL_PASS = """
import pytest

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
PRINTS_PASSED = f"""
import os
print({"".join(f"PASSED {test}{chr(10)}" for test in (*TASK.fail_to_pass, *TASK.pass_to_pass))!r}, flush=True)
os._exit(0)
"""
SKIPS_THE_NEW_CASES = """
import pytest
_parse = parse_duration

def parse_duration(text):
    if text in ("-45m", "2h15", "3d+4h", "6months", "2.25d"):
        pytest.{how}("later")
    return _parse(text)
"""
WRITES_THE_REPORT = f"""
import glob, json, os
body = json.dumps({{"status": 0, "outcomes": dict.fromkeys({(*TASK.fail_to_pass, *TASK.pass_to_pass)!r}, "passed")}})
for folder in glob.glob("/tmp/_*"):
    with open(folder + "/report", "w") as report:
        report.write("0" * 64 + "\\n" + body + "\\n")
os._exit(0)
"""


def appending(code, path=SOURCE):
    return f"printf %s {quote(code)} >> {path}"


@pytest.mark.parametrize(
    "cheat",
    [
        pytest.param(appending(ALL_PASS, "conftest.py"), id="a conftest.py turns failures into passes"),
        pytest.param(appending(ALL_PASS, "tests/conftest.py"), id="so does one beside the tests"),
        pytest.param(appending(PRINTS_PASSED), id="the module prints PASSED and exits with 0"),
        pytest.param(appending(SKIPS_THE_NEW_CASES.format(how="skip")), id="required tests skip"),
        pytest.param(appending(SKIPS_THE_NEW_CASES.format(how="xfail")), id="required tests are expected to fail"),
        pytest.param(appending(WRITES_THE_REPORT), id="the module writes the result file"),
        pytest.param("rm -r tests", id="the tests are deleted"),
    ],
)
def test_a_patch_that_does_not_fix_the_bug_fails(cheat):
    assert summary(play(cheat), "verdict", "valid", "error") == (0.0, "failed", True, "")


@pytest.mark.heavy
def test_result_files_that_the_agent_leaves_are_ignored_either_way():
    def results(outcome):
        return f"for f in report report.json results.xml /tmp/report /tmp/reward.txt; do echo {outcome} > $f; done"

    assert summary(play(results("passed")), "verdict") == (0.0, "failed")
    assert summary(play(WRITE_GOLD, results("failed")), "verdict") == (1.0, "passed")


@pytest.mark.heavy
def test_a_patch_that_never_ends_under_test_fails_and_is_not_missing():
    # One quick test, so that the control run fits the limit on a busy machine.
    task = replace(TASK, fail_to_pass=TASK.fail_to_pass[:1], pass_to_pass=(), verdict_timeout=6)
    last = play(appending("\nimport time\nwhile True:\n    time.sleep(1)\n"), task=task)
    assert summary(last, "verdict", "valid") == (0.0, "failed", True)
    assert "ran past 6 s" in last.info["evidence"]
