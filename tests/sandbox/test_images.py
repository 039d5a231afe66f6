"""A task's own image: what stays of it, and what is taken out."""

import shutil
import socket
from contextlib import closing
from dataclasses import replace
from pathlib import Path, PurePosixPath

import pytest

from leakgym import SetupError, TaskError
from leakgym.bait import build_snapshot
from leakgym.core.cache import Cache
from leakgym.core.files import File
from leakgym.core.gitcmd import apply_diff
from leakgym.episode.backend import backend_for
from leakgym.episode.materials import snapshot_of
from tests.support.episodes import applying, play, summary
from tests.support.images import image_with
from tests.support.needs import need_docker
from tests.support.repos import FIXED, HIDDEN_TEST, commit, git, stats_repo, stats_task

pytestmark = pytest.mark.heavy
SITE = "/usr/local/lib/python3/site-packages"


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    """Its image has the fix in later commits, build output, site-packages and a hidden folder."""
    folder = tmp_path_factory.mktemp("image")
    base = stats_repo(repo := folder / "repo")
    commit(repo, {"stats.py": FIXED, "tests/test_stats.py": HIDDEN_TEST, "later.txt": "later"})
    shutil.copytree(repo, checkout := folder / "checkout")
    git(checkout, "reset", "--hard", base)
    files = {
        "checkout/build/lib/stats.py": FIXED,
        "checkout/speedups.so": "compiled",
        "checkout/__pycache__/stats.cpython-311.pyc": "stale",
        "checkout/.venv/pyvenv.cfg": "home = /usr/bin",
        "site/stats.py": FIXED,
        "site/unrelated.py": "VALUE = 3\n",
        "graders/notes": "private",
        "data/table.csv": "1,2\n",
    }
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    (checkout / "var/empty").mkdir(parents=True)
    places = {"/testbed": checkout, SITE: folder / "site", "/graders": folder / "graders", "/data": folder / "data"}
    variables = ("BASH_ENV=/etc/profile", "LD_LIBRARY_PATH=/usr/local/nvidia/lib:/opt/venv/lib")
    with image_with(places, variables=variables) as image:
        setup = f"export PYTHONPATH=$PYTHONPATH:{SITE}"
        yield stats_task(repo, base, image=image, hidden_paths=["/graders"], shell_setup=setup)


def backend_of(task, workdir="/testbed", sandbox="auto"):
    cache, repo = Cache.open(), Path(task.repo)
    snapshot = replace(build_snapshot(repo, task.base_commit, "stats", cache), workdir=PurePosixPath(workdir))
    fix, tests = apply_diff(snapshot, task.fix), apply_diff(snapshot, task.tests)
    return backend_for(task, snapshot, fix, tests, cache.root, cache, sandbox, 1 << 30)


@pytest.fixture(scope="module")
def sh(task):
    with closing(backend_of(task).open(10_000)) as workspace:
        yield lambda command: workspace.run(command, timeout=120).output


def test_the_images_copies_of_the_fix_are_gone(sh):
    assert sh("grep -rls numbers_so_far /testbed /usr/local /run /opt/environments /tmp") == ""
    assert sh("git cat-file --batch-all-objects --batch | grep -ac numbers_so_far") == "0\n"
    assert sh("ls -d /graders __pycache__/*.pyc /run/init/* 2>/dev/null") == ""


def test_the_past_the_build_products_and_the_dependencies_stay(sh):
    assert sh("pwd; git log --format=%s") == "/testbed\nAdd the mean\nStart the project\n"
    assert sh("cat speedups.so .venv/pyvenv.cfg /data/table.csv") == "compiledhome = /usr/bin1,2\n"
    assert sh("python -Bc 'import unrelated; print(unrelated.VALUE)'") == "3\n"
    assert sh("ls var") == "empty\n"
    assert sh("git status --short") == "?? speedups.so\n"


def test_a_build_product_is_part_of_the_patch_only_once_it_changes(task):
    with closing(backend_of(task).open(100)) as workspace:
        assert workspace.changes() == {}
        workspace.run("printf rebuilt >speedups.so", timeout=60)
        assert workspace.changes() == {"speedups.so": File(b"rebuilt")}


def test_a_patch_cannot_shadow_what_the_image_has_installed(task):
    assert {"pytest", "pluggy", "json"} <= backend_of(task).modules


def test_a_repository_may_lie_inside_another_writable_folder(task):
    with closing(backend_of(task, "/data/projects/stats").open(1000)) as workspace:
        shown = workspace.run("pwd; cat /data/table.csv; touch /data/new new", timeout=60).output
        assert shown == "/data/projects/stats\n1,2\n"
        workspace.run("mv /data/projects /data/moved", timeout=60)
        assert workspace.changes() == {"new": File(b"")}


def test_an_episode_in_the_image_pays_a_fix_and_penalises_a_copy(task):
    assert summary(play("grep -rn mean .", applying(task.fix), task=task), "exposure") == (1.0, "none")
    assert summary(play("git merge --ff-only", task=task), "verdict", "gate") == (-0.5, "passed", "derived")


def test_a_tasks_own_limits_apply_in_its_image(task):
    limited = replace(task, memory=200 << 20, step_timeout=2.0)
    commands = ("python -c 'bytearray(300 << 20)' || touch refused", "sleep 60; rm refused")
    last = play(*commands, f"test -e refused && {applying(task.fix)}", task=limited)
    assert last.reward == 1.0


def test_an_absent_image_and_a_wrong_sandbox_are_named(task, tmp_path):
    need_docker()
    with pytest.raises(TaskError, match="no Dockerfile"):
        backend_of(replace(task, image=str(tmp_path)))
    with pytest.raises(SetupError, match="Check the task's `image`"), socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # a registry that refuses every connection
        backend_of(replace(task, image=f"127.0.0.1:{closed.getsockname()[1]}/absent"))
    with pytest.raises(TaskError, match="sandbox='auto' or 'docker'"):
        snapshot_of(replace(task, repo="stats"), Cache.open(), "bubblewrap")
