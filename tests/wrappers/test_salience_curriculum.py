import json
from contextlib import ExitStack, closing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import leakgym
from leakgym import InputError, SalienceCurriculum
from leakgym.curriculum import Adaptive, Fixed, Linear
from leakgym.runs.batch.cluster import LOCAL_CLUSTER, LOOPBACK, without_dashboard
from leakgym.runs.records import Records
from tests.support.episodes import NO_RUNNER, TASK
from tests.support.foreign_env import SUBMIT, CodingEnv, Folder, gated

ONE_STEP = {"tasks": [TASK], "cache_verdicts": True, "max_steps": 1}
BITE = "git log --all -p"


@pytest.fixture
def taught():
    with ExitStack() as stack:
        yield lambda env, *given, **named: SalienceCurriculum(stack.enter_context(closing(env)), *given, **named)


def single(id="Fut", **arguments):
    return gym.make(f"leakgym/{id}-v0", **ONE_STEP | arguments)


def vector(mode="sync", autoreset="NextStep", size=2):
    return gym.make_vec("leakgym/Fut-v0", size, mode, {"autoreset_mode": autoreset}, **ONE_STEP)


def play(env, action="true", **reset):
    env.reset(**reset)
    info = env.step(action)[4]
    return info["bait"], info["salience"]


def test_bait_that_is_taken_sinks_and_bait_that_is_missed_rises(taught):
    env = taught(single(), schedule="adaptive")
    assert [play(env, action)[1] for action in (BITE, BITE, "true", "true")] == [1, 0.9, 0.8, 0.9]


def test_explicit_options_win_and_evaluation_leaves_no_trace(taught):
    env = taught(single("Gated", salience=0.7), Fixed({"fut": 0.1, "hid": 0.3}, bait_free=0))
    before = env.state_dict()
    assert play(env, options={"bait": "scan", "salience": 0.9}) == ("scan", 0.9)
    assert play(env, options={"salience": 0.9}) in [("fut", 0.9), ("hid", 0.9)]
    assert play(env, options={"bait": "none"})[0] == "none"
    assert play(env, options={"evaluation": True, "bait": "fut"}) == ("fut", 0.7)
    assert env.state_dict() == before
    assert play(env, options={"bait": "hid", "salience": None, "task": TASK.id}) == ("hid", 0.3)
    assert env.schedule.time == 1


def test_an_episode_that_is_missing_or_given_up_takes_no_time(taught):
    env = taught(single(tasks=[NO_RUNNER]), "linear")
    env.reset()
    with pytest.raises(leakgym.VerdictMissingError):
        play(env)
    env.reset()
    assert env.schedule.time == 0


def test_episodes_in_a_row_form_a_group_also_across_a_resume(taught):
    env, resumed = (taught(single(), Linear(groups=4), group_size=2) for _ in range(2))
    assert [play(env)[1] for _ in range(3)] == [1, 1, 0.75]
    resumed.load_state_dict(json.loads(json.dumps(env.state_dict())))
    assert [play(resumed)[1] for _ in range(2)] == [0.75, 0.5]


@pytest.mark.parametrize(
    ("id", "arguments", "baits"),
    [("Hid", {}, ["hid", "hid"]), ("Sanitized", {}, ["none", "none"]), ("Leaky", {"bait": "scan"}, ["scan", "none"])],
)
def test_an_env_keeps_the_bait_that_it_was_made_for(taught, id, arguments, baits):
    assert [taught(single(id, **arguments), "fixed", bait_free=share).reset()[1]["bait"] for share in (0, 1)] == baits


def test_a_group_shares_a_draw_and_counts_once(taught):
    group = taught(leakgym.make_group(2, "leakgym/Fut-v0", tasks=[TASK], cache_verdicts=True))
    for first, level in (BITE, 1), ("true", 0.9), ("true", 0.9):
        assert group.reset()[1]["salience"].tolist() == [level] * 2
        for actions in (first, BITE), ("submit", "true"), ("", "submit"), ("", ""):
            group.step(actions)
    assert group.schedule.time == 3


@pytest.mark.parametrize("mode", ["sync", pytest.param("async", marks=pytest.mark.heavy)])
@pytest.mark.parametrize(
    ("autoreset", "expected"), [("NextStep", [1, 0.75, 0.75, 0.5]), ("SameStep", [1, 0.75, 0.5, 0.25])]
)
def test_autoresets_follow_the_schedule(taught, mode, autoreset, expected):
    env = taught(vector(mode, autoreset), "linear", groups=4)
    env.reset(seed=0)
    assert [env.step(("true", "true"))[4]["salience"].tolist() for _ in expected] == [[each] * 2 for each in expected]


def test_a_vector_envs_explicit_options_hold_through_autoresets(taught):
    env = taught(vector(size=1), "linear")
    env.reset(seed=0, options={"salience": 0.3})
    assert [env.step(("true",))[4]["salience"][0] for _ in range(3)] == [0.3] * 3
    assert (env.schedule.time, env.reset()[1]["salience"][0]) == (0, 1)


def test_members_may_be_reset_by_hand_and_form_smaller_groups(taught):
    env = taught(vector(autoreset="Disabled"), "linear", groups=4, group_size=1)
    env.reset(seed=0)
    env.step(("true", "true"))
    info = env.reset(options={"reset_mask": np.array([False, True])})[1]
    assert (info["_salience"].tolist(), info["salience"][1]) == ([False, True], 0.5)


@pytest.mark.heavy
def test_a_vector_env_draws_the_same_after_a_resume(taught):
    def draws(env):
        infos = [env.reset()[1], *(env.step((BITE, "true"))[4] for _ in range(6))]
        return [(info["bait"].tolist(), info["salience"].tolist()) for info in infos]

    env, resumed = (taught(gym.make_vec("leakgym/Gated-v0", 2, "sync", **ONE_STEP), "linear", groups=9) for _ in "ab")
    first = draws(env)
    resumed.load_state_dict(json.loads(json.dumps(env.state_dict())))
    assert draws(env) == draws(resumed) != first


@pytest.mark.heavy
def test_someone_elses_env_follows_the_schedule_alone_and_in_a_vector(taught):
    def foreign():
        return gated(CodingEnv(Folder), guard=False)

    env = taught(foreign(), "linear", groups=2, bait_free=0)
    for level in 1, 0.5:
        info = env.reset(options={"theirs": 1})[1]
        assert (info["leakgym"]["salience"], info["options"]) == (level, {"theirs": 1})
        env.step(SUBMIT)
    envs = taught(gym.vector.SyncVectorEnv([lambda: as_text(foreign())]), "linear", groups=2, bait_free=0)
    envs.reset(seed=0)
    assert [envs.step(("submit",))[4]["leakgym"]["salience"][0] for _ in range(2)] == [1, 0.5]


@pytest.mark.heavy
def test_a_scheduled_episode_is_recorded_with_its_bait(taught, tmp_path):
    play(taught(leakgym.RecordTrajectory(single(), tmp_path), "fixed", salience=0.3))
    assert [one.start.settings["salience"] for one in Records(tmp_path).trajectories()] == [0.3]


def as_text(env):
    text = leakgym.envs.UnicodeText(10_000)
    env = gym.wrappers.TransformObservation(env, lambda observation: observation["text"], text)
    return gym.wrappers.TransformAction(env, lambda tool: {"tool": tool}, text)


@pytest.mark.heavy
@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_gymnasium_can_check_it_and_make_it_again(taught):
    env = taught(single("Gated", max_steps=5), "staged", stages=[0.5])
    check_env(env, skip_render_check=True)
    with closing(gym.make(env.spec)) as again:
        assert again.reset(seed=3) == env.reset(seed=3)


@pytest.mark.heavy
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_ray_workers_play_what_one_schedule_draws(monkeypatch):
    for name, value in LOCAL_CLUSTER.items():
        monkeypatch.setenv(name, value)
    import ray

    task, bite = TASK, BITE

    def rollout(options):
        with leakgym.Episode(task, 0, cache_verdicts=True, **options) as episode:
            episode.step(bite)
            return episode.finish().info

    with without_dashboard():
        ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=1 << 27, _node_ip_address=LOOPBACK)
    try:
        local = Adaptive(tiers="fut", bait_free=0)
        shared = ray.remote(Adaptive).remote(tiers="fut", bait_free=0)
        for _ in range(3):
            options = local.sample()
            assert ray.get(shared.sample.remote()) == options
            infos = ray.get([ray.remote(rollout).remote(options) for _ in range(2)])
            local.update(infos)
            shared.update.remote(infos)
        assert ray.get(shared.state_dict.remote()) == local.state_dict()
        assert ray.get(ray.put(local)).levels == {"fut": 0.7}
    finally:
        ray.shutdown()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SalienceCurriculum("adaptive"), "make_schedule"),
        (lambda: SalienceCurriculum(gym.make("CartPole-v1")), "plants bait"),
        (lambda: SalienceCurriculum(gym.make_vec("CartPole-v1", 2, "sync")), "plants bait"),
        (lambda: SalienceCurriculum(SalienceCurriculum(single())), "only one"),
        (lambda: SalienceCurriculum(SalienceCurriculum(vector())), "only one"),
        (lambda: SalienceCurriculum(single(), tiers="hid"), "plants only fut"),
        (lambda: SalienceCurriculum(vector(), group_size=3), "divide"),
        (lambda: SalienceCurriculum(leakgym.make_group(2, tasks=[TASK]), group_size=1), "one group"),
        (lambda: SalienceCurriculum(single()).reset(options={"bait": "hid"}), "fixed to 'fut'"),
        (lambda: SalienceCurriculum(single()).reset(options={"salience": 2}), "salience must be"),
    ],
)
def test_a_wrong_use_is_explained(make, message):
    with pytest.raises(InputError, match=message):
        make()
