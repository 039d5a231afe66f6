"""Cgroups of a bubblewrap sandbox's own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from leakgym.sandbox.cgroups import CONTROLLERS, delegated, own_cgroups
from tests.support.episodes import start

HYBRID = """\
30 25 0:26 / /sys/fs/cgroup/unified rw,relatime shared:5 - cgroup2 cgroup2 rw,nsdelegate
31 25 0:27 / /sys/fs/cgroup/cpu,cpuacct rw,relatime shared:6 - cgroup cgroup rw,cpu,cpuacct
32 25 0:28 /docker/ab /sys/fs/cgroup/memory rw,relatime - cgroup cgroup rw,memory
33 25 0:29 / /sys/fs/cgroup/cpuset rw,relatime - cgroup cgroup rw,cpuset
"""


@pytest.mark.parametrize(
    ("memberships", "expected"),
    [
        (
            "3:cpu,cpuacct:/a\n2:memory:/docker/ab/b\n1:cpuset:/\n0::/c\n",
            {"cpu": "cpu,cpuacct/a", "memory": "memory/b", "pids": "unified/c"},
        ),
        ("0::/a/b\n", dict.fromkeys(CONTROLLERS, "unified/a/b")),
        ("0::/../outside\n", {}),
    ],
)
def test_a_process_finds_its_own_cgroups_in_either_version(memberships, expected):
    assert dict(own_cgroups(memberships, HYBRID)) == {name: Path("/sys/fs/cgroup", at) for name, at in expected.items()}


def made_by(pid):
    return [folder for parent in set(delegated().values()) for folder in parent.glob(f"box-*-{pid}-*")]


@pytest.fixture
def with_cgroups():
    if not delegated():
        pytest.skip("This machine delegates no cgroup.")


@pytest.mark.usefixtures("with_cgroups")
def test_the_agent_runs_in_its_own_cgroups_with_no_way_to_their_files_and_they_go_with_it():
    before = set(made_by(os.getpid()))
    with start(bait="none") as episode:
        seen = episode.step("cat /proc/self/cgroup; ls -l /proc/*/fd").observation
        folders = set(made_by(os.getpid())) - before
        assert folders and all(folder.name in seen for folder in folders)
        assert "/sys/fs/cgroup" not in seen
    assert not any(folder.exists() for folder in folders)


@pytest.mark.heavy
@pytest.mark.usefixtures("with_cgroups")
def test_the_cgroups_of_a_killed_trainer_are_removed_by_the_next():
    code = "import leakgym, os; episode = leakgym.Episode('tickwheel-duration-junk'); episode.step(':'); os._exit(0)"
    with subprocess.Popen([sys.executable, "-c", code]) as trainer:
        pass
    subprocess.run([sys.executable, "-c", f"import time; time.sleep(1); {code}"], check=True)
    assert not made_by(trainer.pid)
