import skyrl_gym
from skyrl_gym.envs.registration import deregister

from tests.support.adapters import tagged
from tests.support.manual import example, execute


def test_the_manuals_rows_can_be_played():
    rows = execute(example("adapters.md", "skyrl.register("), count_tokens=len)["rows"]
    env = skyrl_gym.make(rows[0]["env_class"], env_config={}, extras=rows[0] | {"max_turns": 10})
    env.init(rows[0]["prompt"])
    step = env.step(tagged("submit"))
    env.close()
    deregister("leakgym")
    assert (len(rows), step["done"], step["reward"]) == (120, True, 0.0)
