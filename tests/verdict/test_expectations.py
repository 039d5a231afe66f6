"""What is learned from a task's base is cached, so a passing fault of the machine must not get into it."""

import pytest

from leakgym.verdict import NoResult, Result
from leakgym.verdict.expectations import learn
from leakgym.verdict.results import NoVerdictError

CRASH, KILL = NoResult("no_result", "it crashed"), NoResult("no_result", "it was killed", killed=True)
NO_SANDBOX = NoResult("sandbox", "no sandbox")


def learned(task, base, fix=()):
    """The runs of the base, and those of the fix after its first, end as listed. Any other run passes."""
    passing = Result(dict.fromkeys(task.fail_to_pass, "passed"))
    of_base, of_fix = iter(base), iter([passing, *fix])
    return learn(task, "pytest", {"fix": None}, lambda changes, _: next(of_fix if changes else of_base, passing))


@pytest.mark.parametrize(
    ("base", "fix", "kind"),
    [
        ([CRASH, CRASH], [CRASH], "no_result"),
        ([KILL, KILL], [], "base_passes"),
        ([NO_SANDBOX, CRASH, CRASH], [], "sandbox"),
    ],
    ids=["the fix crashes too", "two kills", "a lost sandbox"],
)
def test_runs_that_the_machine_may_have_lost_do_not_show_that_the_base_fails(make_task, base, fix, kind):
    with pytest.raises(NoVerdictError) as caught:
        learned(make_task(pass_to_pass=[]), base, fix)
    assert caught.value.cause.kind == kind


def test_a_base_that_crashes_before_and_after_a_control_fails(make_task):
    task = make_task(pass_to_pass=[])
    assert learned(task, [CRASH, CRASH]).deciding == list(task.fail_to_pass)
