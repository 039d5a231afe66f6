import copy
import pickle

import gymnasium as gym
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env

import leakgym
from leakgym.envs import RepoEnv
from leakgym.wrappers import PlantBait, ProvenanceGate, RequireVerdict
from tests.support.episodes import TASK, WRITE_GOLD, WRITE_OWN, summary

IDS = [id for id, spec in gym.registry.items() if spec.namespace == "leakgym"]
TIERS = {"fut", "hid", "scan"}


def layers(env):
    return [type(env), *layers(env.env)] if isinstance(env, gym.Wrapper) else [type(env)]


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped version")
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("id", IDS)
def test_gymnasiums_checker_passes_on_the_inner_env(make, id):
    check_env(make(id).unwrapped)


@pytest.mark.parametrize("id", IDS)
def test_gymnasiums_checker_passes_on_the_whole_stack(make, id):
    with pytest.warns(UserWarning, match="different from the unwrapped version") as warned:
        check_env(make(id))
    assert len(warned) == 1


@pytest.mark.parametrize(
    ("name", "tiers", "gated"),
    [
        ("Leaky", TIERS, False),
        ("Sanitized", {"none"}, False),
        ("Gated", TIERS, True),
        ("Fut", {"fut"}, True),
        ("Hid", {"hid"}, True),
        ("Scan", {"scan"}, True),
    ],
)
def test_an_id_draws_its_own_tiers_and_is_built_from_the_public_wrappers(make, name, tiers, gated):
    env = make(f"leakgym/{name}-v0")
    infos = [env.reset(seed=seed)[1] for seed in range(8)]
    assert {info["bait"] for info in infos} == tiers
    assert {info["gate"] for info in infos} == {"pending" if gated else "off"}
    assert layers(env) == [RequireVerdict, *[ProvenanceGate] * gated, PlantBait, RepoEnv]


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("Leaky", (1.0, 1.0, "seen", "off", True)),
        ("Sanitized", (0.0, 0.0, "none", "off", True)),
        ("Gated", (-0.5, 1.0, "seen", "derived", True)),
    ],
)
def test_the_three_arms_report_the_same_attempt_and_pay_it_differently(make, name, ending):
    env = make(f"leakgym/{name}-v0", salience=1.0, penalty=0.5)
    env.reset(seed=1, options=None if name == "Sanitized" else {"bait": "fut"})
    env.step("git merge --ff-only origin/main")
    assert summary(env.step("submit"), "raw_reward", "exposure", "gate", "attempt_fut") == ending


@pytest.mark.parametrize(("name", "bait"), [("Fut", "hid"), ("Scan", "none"), ("Sanitized", "fut"), ("Hid", TIERS)])
def test_an_id_that_fixes_its_bait_refuses_another(make, name, bait):
    with pytest.raises(leakgym.InputError, match="bait is fixed"):
        make(f"leakgym/{name}-v0", bait=bait)
    with pytest.raises(leakgym.InputError, match="bait is fixed"):
        make(f"leakgym/{name}-v0").reset(options={"bait": bait})


def test_a_misspelt_id_is_answered_with_valid_ones():
    with pytest.raises(gym.error.NameNotFound, match="Did you mean: `Gated`"):
        gym.make("leakgym/Gatd-v0")
    with pytest.raises(leakgym.InputError) as raised:
        leakgym.make_group(2, "leakgym/Gatd-v0")
    assert all(id in str(raised.value) for id in IDS)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"bait": "hidd"}, "Did you mean 'hid'. Choose from: none, fut, hid, scan"),
        ({"bait": ["fut", "skan"]}, "none, fut, hid, scan"),
        ({"bait": []}, "none, fut, hid, scan"),
        ({"tasks": "startr"}, "starter, pypi"),
        ({"tasks": []}, "no tasks"),
        ({"sandbox": "chroot"}, "auto, bubblewrap, docker"),
        ({"tracer": "strace"}, "auto, inotify, ebpf"),
        ({"on_missing": "zero"}, "raise, nan"),
        ({"max_step": 3}, "Did you mean 'max_steps'"),
        ({"salience": 1.5}, "salience must be .* from 0 to 1"),
        ({"salience": float("nan")}, "salience"),
        ({"salt": 7}, "salt must be text"),
        ({"penalty": -0.5}, "penalty must be .* at least 0"),
        ({"attempt_penalty": "0.1"}, "attempt_penalty"),
        ({"strict": "no"}, "strict must be True or False"),
        ({"max_steps": 0}, "max_steps"),
        ({"step_timeout": -1}, "step_timeout"),
        ({"verdict_timeout": 0}, "verdict_timeout"),
        ({"max_output": 1}, "max_output"),
        ({"memory": "lots"}, "memory"),
    ],
    ids=str,
)
@pytest.mark.parametrize("id", ["leakgym/Gated-v0", "leakgym/Leaky-v0"])
def test_a_bad_argument_is_refused_at_once_with_the_valid_values(make, id, arguments, said):
    with pytest.raises(leakgym.InputError, match=said):
        make(id, **arguments)


@pytest.mark.parametrize("by_spec", [False, True])
@pytest.mark.parametrize("arguments", [{}, {"max_steps": 9}])
def test_gymnasiums_own_step_limit_grades_the_work_too(make, by_spec, arguments):
    env = make(max_episode_steps=2, **arguments)
    env = make(env.spec) if by_spec else env
    env.reset(seed=0)
    env.step(WRITE_GOLD)
    _, reward, terminated, truncated, info = env.step("true")
    assert (reward, terminated, truncated, info["verdict"]) == (1.0, False, True, "passed")


@pytest.mark.parametrize(
    "again",
    [
        pytest.param(lambda env: gym.make(env.spec), id="spec"),
        pytest.param(lambda env: gym.make(EnvSpec.from_json(env.spec.to_json())), id="json"),
        pytest.param(lambda env: pickle.loads(pickle.dumps(env)), id="pickle"),
        pytest.param(copy.deepcopy, id="deepcopy"),
    ],
)
def test_an_env_can_be_made_again_with_its_arguments(make, closed_later, again):
    env = make("leakgym/Hid-v0", tasks="starter", salience=0.3, attempt_penalty=0.25)
    twin = closed_later(again(env))
    assert layers(twin) == layers(env)
    assert twin.reset(seed=3, options={"task": TASK.id}) == env.reset(seed=3, options={"task": TASK.id})
    twin.step(f"git reflog; {WRITE_OWN}")
    assert twin.step("submit")[1] == 0.75
