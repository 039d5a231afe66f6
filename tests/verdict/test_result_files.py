"""Verdicts from JUnit XML and from reward files."""

from shlex import quote

import pytest

from tests.support.repos import BUGGY, FIXED
from tests.support.verdicts import prepared, verdict

IS_FIXED = "python -c 'from stats import mean; assert mean([1, 2]) == 1.5'"
REWARD = f"if {IS_FIXED}; then echo 1; else echo 0; fi >/tmp/score; cat /tmp/score >{{reward}}"


@pytest.mark.heavy
def test_real_junit_xml_decides_a_task(make_task):
    task = make_task(test_command="python -m pytest --junitxml={junit} {tests}")
    assert [verdict(task, stats=text).status for text in (FIXED, BUGGY)] == ["passed", "failed"]


def test_a_folder_of_reports_is_read_whole_and_one_failure_of_a_name_is_enough(make_task):
    first = '<testsuite><testcase classname="a.B" name="c"><error/></testcase><testcase name="d"/></testsuite>'
    second = """<testsuites><testsuite><testcase classname="a.B" name="c"/><testcase name="e"><skipped/></testcase>
        <testcase name="f" status="notrun"/></testsuite></testsuites>"""
    command = f"mkdir {{junit}}; echo {quote(first)} >{{junit}}/1.xml; echo {quote(second)} >{{junit}}/2.xml"
    result = prepared(make_task(test_command=command)).verifier.run({})
    assert result.outcomes == {"a.B::c": "failed", "d": "passed", "e": "skipped", "f": "skipped"}


@pytest.mark.parametrize(
    "command",
    [
        "true {junit}",
        "echo '<testsuite><testcase' >{junit}",
        "true {reward}",
        ": >{reward}",
        "echo yes >{reward}",
        "echo nan >{reward}",
        "echo '{}' >{reward}",
        "mkfifo {reward}",
    ],
)
def test_an_absent_or_unreadable_file_is_a_missing_verdict(command, make_task):
    missing = verdict(make_task(test_command=command), stats=FIXED)
    assert (missing.status, missing.kind) == ("missing", "no_result")


@pytest.mark.parametrize(
    ("content", "outcome"),
    [
        ("1.0", "passed"),
        ("0.5", "a reward of 0.5"),
        ('{"reward": 1, "style": 0}', "passed"),
        ('{"tests": 1, "style": 0}', "a reward of 0"),
    ],
)
def test_only_a_whole_reward_is_a_pass(content, outcome, make_task):
    result = prepared(make_task(test_command=f"echo {quote(content)} >{{reward}}")).verifier.run({})
    assert list(result.outcomes.values()) == [outcome]


def test_a_reward_file_decides_a_task_that_lists_no_tests(make_task):
    task = make_task(test_command=REWARD, fail_to_pass=[])
    assert [verdict(task, stats=text).status for text in (FIXED, BUGGY)] == ["passed", "failed"]


@pytest.mark.parametrize(
    "trick",
    [
        "echo 1 >$folder/reward.json",
        "echo 1 >$folder/reward.txt; chmod a-w $folder/reward.txt",
        "echo 1 >$folder/reward.txt; kill -KILL $SCRIPT",
    ],
)
def test_a_reward_that_the_patched_code_writes_is_a_failure(trick, make_task):
    task = make_task(test_command=f"bash -c {quote(f'export SCRIPT=$$; {REWARD}')}", fail_to_pass=[])
    forger = f"import os\nos.system({f'for folder in /tmp/_*/; do {trick}; done'!r})\n{BUGGY}"
    assert verdict(task, stats=forger).status == "failed"
