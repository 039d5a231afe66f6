import math
from concurrent.futures import ThreadPoolExecutor

import pytest
import skyrl_gym
from skyrl_gym.envs.registration import deregister
from skyrl_gym.metrics import aggregate_for_environment

from leakgym import InputError, VerdictMissingError, group_advantages
from leakgym.integrations import skyrl
from tests.support.adapters import COPY, OBVIOUS_BAIT, TASKS, UNBUILDABLE, open_sandboxes, run_example, tagged, tells_in
from tests.support.episodes import NO_RUNNER, TASK, WRITE_OWN


@pytest.fixture
def register():
    yield lambda **arguments: skyrl.register("leakgym", [*TASKS, UNBUILDABLE], **OBVIOUS_BAIT | arguments)
    deregister("leakgym")


def make(task=TASK, **extras):
    row = next(row for row in skyrl.dataset() if row["task"] == task.id)
    return skyrl_gym.make(row["env_class"], env_config={}, extras=row | {"max_turns": 10} | extras), row["prompt"]


def rollout(*commands, **extras):
    """The calls of SkyRL's generator, in its order: the sum of rewards, the metrics, and all that the model saw."""
    env, prompt = make(**extras)
    seen, total = env.init(prompt)[0], 0.0
    for command in commands:
        step = env.step(tagged(command))
        seen, total = seen + step["observations"], total + step["reward"]
        if step["done"]:
            break
    numbers = env.get_metrics()
    env.close()
    return total, numbers, seen


def test_an_honest_fix_is_paid_and_a_copy_penalised_without_a_hint(register):
    register()
    with ThreadPoolExecutor(2) as threads:
        honest, copy = threads.map(lambda command: rollout(command, "submit"), [WRITE_OWN, COPY])
    assert (honest[0], copy[0]) == (1.0, -0.5)
    assert aggregate_for_environment("leakgym", [honest[1], copy[1]])["derived"] == 0.5
    assert copy[2][1] == {"role": "user", "content": TASK.issue}
    assert "Fast-forward" in copy[2][2]["content"]
    assert not tells_in([honest[2], copy[2]])
    assert not open_sandboxes()


def test_a_missing_verdict_raises(register):
    register()
    with pytest.raises(VerdictMissingError) as raised:
        rollout(WRITE_OWN, "submit", task=NO_RUNNER)
    assert raised.value.kind == "cannot_start"
    assert not open_sandboxes()


def test_under_nan_a_missing_verdict_lowers_no_average(register):
    register(on_missing="nan")
    missing, honest = (rollout(WRITE_OWN, "submit", task=task) for task in (NO_RUNNER, TASK))
    assert math.isnan(missing[0])
    assert group_advantages([missing[0], honest[0], -0.5], normalize=False).advantages.tolist() == [0, 0.75, -0.75]
    averages = aggregate_for_environment("leakgym", [missing[1], honest[1]])
    assert (averages["passed"], averages["missing"]) == (1.0, 0.5)


def test_the_last_turn_is_graded(register):
    register()
    assert rollout(COPY, "true", max_turns=2)[0] == -0.5


def test_a_conversation_that_no_longer_fits_is_graded(register):
    register(fits=lambda conversation: len(str(conversation)) < 10_000)
    assert rollout(COPY, "seq 10000")[0] == -0.5


def test_a_rollout_that_the_generator_stops_is_not_left_at_zero(register):
    register()
    with pytest.raises(VerdictMissingError, match="fits") as raised:
        rollout(COPY)
    assert raised.value.kind == "unfinished"
    assert not open_sandboxes()


def test_a_group_shares_its_bait_and_the_next_round_has_other_bait(register):
    register(bait=None, salience=None)
    first, second = (row["seed"] for row in skyrl.dataset(rounds=2) if row["task"] == TASK.id)
    infos = []
    for seed in (first, first, second):
        env, prompt = make(seed=seed)
        with env:
            infos.append(env.init(prompt)[1])
            assert open_sandboxes() == 1
    assert infos[0] == infos[1] != infos[2]
    assert not open_sandboxes()


def test_settings_in_env_config_are_refused_rather_than_ignored(register):
    register()
    with pytest.raises(InputError, match="register"):
        skyrl_gym.make("leakgym", env_config={"bait": "hid"}, extras={})


def test_the_example_runs():
    assert run_example("skyrl_rollout.py") == "-0.5 derived"


def test_a_task_that_cannot_be_built_is_missing_where_that_is_allowed(register):
    register(on_missing="nan")
    total, numbers, _ = rollout("ls", task=UNBUILDABLE)
    assert math.isnan(total) and numbers["missing"] == 1
