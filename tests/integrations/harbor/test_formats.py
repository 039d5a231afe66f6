"""Exported tasks and results, as Harbor's own models read them."""

import json
import random
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import gymnasium as gym
import pytest
from harbor.models.task.task import Task
from harbor.models.trajectories import Trajectory
from harbor.utils.trajectory_validator import TrajectoryValidator
from harbor.viewer.scanner import JobScanner

from leakgym.core.errors import InputError, TaskError
from leakgym.integrations.harbor import export_results, export_tasks
from leakgym.integrations.harbor.recipe import Recipe
from leakgym.runs.records import Records
from leakgym.wrappers import RecordTrajectory
from tests.fuzz.mutations import mutated
from tests.support.adapters import COPY, OBVIOUS_BAIT, TASKS, tells_in, write_tasks
from tests.support.episodes import NO_REPO, NO_RUNNER, TASK, WRITE_OWN


def command_line(*arguments):
    command = [sys.executable, "-m", "leakgym.integrations.harbor", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    """An honest fix, a copy, a missing verdict and an unfinished episode."""
    folder = tmp_path_factory.mktemp("records")
    plays = [(TASK, [WRITE_OWN, "submit"]), (TASK, [COPY, "submit"]), (NO_RUNNER, ["submit"]), (TASK, ["ls"])]
    with RecordTrajectory(gym.make("leakgym/Gated-v0", tasks=TASKS, on_missing="nan", **OBVIOUS_BAIT), folder) as env:
        for seed, (task, actions) in enumerate(plays):
            env.reset(seed=seed, options={"task": task.id})
            for action in actions:
                env.step(action)
    return folder


@pytest.fixture(scope="module")
def job(records, tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs") / "first"
    ended = command_line("results", records, folder)
    assert ended.stdout.strip() == str(folder / "result.json"), ended.stderr
    return folder


def trials_by_reward(job):
    scanner = JobScanner(job.parent)
    results = [scanner.get_trial_result(job.name, name) for name in scanner.list_trials(job.name)]
    return {result.verifier_result and result.verifier_result.rewards["reward"]: result for result in results}


def test_harbors_viewer_reads_a_job_whose_mean_leaves_the_missing_verdict_out(job):
    scanner, trials = JobScanner(job.parent), trials_by_reward(job)
    result = scanner.get_job_result(job.name)
    (stats,) = result.stats.evals.values()
    assert (stats.metrics, stats.n_trials, stats.n_errors) == ([{"mean": 0.25}], 2, 1)
    assert (result.n_total_trials, result.stats.n_pending_trials) == (4, 1)
    assert [agent.name for agent in scanner.get_job_config(job.name).agents] == ["policy"]
    assert {reward: trial.reward_valid for reward, trial in trials.items()} == {1.0: True, -0.5: True, None: False}
    assert trials[None].exception_info.exception_type == "VerdictMissingError"
    written = {path.parents[1].name: json.loads(path.read_text())["reward"] for path in job.rglob("reward*")}
    assert written == {trials[reward].trial_name: reward for reward in (1.0, -0.5)}


def test_a_trajectory_is_valid_atif_and_holds_only_what_the_agent_saw_and_did(job):
    paths = {
        reward: job / trial.trial_name / "agent/trajectory.json" for reward, trial in trials_by_reward(job).items()
    }
    assert [TrajectoryValidator().validate(path) for path in paths.values()] == [True] * 3
    assert not tells_in([path.read_text() for path in paths.values()])
    issue, copy, submit = Trajectory.model_validate_json(paths[-0.5].read_text()).steps
    assert (issue.source, issue.message) == ("user", TASK.issue)
    assert (copy.tool_calls[0].arguments, submit.tool_calls[0].function_name) == ({"command": COPY}, "submit")
    assert "Fast-forward" in copy.observation.results[0].content


def test_the_last_try_counts_with_its_replies_its_tokens_and_any_text(records, tmp_path):
    source, copy = Records(records), Records(tmp_path / "records")
    copy.begin(source.manifests()[0], allow_changes=False, remedy="")
    one = next(one for one in source.trajectories() if one.end and one.end.reward == 1.0)
    spoken = replace(one.moves[0], reply="Try \udc80 this.", tokens={"input": 30, "output": 4})
    for moves in ([], [spoken, replace(spoken, step=2, action=None)]):
        writer = copy.writer(TASK)
        for line in (one.start, *moves, one.end):
            writer.write(line)
    job = export_results(copy.path, tmp_path / "jobs/again").parent
    (path,) = job.rglob("trajectory.json")
    _, first, second = Trajectory.model_validate_json(path.read_text()).steps
    assert (first.message, first.metrics.prompt_tokens, second.tool_calls) == ("Try ? this.", 30, None)
    assert trials_by_reward(job)[1.0].compute_token_cost_totals() == (60, None, 8, None)

    writer.path.write_text(writer.path.read_text().replace('"reward": 1.0', '"reward": 2.0'))
    with pytest.raises(InputError, match="was changed"):
        export_results(copy.path, tmp_path / "jobs/edited")
    assert [path.name for path in job.parent.iterdir()] == ["again"]


def test_results_need_records_and_a_new_folder(records, job, tmp_path):
    with pytest.raises(InputError, match="no finished episode"):
        export_results(tmp_path, tmp_path / "job")
    with pytest.raises(InputError, match="not an empty folder"):
        export_results(records, job)


def test_each_round_is_a_harbor_task_with_a_seed_of_its_own(tmp_path, compose):
    task = replace(TASK, id="org/name with spaces")
    job = export_tasks(tmp_path / "out", [task], rounds=2, bait=("fut", "hid"), salt="pepper", network=True)
    folders = sorted(job.parent.glob("tasks/*"))
    recipes = [Recipe.read(folder) for folder in folders]
    assert len({recipe.seed for recipe in recipes}) == 2
    assert {recipe.task for recipe in recipes} == {task}
    assert [Task(folder).instruction for folder in folders] == [TASK.issue] * 2
    assert "network_mode" not in (folders[0] / "environment/docker-compose.yaml").read_text()
    salted = {path.name for path in job.parent.rglob("*") if path.is_file() and "pepper" in path.read_text()}
    assert salted == {"leakgym.json"}


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"bait": "hdi"}, InputError, "Did you mean 'hid'"),
        ({"rule": "similar"}, InputError, "Did you mean 'similarity'"),
        ({"max_steps": 3}, InputError, "Unknown argument 'max_steps'"),
        ({"embedder": object()}, InputError, "must be text or a number"),
        ({"rounds": 0}, InputError, "rounds"),
        ({"tasks": [TASK, NO_REPO]}, TaskError, "no-repo"),
    ],
)
def test_a_refused_export_says_why_and_leaves_nothing(tmp_path, compose, arguments, error, message):
    with pytest.raises(error, match=message):
        export_tasks(tmp_path / "out", **{"tasks": [TASK]} | arguments)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "export_tasks"), ("{", "damaged"), ('{"format": 99}', "Upgrade"), ('{"format": 1}', "task")],
)
def test_a_folder_without_a_sound_recipe_is_refused(tmp_path, text, message):
    if text:
        (tmp_path / "leakgym.json").write_text(text)
    with pytest.raises(InputError, match=message):
        Recipe.read(tmp_path)


def test_a_damaged_recipe_is_refused_or_can_be_used(tmp_path, compose):
    sound = json.dumps(json.loads(Recipe(TASK, 1, {"bait": "hid", "memory": "1g"}).text())).encode()
    rng, usable = random.Random(0), []
    for _ in range(1000):
        (tmp_path / "leakgym.json").write_bytes(mutated(sound, rng))
        with suppress(InputError):
            recipe = Recipe.read(tmp_path)
            usable.append((recipe.image_name, recipe.settings))
    assert 0 < len(usable) < 1000


def test_the_command_line_exports_tasks_and_refuses_bad_arguments(tmp_path, compose):
    tasks = write_tasks(tmp_path / "tasks.jsonl")
    ended = command_line("tasks", tmp_path / "out", "--tasks", tasks, "--arguments", '{"bait": "hid"}')
    assert ended.stdout.strip() == str(tmp_path / "out/job.json"), ended.stderr
    assert [Recipe.read(folder).arguments for folder in tmp_path.glob("out/tasks/*")] == [{"bait": "hid"}] * 2
    ended = command_line("tasks", tmp_path / "other", "--arguments", "[]")
    assert (ended.returncode, "JSON object" in ended.stderr) == (2, True)
