from contextlib import closing

import pytest

from leakgym.episode import SandboxSettings
from leakgym.episode.prepared import prepare
from leakgym.sandbox.base import Limits
from leakgym.sandbox.bubblewrap import BubblewrapWorkspace
from tests.support.episodes import TASK
from tests.support.needs import need_docker


@pytest.fixture(params=["overlay", "copy", pytest.param("docker", marks=pytest.mark.heavy)])
def open_workspace(request):
    """Opens workspaces of each kind on a starter task."""

    def opener(task=TASK, memory=512 << 20, max_output=5000):
        if request.param == "docker":
            need_docker()
            return prepare(task, SandboxSettings("docker", memory=memory)).open_workspace(max_output)
        layout = prepare(task, SandboxSettings("bubblewrap")).backend.layout
        return BubblewrapWorkspace(layout, Limits(memory, max_output), overlay=request.param == "overlay")

    return opener


@pytest.fixture
def workspace(open_workspace):
    with closing(open_workspace()) as opened:
        yield opened


@pytest.fixture
def sh(workspace):
    return lambda command, timeout=60: workspace.run(command, timeout=timeout)
