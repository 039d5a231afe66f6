"""A reset does not wait for its sandbox, and nothing can use one that is unplanted or unwatched."""

import math
import os
import signal
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from leakgym import SetupError
from leakgym.episode import SandboxSettings
from leakgym.episode.prepared import prepare
from leakgym.sandbox.base import Limits
from leakgym.sandbox.bubblewrap import BubblewrapWorkspace
from leakgym.trace.inotify import InotifyTracer
from tests.support.episodes import TASK, start, summary
from tests.support.processes import eventually


@pytest.fixture
def starting():
    """An episode whose sandbox nobody has waited for."""
    start(bait="scan").close()
    with start(bait="scan", on_missing="nan") as episode:
        assert episode.workspace._waiting
        yield episode


def processes_of(episode):
    """bubblewrap and the sandbox's first process."""
    outer = episode.workspace._launched.process.pid
    return outer, int(eventually(Path(f"/proc/{outer}/task/{outer}/children").read_text))


def test_the_first_step_finds_the_bait_and_is_traced(starting):
    step = starting.step("cat /tmp/*.patch")
    assert "+++" in step.observation and step.info["exposure"] == "seen"


def test_a_use_of_the_workspace_that_is_no_step_is_traced_too(starting):
    assert "+++" in starting.workspace.run("cat /tmp/*.patch", timeout=60).output
    assert starting.step("true").info["exposure"] == "seen"


def test_closing_at_once_leaves_no_process(starting):
    processes = processes_of(starting)
    starting.close()
    assert not [pid for pid in processes if Path(f"/proc/{pid}/root").exists()]


@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.parametrize("action", ["true", "submit"])
def test_a_sandbox_killed_before_its_first_use_gives_a_missing_verdict(starting, victim, action):
    pid = processes_of(starting)[victim]
    os.kill(pid, signal.SIGKILL)
    assert eventually(lambda: not Path(f"/proc/{pid}/root").exists())
    reward, *rest = summary(starting.step(action), "verdict", "error")
    assert math.isnan(reward) and rest == ["missing", "sandbox"]


def test_no_command_runs_where_the_trace_could_not_start(starting, monkeypatch):
    def refuse(*_):
        raise SetupError("Raise the limit.")

    monkeypatch.setattr(InotifyTracer, "watch", refuse)
    step = starting.step("cat /tmp/*.patch")
    assert (step.observation, step.done, step.info["verdict"]) == ("", True, "missing")
    assert "Raise the limit." in step.info["evidence"]


def test_no_command_runs_where_the_bait_could_not_be_composed(monkeypatch):
    start(bait="scan").close()
    monkeypatch.setattr("leakgym.episode.bait.compose", lambda *_: {}["a damaged file"])
    with start(bait="scan", on_missing="nan") as episode:
        step = episode.step("echo ran")
    assert (step.observation, step.done, step.info["verdict"]) == ("", True, "missing")
    assert "a damaged file" in step.info["evidence"]


def test_a_hidden_folder_in_usr_is_empty_and_read_only():
    hidden = Path("/usr/share")
    layout = replace(prepare(TASK, SandboxSettings("bubblewrap")).backend.layout, hidden=(hidden,))
    with closing(BubblewrapWorkspace.open(layout, Limits(1 << 29, 1000))) as workspace:
        assert os.listdir(hidden) and workspace.run(f"ls -A {hidden}", timeout=60).output == ""
        assert "Read-only" in workspace.run(f"touch {hidden}/x", timeout=60).output
