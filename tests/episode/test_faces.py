"""The faces that need no other library."""

from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import pytest

from leakgym import Episode, PlantBait, ProvenanceGate, RecordTrajectory, RequireVerdict
from leakgym.envs import RepoEnv
from leakgym.runs.records.replay import Reviewer
from tests.support import foreign_env
from tests.support.episodes import TASK, play
from tests.support.faces import test_the_same_commands_earn_the_same_through_every_face  # noqa: F401
from tests.support.manual import example, execute
from tests.support.needs import need_docker

OWN = {"tasks": [TASK], "cache_verdicts": True}


def through(env, commands):
    with env:
        env.reset(seed=1)
        *_, (_, reward, _, _, info) = map(env.step, [*commands, "submit"])
    return reward, info


def episode(commands, bait, _):
    last = play(*commands, **bait)
    return last.reward, last.info


def episode_in_a_workspace(commands, bait, _):
    box = foreign_env.Folder()
    last = execute(
        example("wrap.md", "episode.action(command)"),
        leakgym=SimpleNamespace(Episode=partial(Episode, cache_verdicts=True, **bait)),
        task=TASK,
        seed=1,
        folder=box.workspace,
        commands=commands,
        run=lambda command: box.run(command)[1],
    )["last"]
    box.remove()
    return last.reward, last.info


def gated_id(commands, bait, _):
    return through(gym.make("leakgym/Gated-v0", **OWN, **bait), commands)


def tiers_id(commands, bait, _):
    return through(gym.make(f"leakgym/{bait['bait'].title()}-v0", salience=bait["salience"], **OWN), commands)


def wrappers(commands, bait, _):
    return through(RequireVerdict(ProvenanceGate(PlantBait(RepoEnv(**OWN), **bait))), commands)


def reviewed(review):
    def face(commands, bait, folder):
        through(env := RecordTrajectory(gym.make("leakgym/Gated-v0", **OWN, **bait), folder), commands)
        [trajectory] = env.records.trajectories()
        found = review(Reviewer(env.records), trajectory)
        assert found.differences == []
        return found.reward, trajectory.end.info | vars(found)

    return face


def wrapped(box):
    def face(commands, bait, _):
        if box is foreign_env.Container:
            need_docker()
        with foreign_env.gated(foreign_env.CodingEnv(box), cache_verdicts=True, **bait) as env:
            total, info = foreign_env.episode(env, *commands)
        return total + (total < 0), info  # that env pays -1 for a failure

    return face


QUICK = {"Episode": episode, "Gated-v0": gated_id, "wrap": wrapped(foreign_env.Folder)}
SLOW = {
    "Episode.action": episode_in_a_workspace,
    "a tier's id": tiers_id,
    "wrappers": wrappers,
    "wrap of a container": wrapped(foreign_env.Container),
    "wrap of a hosted sandbox": wrapped(foreign_env.Provider),
    "replay": reviewed(Reviewer.replay),
    "regate": reviewed(Reviewer.regate),
}


@pytest.fixture(params=[*QUICK, *(pytest.param(name, marks=pytest.mark.heavy) for name in SLOW)])
def face(request, tmp_path):
    return lambda commands, bait: (QUICK | SLOW)[request.param](commands, bait, tmp_path)
