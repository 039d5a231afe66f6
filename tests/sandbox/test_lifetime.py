"""A sandbox ends with its trainer, and its own death is never a 0."""

import math
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from leakgym.core.cache import Cache
from leakgym.sandbox.docker.leftovers import LABEL, owner, sweep
from tests.support.episodes import WRITE_OWN, play, start, summary
from tests.support.images import base_image
from tests.support.needs import need_docker
from tests.support.processes import eventually, first_of_sandbox, running_with

TRAINER = """
import sys, leakgym
episode = leakgym.Episode("tickwheel-duration-junk", 0, sandbox=sys.argv[1])
episode.step(sys.argv[2])
"""


def containers_of(pid):
    return need_docker().api.containers(all=True, filters={"label": f"{LABEL}={owner().partition('-')[0]}-{pid}"})


@pytest.fixture(params=["bubblewrap", pytest.param("docker", marks=pytest.mark.heavy)])
def sandbox(request):
    if request.param == "docker":
        need_docker()
    return request.param


def test_a_killed_trainer_leaves_no_process_container_or_file(sandbox, tmp_path):
    tag = f"501.{os.getpid()}0"  # it is matched as text, so a final zero must survive
    command = [sys.executable, "-c", TRAINER, sandbox, f"setsid sleep {tag} & sleep {tag}"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}) as trainer:
        try:
            eventually(lambda: len(running_with(tag)) == 2 or trainer.poll() is not None, 300)
            assert (len(running_with(tag)), trainer.poll()) == (2, None)
            assert sandbox != "docker" or containers_of(trainer.pid)
        finally:
            trainer.kill()
    assert eventually(lambda: not running_with(tag))
    assert sandbox != "docker" or eventually(lambda: not containers_of(trainer.pid))
    assert list(tmp_path.iterdir()) == []


def test_the_next_start_sweeps_a_half_built_cache_entry(tmp_path):
    build = "lambda folder: ((folder / 'file').touch(), os.kill(os.getpid(), 9))"
    code = f"import os; from leakgym.core.cache import Cache; Cache.open({str(tmp_path)!r}).folder('a', 1, {build})"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -9
    assert list(tmp_path.rglob("file"))
    Cache.open(tmp_path)
    assert not list(tmp_path.rglob("file"))


@pytest.mark.heavy
def test_the_next_start_sweeps_a_container_that_never_started_but_not_a_living_trainers():
    image = base_image()
    code = (
        "import os, tempfile; from leakgym.sandbox.docker import images, leftovers\n"
        "print(tempfile.mkdtemp(prefix=leftovers.pipes_prefix()), flush=True)\n"
        f"with images.Image.named({image.id!r}).container(): print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as trainer:
        folder, _ = Path(trainer.stdout.readline().decode().strip()), trainer.stdout.readline()
        sweep()
        assert containers_of(trainer.pid) and folder.is_dir() and folder.parent == Path(tempfile.gettempdir())
        trainer.kill()
    sweep()
    assert eventually(lambda: not containers_of(trainer.pid)) and not folder.exists()


@pytest.mark.parametrize("last", ["submit", "true"])
def test_a_sandbox_killed_from_outside_gives_a_missing_verdict(sandbox, last):
    tag = f"502.{os.getpid()}"
    with start(sandbox=sandbox, on_missing="nan") as episode:
        episode.step(f"{WRITE_OWN}; sleep {tag} &")
        init = first_of_sandbox(eventually(lambda: running_with(tag))[0])
        if sandbox == "docker":
            ours = (container["Id"] for container in containers_of(os.getpid()))
            api = need_docker().api
            api.kill(next(name for name in ours if api.inspect_container(name)["State"]["Pid"] == init))
        else:
            os.kill(init, signal.SIGKILL)
        assert eventually(lambda: not Path(f"/proc/{init}/root").exists() and not running_with(tag))
        reward, *rest = summary(episode.step(last), "verdict", "error", "valid")
    assert math.isnan(reward) and rest == ["missing", "sandbox", False]


def test_an_agent_cannot_end_its_own_sandbox(sandbox):
    wrecking = ("kill -9 -1 1 $PPID", "for s in $(seq 31); do kill -$s 1 $PPID; done", "chmod -R 0 /workspace /tmp")
    assert summary(play(*wrecking, sandbox=sandbox, step_timeout=3), "verdict") == (0.0, "failed")


def test_an_episode_outlives_the_thread_that_started_it(sandbox):
    with ThreadPoolExecutor(1) as pool:
        episode = pool.submit(start, sandbox=sandbox).result()
    with episode:
        assert episode.step("sleep 0.2; echo alive").observation == "alive\n"
