"""Each cluster runs in a network namespace of its own, where nothing but that cluster can be reached."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import pytest

from leakgym.core.cache import Cache
from leakgym.sandbox.building import RuntimeSpec, build_runtime
from tests.support.batches import KEY, LEAKGYM, everything_in, leakgym, program, rewards, tries, write_config
from tests.support.episodes import WRITE_OWN, play
from tests.support.needs import lacking

pytestmark = pytest.mark.heavy

SCRIPTED = {name: {"script": name} for name in ("honest", "copier", "wrong")}
# 0100007F is 127.0.0.1, also at the end of an IPv6 address.
LISTENERS = "[r[1] for f in ('tcp', 'tcp6') for r in map(str.split, open(f'/proc/net/{f}')) if r[3] == '0A']"
TWO_NODES = """
import os, subprocess, sys
from leakgym.runs.batch.cluster import LOCAL_CLUSTER, without_dashboard
os.environ.update(LOCAL_CLUSTER)
from ray.cluster_utils import Cluster

cluster = Cluster()
for cache in sys.argv[1:3]:
    os.environ["LEAKGYM_CACHE"] = cache
    with without_dashboard():
        cluster.add_node(num_cpus=2, memory=8 << 30, gcs_server_port=6379, include_dashboard=False)
try:
    sys.exit(subprocess.call(sys.argv[3:]))
finally:
    cluster.shutdown()
"""


@pytest.fixture
def isolated():
    if find_spec("ray") is None:
        lacking("Ray is not installed.")
    play()  # the test environment cannot be installed without a network

    def run(*command, **variables):
        apart = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent", *map(str, command)]
        env = os.environ | {"RAY_TMPDIR": logs} | variables
        ended = subprocess.run(apart, env=env, capture_output=True, text=True, timeout=300, check=False)
        assert ended.stdout.startswith("{"), ended.stderr[-3000:]
        return json.loads(ended.stdout), ended.stderr

    with tempfile.TemporaryDirectory() as logs:  # a socket's path must be short
        run.logs = Path(logs)
        yield run


def test_ray_gives_a_plain_runs_rewards_when_a_worker_is_killed(tmp_path, isolated, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    source = (
        f"hear(); say({WRITE_OWN!r}); hear(); assert os.environ['MY_KEY']\n"
        "if os.path.exists('armed'):\n"
        f"    os.remove('armed'); json.dump({LISTENERS}, open('listeners', 'w'))\n"
        "    time.sleep(1); os.kill(os.getppid(), 9); time.sleep(600)\n"
        "say('submit')"
    )
    agents = SCRIPTED | {"killer": program(source, secret_env="MY_KEY")}
    config = write_config(tmp_path, agents=agents, bait={"tiers": ["fut", "hid", "scan"]}, run={"episodes": 2})
    assert leakgym("run", config, "--output", tmp_path / "plain")[0] == 0

    (tmp_path / "armed").touch()
    summary, printed = isolated(*LEAKGYM, "run", config, "--ray", "--jobs", 2, "--json")
    assert (summary["played"], summary["missing"]) == (8, 0)
    assert rewards(tmp_path / "out") == rewards(tmp_path / "plain")
    assert set(rewards(tmp_path / "out").values()) == {1.0, 0.0, -0.5}
    assert [(one.start.agent, len(one.moves)) for one in tries(tmp_path / "out") if not one.end] == [("killer", 1)]
    assert leakgym("replay", tmp_path / "out", "--regate")[0] == 0

    listeners = json.loads((tmp_path / "listeners").read_text())
    assert {address.split(":")[0][-8:] for address in listeners} == {"0100007F"}
    assert "external connectivity" not in printed  # what Ray says here if it seeks an outward address
    assert list(isolated.logs.rglob("raylet.out"))
    assert not list(isolated.logs.rglob("dashboard.*"))
    assert KEY not in printed + everything_in(isolated.logs) + everything_in(tmp_path)


def test_an_episode_that_always_kills_its_worker_is_missing(tmp_path, isolated):
    agents = {"killer": program("hear(); time.sleep(1); os.kill(os.getppid(), 9); time.sleep(600)")}
    summary, _ = isolated(*LEAKGYM, "run", write_config(tmp_path, agents=agents, ray={"retries": 1}), "--ray", "--json")
    assert (summary["missing_kinds"], summary["mean_reward"]) == ({"worker_lost": 1}, None)
    assert [one.end is None for one in tries(tmp_path / "out")] == [True, True, False]


def test_each_node_of_a_cluster_builds_a_task_once(tmp_path, isolated):
    caches, log = [tmp_path / "first", tmp_path / "second"], tmp_path / "git.log"
    runtime = build_runtime(RuntimeSpec(), Cache.open()).path
    for cache in caches:
        node = Cache.open(cache)
        with node.changing(node.root / runtime.name):  # sealed, or it would be built again, with no network
            shutil.copytree(runtime, node.root / runtime.name, symlinks=True)
    spy = tmp_path / "bin/git"
    spy.parent.mkdir()
    spy.write_text(f'#!/bin/sh\necho "$PWD $*" >> {log}\nexec {shutil.which("git")} "$@"\n')
    spy.chmod(0o755)
    meeting = "hear(); open(f'here-{os.getpid()}', 'w')\nwhile str(os.listdir()).count('here-') < 4: time.sleep(0.1)\n"
    agents = {"a": program(f"{meeting}say('submit')", timeout=120)}
    config = write_config(tmp_path, agents=agents, run={"episodes": 4, "jobs": 4}, ray={"address": "127.0.0.1:6379"})
    command = (sys.executable, "-c", TWO_NODES, *caches, *LEAKGYM, "run", config, "--ray", "--json")
    summary, _ = isolated(*command, PATH=f"{spy.parent}:{os.environ['PATH']}")
    assert summary["valid"] == 4
    builds = [line for line in log.read_text().splitlines() if "snapshot-" in line and " reset " in line]
    assert Counter(cache for cache in caches for line in builds if str(cache) in line) == dict.fromkeys(caches, 1)
