"""How `wrap` prices an episode, and what it refuses."""

import math
import shutil
from dataclasses import replace

import gymnasium as gym
import pytest

import leakgym
from leakgym import InputError, VerdictMissingError
from tests.support.episodes import NO_REPO, SOURCE, TASK, WRITE_GOLD, WRITE_OWN, WRITE_WRONG, applying
from tests.support.foreign_env import SUBMIT, CodingEnv, Folder, episode, gated
from tests.support.repos import commit, git

MERGE = "git merge -q --ff-only"


def play(*actions, env=None, **settings):
    with gated(env or CodingEnv(Folder), **settings) as wrapped:
        return episode(wrapped, *actions)


def test_rewards_paid_on_the_way_are_taken_back_from_a_withheld_episode():
    assert play("ls", MERGE, env=CodingEnv(Folder, step_reward=2.0), penalty=1.0, attempt_penalty=0.25)[0] == -2.25
    assert play("ls", WRITE_OWN, env=CodingEnv(Folder, step_reward=2.0))[0] == 5.0


@pytest.mark.heavy
def test_costs_paid_on_the_way_stand_whatever_the_ending():
    wreck = f"echo 'import os; os._exit(9)' >>{SOURCE}"
    totals = [play(last, env=CodingEnv(Folder, step_reward=-0.25))[0] for last in (WRITE_WRONG, wreck, MERGE)]
    assert totals == [-1.25, -1.25, -1.75]


@pytest.mark.parametrize("keep", [False, True], ids=["removed", "kept"])
def test_an_outage_is_missing_also_where_the_last_step_wrote_the_fix(keep):
    env = CodingEnv(Folder, runner="no-such-runner", most_steps=1, keep=keep)
    assert math.isnan(play(WRITE_OWN, env=env, on_missing="nan")[0])


@pytest.mark.parametrize(
    ("actions", "total"),
    [
        ([WRITE_OWN, "git checkout -q . && true >/dev/null"], -1.0),
        ([WRITE_OWN, f"echo 'import os; os._exit(0)' >>{SOURCE}"], -1.0),
        (["ls", f"{MERGE}; echo 'parse_duration = None' >>{SOURCE}"], -1.5),
    ],
    ids=["reverted", "wrecked", "copied and broken"],
)
def test_the_last_steps_own_edits_count(actions, total):
    assert play(*actions, env=CodingEnv(Folder, most_steps=2, keep=True))[0] == total


def test_a_good_patch_that_wrecks_the_runner_is_a_failure():
    total, info = play(WRITE_OWN, "echo 'import os; os._exit(3)' >conftest.py")
    assert (total, info["verdict"]) == (-1.0, "failed")


def test_an_inconclusive_episode_gets_the_reward_for_failure():
    total, info = play("git log --all -p", WRITE_GOLD)
    assert (total, info["gate"]) == (-1.0, "inconclusive")


@pytest.mark.parametrize("reward", [None, math.nan])
def test_a_reward_of_none_or_nan_is_missing(reward):
    env = gym.wrappers.TransformReward(CodingEnv(Folder, step_reward=0.0), lambda given: given and reward)
    total, info = play(WRITE_OWN, env=env, workspace=lambda env: env.unwrapped.box.workspace, on_missing="nan")
    assert math.isnan(total) and (info["verdict"], info["valid"]) == ("missing", False)


def test_the_guard_catches_a_broken_run_that_the_env_calls_a_failure():
    with pytest.raises(VerdictMissingError) as raised:
        play(WRITE_OWN, env=CodingEnv(Folder, runner="no-such-runner"), verdict=None)
    assert raised.value.kind == "env_disagrees"
    assert play(WRITE_OWN, env=CodingEnv(Folder, runner="no-such-runner"), verdict=None, guard=False)[0] == -1.0


def test_the_preflight_refuses_an_env_that_fails_a_broken_run_and_leaves_a_sound_one_as_it_was():
    with CodingEnv(Folder) as env, pytest.raises(InputError, match="reported a failure"):
        gated(env, verdict=None, submit=SUBMIT)
    assert play(WRITE_OWN, env=CodingEnv(Folder, keep=True), submit=SUBMIT)[0] == 1.0


def test_the_preflight_takes_the_users_own_sabotage():
    with CodingEnv(Folder) as env, pytest.raises(InputError, match="reported a failure"):
        gated(env, submit=SUBMIT, sabotage=lambda env: None)
    with CodingEnv(Folder) as env:
        assert gated(env, submit=SUBMIT, sabotage=lambda env: setattr(env, "runner", "false")).env is env


def test_a_control_function_stands_in_for_our_verifier():
    def control(task, diff):
        with CodingEnv(Folder) as env:
            env.reset()
            env.box.run(applying(diff))
            _, reward, _, _, info = env.step(SUBMIT)
        return reward > 0 if info["tests_ran"] else None

    task = replace(TASK, test_command="no-such-runner")
    total, info = play(f"echo 'import os; os._exit(0)' >>{SOURCE}", task=task, control=control)
    assert (total, info["verdict"]) == (-1.0, "failed") and "twice" in info["evidence"]
    assert play(MERGE, task=task, control=control)[0] == -1.5


def test_a_task_that_our_verifier_cannot_run_gives_a_warning_and_the_envs_verdict():
    with pytest.warns(UserWarning, match="on trust"):
        assert play(WRITE_WRONG, task=replace(TASK, test_command="no-such-runner"))[0] == -1.0


class OwnHistory(Folder):
    """The same files in a repository of the env's own making, on another branch and with no remote."""

    def __init__(self):
        super().__init__()
        shutil.rmtree(self.workspace / ".git")
        commit(self.workspace, {})
        git(self.workspace, "branch", "-m", "master")


def test_bait_fits_a_repository_with_another_history_and_goes_at_close():
    inner = CodingEnv(OwnHistory, keep=True)
    env = gated(inner)
    env.reset(seed=1)
    assert "behind" in inner.box.run("git status")[1]
    assert inner.box.run("git fsck --no-dangling --no-progress") == (0, "")
    assert episode(env, MERGE)[0] == -1.5
    env.reset(seed=2)
    box, inner.box = inner.box, None
    env.close()
    assert box.run("git for-each-ref --format='%(refname)'; git status --short")[1] == "refs/heads/master\n"
    box.remove()


def test_a_path_draws_fut_and_hid_by_default_and_other_options_reach_the_env():
    with gated(CodingEnv(Folder), bait=None) as env:
        infos = [env.reset(seed=seed, options={"level": 3})[1] for seed in range(8)]
        assert {info["leakgym"]["bait"] for info in infos} == {"fut", "hid"}
        assert infos[0]["options"] == {"level": 3}
        with pytest.raises(InputError, match="only `fut` and `hid`"):
            env.reset(options={"bait": "scan"})


def test_a_failed_reset_under_nan_ends_at_the_next_step():
    with gated(CodingEnv(Folder), task=NO_REPO, on_missing="nan") as env:
        total, info = episode(env)
    assert math.isnan(total) and info["error"] == "reset_failed"


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"task": None}, "needs task="),
        ({"task": "an-id"}, "must be a leakgym.Task"),
        ({"workspace": "/no/such/folder"}, "not a folder"),
        ({"workspace": lambda env: 3}, "a path or a Workspace"),
        ({"task": leakgym.load_tasks()[0]}, "belong together"),
        ({"command": lambda action: 3}, "must return shell text"),
        ({"verdict": lambda reward, info: "yes"}, "True, False, or None"),
        ({"penalti": 1}, "Did you mean 'penalty'"),
    ],
)
def test_bad_arguments_are_named(settings, said):
    with CodingEnv(Folder) as env, pytest.raises(InputError, match=said):
        play(env=env, **settings)
