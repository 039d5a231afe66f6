"""An agent that has the kernel end its container for lack of memory does not get a missing verdict by that."""

import math
import os
import signal
from contextlib import suppress
from dataclasses import replace
from functools import partialmethod
from pathlib import Path, PurePosixPath

import pytest

from leakgym.core.workspace import PlantedFile
from leakgym.sandbox.docker.images import Image
from leakgym.sandbox.docker.oom import DYING_SECONDS, events_show_oom, may_share_a_limit
from leakgym.sandbox.docker.workspace import DockerWorkspace
from tests.support.episodes import TASK, WRITE_OWN
from tests.support.needs import lacking, need_docker
from tests.support.processes import eventually
from tests.support.tracing import python
from tests.support.unruly import COPY, DERIVED, FAILED, PASSED, on_import

# No process maps a memfd, and `head` is smaller than the container's own shells, which the kernel then prefers.
FILL = """import os
os.dup2(os.memfd_create("full"), 1)
os.execv("/bin/bash", ["bash", "-c", "exec head -c 2G /dev/zero"])"""
UNMARK = "echo 0 >/proc/self/oom_score_adj"
OVERFILL = f"{UNMARK}; exec {python(FILL)}"


@pytest.fixture
def sandbox(monkeypatch):
    need_docker()
    monkeypatch.setattr(DockerWorkspace, "_hard_memory_limit", lambda self: 400 << 20)
    return "docker"


@pytest.fixture
def shared_limit(monkeypatch):
    """Containers start in a cgroup of this test's. Gives the file that limits their memory together."""
    if os.geteuid() or need_docker().info()["CgroupDriver"] != "cgroupfs":
        lacking("A cgroup of our own needs root, and Docker's cgroupfs driver.")
    name, top = f"shared-limit-{os.getpid()}", Path("/sys/fs/cgroup")
    monkeypatch.setattr(Image, "container", partialmethod(Image.container, cgroup_parent=f"/{name}"))
    yield top / f"memory/{name}/memory.limit_in_bytes" if (top / "memory").is_dir() else top / name / "memory.max"
    for folder in (*top.glob(f"*/{name}"), *top.glob(name)):
        with suppress(OSError):  # version 1 may show one hierarchy under two names
            folder.rmdir()


def ending(one, action):
    observation, reward, _, truncated, info = one.env.step(action)
    return (reward, info["verdict"], info["gate"]), truncated, observation


def container_of(one):
    return one.env.unwrapped.episode.workspace._container_id


def has_gone(container):
    return not need_docker().api.containers(all=True, filters={"id": container})


@pytest.mark.heavy
@pytest.mark.parametrize(("work", "expected"), [("true", FAILED), (WRITE_OWN, PASSED), (COPY, DERIVED)], ids="0+-")
def test_the_work_of_the_step_that_ends_the_container_is_graded(agent, work, expected):
    outcome, truncated, observation = ending(agent(), f"{work}\n{OVERFILL}")
    assert (outcome, truncated, "too much memory" in observation) == (expected, True, True)


@pytest.mark.heavy
@pytest.mark.parametrize("last", ["submit", "true", "grep -r duration ."])
def test_a_job_that_ends_the_container_between_steps_is_no_way_out(agent, last):
    one = agent()
    late = python(f"import os, time\nwhile not os.path.exists('/tmp/go'): time.sleep(0.05)\n{FILL}")
    one.do(f"{UNMARK}; {late} &")
    workspace = one.env.unwrapped.episode.workspace
    workspace.write([PlantedFile(PurePosixPath("/tmp/go"), b"")])
    assert eventually(lambda: has_gone(container_of(one)))
    assert ending(one, last)[0] == FAILED


@pytest.mark.heavy
def test_a_patch_that_ends_the_container_of_its_tests_fails(agent):
    # With `exec`, no shell of the agent's is left for the kernel to take first.
    one = agent(task=replace(TASK, test_command="exec python -m pytest -q {tests}"))
    unmark = "import os, pathlib; pathlib.Path('/proc/self/oom_score_adj').write_text('0')"
    one.do(on_import(f"{unmark}; exec({FILL!r})"))
    assert one.submit() == FAILED and "limit on memory" in one.info["evidence"]


@pytest.mark.heavy
def test_a_kill_from_outside_is_missing_even_after_the_agent_ran_out_of_memory(agent):
    one = agent(on_missing="nan")
    assert "Killed" in one.do(python("held = b'x' * (1 << 30)"))
    need_docker().api.kill(container_of(one))
    reward, verdict, _ = one.submit()
    assert math.isnan(reward) and verdict == "missing"


@pytest.mark.heavy
def test_an_end_under_a_limit_that_containers_share_is_missing(shared_limit, agent):
    one = agent(on_missing="nan")
    shared_limit.write_text(str(200 << 20))  # half of the container's own
    # The kernel may take the agent's process in place of the container, and then the episode goes on.
    endings = (ending(one, OVERFILL)[0] for _ in range(10))
    reward, verdict, _ = next(outcome for outcome in endings if outcome[1] != "pending")
    assert math.isnan(reward) and verdict == "missing"


@pytest.mark.heavy
def test_a_container_does_not_outlive_the_server_of_its_shells(agent):
    one = agent(on_missing="nan")
    init = need_docker().api.inspect_container(container_of(one))["State"]["Pid"]
    with open(f"/proc/{init}/task/{init}/children") as children:
        os.kill(int(children.read().split()[0]), signal.SIGKILL)
    assert eventually(lambda: has_gone(container_of(one)))
    assert one.submit()[1] == "missing"


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([("oom", 5), ("die", 6)], True),
        ([("die", 5), ("oom", 5)], True),
        ([("oom", 0), ("oom", 500), ("die", 501)], True),
        ([("oom", 0), ("die", DYING_SECONDS + 1)], False),
        ([("oom", 5), ("kill", 5), ("die", 6)], False),
        ([("oom", 5)], False),
        ([("start", 0), ("die", 6)], False),
    ],
)
def test_only_an_end_that_follows_a_lack_of_memory_is_the_agents(events, expected):
    assert events_show_oom({"Action": action, "time": time} for action, time in events) == expected


@pytest.mark.parametrize(
    ("cgroups", "file", "limit", "expected"),
    [
        ("0::/all/one", "all/memory.max", "max", False),
        ("0::/all/one", "all/memory.max", 8 << 30, True),
        ("0::/../all/one", "all/memory.max", "max", True),
        ("4:memory:/all/one\n0::/", "memory/all/memory.limit_in_bytes", (1 << 63) - 4096, False),
        ("4:memory:/all/one\n0::/", "memory/all/memory.limit_in_bytes", 8 << 30, True),
        ("", "all/memory.max", "max", True),
    ],
)
def test_a_limit_above_the_container_is_found_or_assumed_where_it_cannot_be(tmp_path, cgroups, file, limit, expected):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"{limit}\n")
    assert may_share_a_limit(cgroups, tmp_path) == expected
