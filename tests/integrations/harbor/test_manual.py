import json
import socket
import subprocess
from contextlib import suppress

import gymnasium as gym
import requests

from leakgym.wrappers import RecordTrajectory
from tests.support.episodes import TASK
from tests.support.manual import example, shell, variables
from tests.support.processes import eventually


def test_the_oracle_is_paid_on_an_exported_task(tmp_path, compose):
    export, run = example("adapters.md", "harbor run -c").splitlines()
    shell(export, tmp_path)
    shell(f"{run} -p baited/tasks -i '{TASK.id}*'", tmp_path)
    [trial] = tmp_path.glob("jobs/*/*/leakgym.json")
    assert json.loads(trial.read_text())["reward"] == 1.0


def test_records_become_a_job_that_the_viewer_lists(tmp_path):
    with RecordTrajectory(gym.make("leakgym/Gated-v0", tasks=[TASK]), tmp_path / "runs/first") as env:
        env.reset(seed=0)
        env.step("submit")
    export, view = example("adapters.md", "harbor view").splitlines()
    shell(export, tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def lists_the_job():
        with suppress(requests.ConnectionError):
            return "first" in requests.get(f"http://127.0.0.1:{port}/api/jobs", timeout=60).text

    with subprocess.Popen(["bash", "-c", f"exec {view} --port {port}"], cwd=tmp_path, env=variables()) as viewer:
        try:
            assert eventually(lambda: viewer.poll() is None and lists_the_job(), 120)
        finally:
            viewer.terminate()
