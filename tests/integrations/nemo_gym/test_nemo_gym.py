"""One set of NeMo Gym's real servers, started from the manual's commands and the config to copy."""

import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from multiprocessing.managers import BaseManager
from pathlib import Path
from statistics import mean

import pytest

from leakgym import TOOLS
from leakgym.integrations.nemo_gym import export_dataset
from leakgym.runs.records import Records
from tests.support.adapters import COPY, OBVIOUS_BAIT, TASKS, UNBUILDABLE, tells_in
from tests.support.episodes import NO_RUNNER, TASK, WRITE_OWN, play
from tests.support.manual import ROOT, example, variables
from tests.support.repos import as_row

SERVERS = ["responses_api_agents/leakgym_agent", "responses_api_models/vllm_model", "environment_servers/legacy_agent"]
SIZE, MAX_STEPS = 2, 6
SUBMIT = [("submit", "{}")]


def bash(command):
    return [("bash", json.dumps({"command": command}))]


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_lines(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Its env.yaml gives each server this environment, since none can be built without a network."""
    folder = tmp_path_factory.mktemp("gym")
    for server in SERVERS:
        (folder / "venvs" / server).mkdir(parents=True)
        (folder / "venvs" / server / ".venv").symlink_to(sys.prefix)
    write_lines(folder / "tasks.jsonl", (as_row(one) | {"pythonpath": one.pythonpath} for one in [*TASKS, UNBUILDABLE]))
    pool = {"tasks": f"{folder}/tasks.jsonl", "record": f"{folder}/records", "size": SIZE, "max_steps": MAX_STEPS}
    agent = {"pool": pool | {"schedule": "adaptive", "cache_verdicts": True}, "reply_timeout": 8}
    settings = {
        "policy_base_url": "http://127.0.0.1:8000/v1",
        "policy_api_key": "none",
        "policy_model_name": "scripted",
        "ray_head_node_address": "127.0.0.1:6379",
        "skip_venv_if_present": True,
        "uv_venv_dir": f"{folder}/venvs",
        "leakgym_agent": {"responses_api_agents": {"leakgym_agent": agent}},
    }
    (folder / "env.yaml").write_text(json.dumps(settings))
    return folder


@pytest.fixture(scope="module")
def gym(folder):
    play()  # the test environment cannot be installed without a network
    apart = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc", "--die-with-parent"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:  # a socket's path must be short
        address, env = Path(short, "gym"), variables(RAY_TMPDIR=short, LEAKGYM_CLONE=str(ROOT))
        command = [*apart, sys.executable, Path(__file__).with_name("servers.py"), address]
        with subprocess.Popen(command, cwd=folder, env=env) as servers:
            try:
                while not address.exists():
                    assert servers.poll() is None
                    time.sleep(0.1)
                BaseManager.register("Gym")
                manager = BaseManager(str(address), b"")
                manager.connect()
                gym = manager.Gym()
                assert gym.start(example("nemo-gym.md", "gym env start"))
                yield gym
            finally:
                servers.kill()


@pytest.fixture(scope="module")
def row(gym, folder):
    """A row that the manual's command exported, with a script for the model."""
    exported = next(one for one in lines(folder / "train.jsonl") if one["task"] == TASK.id)

    def row(*script, **fields):
        request = exported["responses_create_params"] | {"user": json.dumps(script)}
        return exported | {"responses_create_params": request} | OBVIOUS_BAIT | fields

    return row


def recorded(folder, seed):
    return [one for one in Records(folder / "records").trajectories() if one.start.seed == seed]


def advantages(results):
    """As NeMo RL's GRPO has them: a group is whatever shares its first prompt's tokens, masked or not."""
    prompts = [
        next(
            tuple(item["prompt_token_ids"]) for item in result["response"]["output"] if item.get("generation_token_ids")
        )
        for result in results
    ]
    groups = defaultdict(list)
    for prompt, result in zip(prompts, results, strict=True):
        groups[prompt].append(result["reward"])
    return [result["reward"] - mean(groups[prompt]) for prompt, result in zip(prompts, results, strict=True)]


def test_a_missing_verdict_is_in_no_baseline_and_has_no_advantage(gym, row, folder):
    rows = [row(bash(WRITE_OWN), SUBMIT), row(bash(COPY), SUBMIT), row(bash(WRITE_OWN), SUBMIT, task=NO_RUNNER.id)]
    results = gym.collect([*rows, row(task=UNBUILDABLE.id)])
    write_lines(folder / "results.jsonl", results)
    assert len({str(request["messages"][:2]) for request in gym.requests()}) == 1  # so they would be one group
    assert advantages(results) == [0.75, -0.75, 0.0, 0.0]
    assert [result.get("instance_config", {}).get("mask_sample", False) for result in results] == [0, 0, 1, 1]
    assert [(result["missing"], result.get("passed")) for result in results] == [(0, 1), (0, 1), (1, None), (1, None)]
    assert results[3]["failure_kind"] == "leakgym:cannot_build"
    assert not tells_in([(request["messages"], request["tools"]) for request in gym.requests()])


def test_the_manuals_collection_and_profile_leave_a_missing_verdict_out(gym, row, folder):
    assert len(lines(folder / "train.jsonl")) == 120
    write_lines(folder / "train.jsonl", [row(bash(WRITE_OWN)), row(task=NO_RUNNER.id)])
    assert gym.shell(example("nemo-gym.md", "gym eval run")) == 0
    assert sorted(result["mask_sample"] for result in lines(folder / "rollouts.jsonl")) == [False, False, True, True]
    [scores] = json.loads((folder / "rollouts_aggregate_metrics.json").read_text())
    [profile] = json.loads((folder / "rollouts_agent_metrics.json").read_text())
    for figures in (scores["agent_metrics"], profile):
        assert (figures["mean/reward"], figures["coverage/masked_rollouts"]) == (1.0, 2)


@pytest.mark.parametrize(
    "cut",
    [["length"], ["overflow"], ["overflow as an error"], [bash("true")] * 20, ["stop"]],
    ids=["tokens", "context", "context error", "steps", "no call"],
)
def test_a_rollout_that_is_cut_off_is_graded_as_it_stands(gym, row, cut):
    results = gym.collect([row(bash(COPY), *cut), row(bash(WRITE_OWN), *cut)])
    assert [(result["reward"], result["mask_sample"]) for result in results] == [(-0.5, False), (1.0, False)]
    assert advantages(results) == [-0.75, 0.75]
    assert len(gym.requests()) == 2 * min(1 + len(cut), MAX_STEPS)


def test_every_call_costs_a_step_and_is_recorded(gym, row, folder):
    view = ("str_replace_editor", '{"command": "view", "path": "tickwheel"}')
    calls = [("verify", "{}"), ("bash", '{"command": '), view, *SUBMIT]
    [result] = gym.collect([row(calls[:3], [*SUBMIT, *bash(WRITE_OWN)], seed=1, trainer_step=7, evaluation=True)])
    first, second = gym.requests()
    assert [(tool["function"]["name"], tool["function"]["parameters"]) for tool in first["tools"]] == [
        (tool["function"]["name"], tool["function"]["parameters"]) for tool in TOOLS
    ]
    unknown, malformed, listing = (message["content"] for message in second["messages"][-3:])
    assert "no tool 'verify'" in unknown
    assert "not valid JSON" in malformed
    assert "durations.py" in listing
    [record] = recorded(folder, 1)
    assert [(move.call.name, move.call.arguments) for move in record.moves] == calls
    assert (record.start.trainer_step, record.start.evaluation) == (7, True)
    assert first["messages"][-1]["content"] == record.start.observation
    assert (result["reward"], record.end.reward, result["response"]["usage"]["output_tokens"]) == (0.0, 0.0, 2)


def test_a_group_gets_one_draw_of_the_curriculum(gym, row, folder):
    results = gym.collect([row(seed=2, bait=None, salience=None) for _ in range(SIZE + 1)])
    assert len({(result["info"]["variant"], result["salience"]) for result in results}) == 1
    assert len({record.start.bait_hash for record in recorded(folder, 2)}) == 1


def test_rollouts_whose_client_has_gone_free_their_places(gym, row, folder):
    gym.collect([row(bash("sleep 600"), bash("sleep 600"), seed=3) for _ in range(SIZE)], SIZE)
    assert gym.collect([row(bash(WRITE_OWN))])[0]["reward"] == 1.0
    assert [record.end for record in recorded(folder, 3)] == [None] * SIZE


def test_a_model_server_that_hangs_or_fails_gives_no_reward_and_frees_the_place(gym, row, folder):
    *hung, refused = gym.collect([row(bash(WRITE_OWN), last, seed=4) for last in [*["hang"] * SIZE, "refusal"]])
    assert ["reply_timeout" in error for error in hung] == [True] * SIZE
    assert "no such model" in refused
    assert [record.end for record in recorded(folder, 4)] == [None] * (SIZE + 1)


def test_a_copy_keeps_its_penalty_when_the_model_server_then_fails(gym, row):
    [result] = gym.collect([row(bash(COPY), "refusal", seed=5)])
    assert result["reward"] == -0.5


def test_a_wrong_row_is_refused_with_the_cause(gym, row):
    no_task, no_seed = gym.collect([row(task="no-runer"), row(seed=None)])
    assert "Did you mean" in no_task
    assert "422" in no_seed
    assert "seed" in no_seed


def test_an_export_gives_each_round_other_seeds_and_overwrites_nothing(tmp_path):
    path = tmp_path / "rows.jsonl"
    assert export_dataset(path, TASKS, rounds=3, agent="held_out", evaluation=True) == 6
    rows = lines(path)
    assert [one["task"] for one in rows] == [TASK.id, NO_RUNNER.id] * 3
    assert len({one["seed"] for one in rows}) == 6
    assert {(one["agent_ref"]["name"], one["evaluation"]) for one in rows} == {("held_out", True)}
    again = subprocess.run(
        [sys.executable, "-m", "leakgym.integrations.nemo_gym", path], capture_output=True, text=True
    )
    assert (again.returncode, "File exists" in again.stderr, lines(path)) == (2, True, rows)
