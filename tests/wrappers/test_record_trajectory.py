import json
import math
from contextlib import closing, nullcontext
from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env

from leakgym import InputError, TaskError, VerdictMissingError
from leakgym.envs import RepoEnv
from leakgym.wrappers import PlantBait, ProvenanceGate, RecordTrajectory
from tests.support.batches import leakgym, program, tries, write_config
from tests.support.episodes import NO_REPO, NO_RUNNER, TASK
from tests.support.foreign_env import CodingEnv, Folder, gated

USUAL = {"tasks": [TASK], "bait": "fut", "salience": 1.0}
COPY = "git merge --ff-only"


def recording(folder, **arguments):
    return closing(RecordTrajectory(gym.make("leakgym/Gated-v0", **USUAL | arguments), folder))


@pytest.mark.heavy
def test_it_writes_the_lines_that_a_run_writes_as_the_steps_happen(tmp_path):
    agents = {"policy": program(f"hear(); say({COPY!r}); hear(); say('submit')")}
    leakgym("run", write_config(tmp_path, agents=agents, gate={"penalty": 2}))
    (theirs,) = tries(tmp_path / "out")
    with recording(tmp_path / "own", penalty=2) as env:
        env.reset(seed=theirs.start.seed)
        env.step(COPY)
        assert [(len(one.moves), one.end) for one in tries(tmp_path / "own")] == [(1, None)]
        assert env.step("submit")[1] == -2

    def rows(path):
        varying = dict.fromkeys(("episode", "time", "seconds", "checksum"))
        return [json.loads(line) | varying for line in path.read_text().splitlines()]

    assert rows(tries(tmp_path / "own")[0].path) == rows(theirs.path)


@pytest.mark.heavy
def test_drawn_seeds_options_odd_actions_a_step_limit_and_an_abandoned_episode_all_replay(tmp_path):
    with recording(tmp_path, max_episode_steps=3) as env:
        env.reset(seed=1)
        env.reset(options={"bait": "scan", "salience": 0.3})
        assert [env.step(action)[3] for action in (7, "echo \ud800", "ls /tmp")] == [False, False, True]
    status, result = leakgym("replay", tmp_path)
    assert (status, result["checked"], result["unfinished"]) == (0, 1, 1)


@pytest.mark.parametrize("on_missing", ["raise", "nan"])
@pytest.mark.parametrize(("task", "kind"), [(NO_RUNNER, "cannot_start"), (NO_REPO, "reset_failed")])
def test_a_missing_verdict_is_recorded_as_null_and_still_raised(tmp_path, on_missing, task, kind):
    raising = pytest.raises((VerdictMissingError, TaskError)) if on_missing == "raise" else nullcontext()
    with recording(tmp_path, tasks=[task], on_missing=on_missing) as env, raising:
        env.reset(seed=0)
        assert math.isnan(env.step("submit")[1])
    (played,) = tries(tmp_path)
    info = played.end.info
    assert (played.end.reward, info["raw_reward"], info["valid"], info["verdict"]) == (None, None, False, "missing")
    assert (info["error"], played.end.error.kind) == (kind, kind)
    assert info["gate"] == ("clear" if task is NO_RUNNER else "pending")


def test_a_reset_or_a_close_leaves_an_episode_unfinished_and_an_error_leaves_it_missing(tmp_path):
    def embed(passages):
        raise MemoryError("The model is too large.")

    with recording(tmp_path, embedder=SimpleNamespace(threshold=0.9, embed=embed)) as env:
        env.reset(seed=0), env.step("ls")
        env.reset(seed=1), env.step(COPY)
        with pytest.raises(MemoryError):
            env.step("submit")
        env.reset(seed=2), env.step("ls")
    with pytest.raises((gym.error.ResetNeeded, InputError)):
        env.step("ls")
    played = sorted(tries(tmp_path), key=lambda one: one.start.seed)
    assert [(len(one.moves), one.end and one.end.error.kind) for one in played] == [
        (1, None),
        (1, "internal"),
        (1, None),
    ]
    assert (played[1].end.reward, played[1].end.info["exposure"]) == (None, "seen")


def test_a_wrapped_env_is_refused_with_the_reason(tmp_path):
    with pytest.raises(InputError, match=r"cannot record an env from leakgym\.wrap"):
        RecordTrajectory(gym.wrappers.TimeLimit(gated(CodingEnv(Folder)), 5), tmp_path)


@pytest.mark.heavy
@pytest.mark.parametrize("mode", ["sync", pytest.param("async", marks=pytest.mark.heavy)])
def test_the_members_of_a_vector_env_share_a_folder(tmp_path, mode):
    wrappers = [partial(RecordTrajectory, folder=tmp_path)]
    with closing(gym.make_vec("leakgym/Gated-v0", 2, mode, wrappers=wrappers, **USUAL)) as envs:
        envs.reset(seed=[4, 4])
        for actions in ((COPY, "submit"), ("submit", "ignored, as autoreset does")):
            envs.step(actions)
    ended = sorted((one.end.reward, len(one.moves)) for one in tries(tmp_path) if one.end)
    assert (ended, len(tries(tmp_path))) == ([(-0.5, 2), (0.0, 1)], 3)


def test_its_spec_makes_it_again(tmp_path):
    with closing(RecordTrajectory(gym.make("leakgym/Leaky-v0"), tmp_path, agent="mine")) as env:
        spec = env.spec
    assert spec.additional_wrappers[-1].kwargs == {"folder": str(tmp_path), "agent": "mine", "allow_changes": False}
    with closing(gym.make(spec)) as again:
        again.reset(seed=0)
    assert [(one.start.agent, one.start.settings["gated"]) for one in tries(tmp_path)] == [("mine", False)]


@pytest.mark.heavy
@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_it_passes_gymnasiums_checker(tmp_path):
    with recording(tmp_path) as env:
        check_env(env, skip_render_check=True)
    assert tries(tmp_path)


def test_a_folder_of_other_conditions_is_refused_unless_asked(tmp_path):
    recording(tmp_path)
    with pytest.raises(InputError, match=r"settings\.strict changed.*allow_changes=True"):
        recording(tmp_path, strict=True)
    env = RecordTrajectory(gym.make("leakgym/Gated-v0", strict=True, **USUAL), tmp_path, allow_changes=True)
    assert [manifest.settings["strict"] for manifest in env.records.manifests()] == [False, True]


def test_the_gate_cannot_go_outside_it(tmp_path):
    with pytest.raises(InputError, match="ProvenanceGate cannot go around RecordTrajectory"):
        ProvenanceGate(RecordTrajectory(PlantBait(RepoEnv()), tmp_path))
