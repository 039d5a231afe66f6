"""The pool on a Ray cluster of two nodes, and its benchmark at a small size."""

import json
import subprocess
import sys

import pytest

from benchmarks.pool import apart
from tests.support.episodes import play

pytestmark = pytest.mark.heavy


def test_a_task_keeps_to_its_node_and_a_lost_node_costs_only_its_episodes():
    play()  # the test environment cannot be installed without a network
    said = json.loads(apart(sys.executable, "-m", "tests.pool.on_ray").splitlines()[-1])
    first, second = said.pop("homes")
    assert first == second and len(set(first)) == 2
    assert said == {"lost": "worker_lost", "later": 1.0, "recorded": ["", "worker_lost"], "joined": False}


def test_the_benchmark_finds_no_wrong_reward_and_nothing_left_running():
    table = subprocess.check_output([sys.executable, "-m", "benchmarks.pool", "--rollouts", "10"], text=True)
    assert "| wrong rewards | 0 | 0 | 0 |" in table
    assert "| left running | 0 | 0 | 0 |" in table
