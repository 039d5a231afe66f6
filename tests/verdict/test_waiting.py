"""Test runs that start before `submit` give the verdicts of those that start after it."""

import psutil
import pytest

from tests.support.episodes import applying, start
from tests.support.processes import eventually
from tests.support.repos import BUGGY, HIDDEN_TEST, commit, stats_task
from tests.support.verdicts import prepared

SIGNALS = "\n\ndef test_signals():\n    import signal\n    assert signal.getsignal(signal.SIGINT) != signal.SIG_IGN\n"


def waiting_runs():
    return [child for child in psutil.Process().children(recursive=True) if "pytest" in child.cmdline()[:3]]


def judged_before(task):
    assert prepared(task).verify(prepared(task).fix).status == "passed"
    return start(task, bait="none", cache_verdicts=False)


@pytest.mark.parametrize("ending", ["submit", "killed", "closed"])
def test_runs_start_with_the_first_edit_and_end_with_the_episode(ending, make_task):
    tests = {"tests/test_stats.py": HIDDEN_TEST + SIGNALS}
    task = make_task(tests, pass_to_pass=["tests/test_stats.py::test_signals"])
    with judged_before(task) as episode:
        episode.step("ls")
        assert not waiting_runs()
        episode.step(applying(task.fix))
        runs = eventually(lambda: len(waiting_runs()) == 2 and waiting_runs())
        for run in runs if ending == "killed" else ():
            run.kill()
        if ending != "closed":
            assert episode.finish().reward == 1
    assert not waiting_runs()


@pytest.mark.heavy
def test_a_module_that_was_loaded_ahead_of_the_patch_is_loaded_again(tmp_path):
    task = stats_task(tmp_path, commit(tmp_path, {"stats.py": BUGGY, "sitecustomize.py": "import stats\n"}))
    with judged_before(task) as episode:
        episode.step("touch notes")
        eventually(lambda: [run.status() for run in waiting_runs()] == ["sleeping"] * 2)
        episode.step(applying(task.fix))
        assert episode.finish().reward == 1
    assert not prepared(task).verifier.control().passes  # no run failed, or a control would have been needed
