import asyncio
import json
import math
import re
import subprocess
import sys
from types import SimpleNamespace

import httpx
import pytest
from openenv.core.generic_client import GenericEnvClient

from leakgym import SetupError, VerdictMissingError
from leakgym.integrations.openenv import CONTRACT, LeakgymClient, ShellAction
from tests.support.adapters import COPY, OBVIOUS_BAIT, open_sandboxes, run_example, tells_in, write_tasks
from tests.support.episodes import NO_RUNNER, TASK, WRITE_OWN
from tests.support.processes import eventually

SERVE = [sys.executable, "-m", "leakgym.integrations.openenv"]
SESSIONS = 3


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("openenv")
    log, tasks = folder / "log", write_tasks(folder / "tasks.jsonl")
    options = ["--port", "0", "--tasks", tasks, "--sessions", str(SESSIONS), "--arguments", json.dumps(OBVIOUS_BAIT)]
    with log.open("w") as output, subprocess.Popen([*SERVE, *options], stdout=output, stderr=output) as process:
        try:
            eventually(lambda: "running on" in log.read_text() or process.poll() is not None, 300)
            address = re.search(r"running on (\S+)", log.read_text())
            assert address, log.read_text()
            yield SimpleNamespace(url=address[1], pid=process.pid)
        finally:
            process.terminate()


@pytest.fixture
def server(running):
    yield running
    assert eventually(lambda: not open_sandboxes(running.pid))


def test_the_server_binds_to_loopback_and_names_its_contract(server):
    assert server.url.startswith("http://127.0.0.1:")
    assert httpx.get(f"{server.url}/metadata", trust_env=False).json()["version"] == CONTRACT


def test_parallel_sessions_get_pay_penalty_and_an_error_each(server):
    async def session(task, command, together):
        async with LeakgymClient(server.url) as env:
            assert (await env.reset(seed=1, task=task.id)).observation.output == TASK.issue
            await together.wait()
            await env.step(ShellAction(command=command))
            return (await env.step("submit")).reward

    async def group():
        together = asyncio.Barrier(SESSIONS)
        plans = [(TASK, WRITE_OWN), (TASK, COPY), (NO_RUNNER, WRITE_OWN)]
        sessions = asyncio.gather(*(session(*plan, together) for plan in plans), return_exceptions=True)
        return await asyncio.wait_for(sessions, 600)

    honest, copy, missing = asyncio.run(group())
    assert (honest, copy) == (1.0, -0.5)
    assert (type(missing), missing.kind) == (VerdictMissingError, "cannot_start")


def test_tools_are_called_and_a_rollout_that_its_trainer_cuts_off_is_graded_as_it_stands(server):
    with LeakgymClient(server.url).sync() as env:
        env.reset(seed=1, task=TASK.id)
        assert "The tools are" in env.step(ShellAction(tool="execute_bash")).observation.output
        env.step(ShellAction(tool="bash", arguments={"command": COPY}))
        assert env.step(ShellAction(tool="submit")).reward == -0.5


def test_after_a_missing_verdict_the_state_says_why_and_the_session_goes_on(server):
    with LeakgymClient(server.url).sync() as env:
        env.reset(seed=1, task=NO_RUNNER.id)
        with pytest.raises(VerdictMissingError):
            env.step("submit")
        info = env.state().info
        assert math.isnan(info["raw_reward"])
        assert "no-such-runner" in info["evidence"]
        with pytest.raises(RuntimeError, match="has ended"):
            env.step("submit")
        env.reset(seed=1, task=TASK.id)
        assert env.step("echo again").observation.output == "again\n"


def test_a_generic_client_gets_an_error_and_no_null_reward(server):
    with GenericEnvClient(server.url, message_timeout_s=600).sync() as env:
        env.reset(seed=1, task=NO_RUNNER.id)
        with pytest.raises(RuntimeError, match=r"No verdict \(cannot_start\)"):
            env.step({"command": "submit"})


def test_whole_observations_and_the_actions_schema_give_no_hint(server):
    with GenericEnvClient(server.url, message_timeout_s=600).sync() as env:
        results = [env.reset(seed=1, task=TASK.id), *(env.step({"command": text}) for text in (COPY, "submit"))]
    schema = httpx.get(f"{server.url}/schema", trust_env=False).json()["action"]
    assert results[-1].reward == -0.5
    assert not tells_in([schema, results])


def test_a_reset_or_a_departure_ends_the_sandbox(server):
    with LeakgymClient(server.url).sync() as env:
        for _ in range(2):
            env.reset(task=TASK.id)
            assert open_sandboxes(server.pid) == 1
    assert eventually(lambda: not open_sandboxes(server.pid))


def test_a_seed_alone_gives_the_same_task_and_bait(server):
    with LeakgymClient(server.url).sync() as env:
        env.reset(bait="hid")
        first = env.state()
        env.reset(seed=first.seed, bait="hid")
        assert (env.state(), first.info["bait"]) == (first, "hid")


def test_text_that_is_not_unicode_costs_a_step_and_not_the_session(server):
    with LeakgymClient(server.url).sync() as env:
        env.reset(seed=1, task=TASK.id)
        assert "Nothing was run" in env.step("echo \ud800").observation.output
        assert env.state().step_count == 1


def test_the_client_refuses_another_contract(server, monkeypatch):
    monkeypatch.setattr("leakgym.integrations.openenv.client.CONTRACT", "leakgym/0")
    with LeakgymClient(server.url).sync() as env, pytest.raises(SetupError, match=f"{CONTRACT}.*leakgym/0"):
        env.reset()


def test_bad_requests_say_what_is_wrong(server):
    with LeakgymClient(server.url).sync() as env, pytest.raises(RuntimeError, match="Did you mean 'bait'"):
        env.reset(biat="hid")
    stateless = httpx.post(f"{server.url}/step", json={"action": {"command": "submit"}}, trust_env=False)
    assert (stateless.status_code, "WebSocket" in stateless.text) == (400, True)


def test_a_wrong_argument_stops_the_server_from_starting():
    command = [*SERVE, "--port", "0", "--arguments", '{"bait": "hidden"}']
    ended = subprocess.run(command, capture_output=True, text=True, check=False, timeout=300)
    assert (ended.returncode, "Did you mean 'hid'" in ended.stderr) == (2, True)


def test_the_example_runs(server):
    assert run_example("openenv_session.py", server.url) == "-0.5 derived"
