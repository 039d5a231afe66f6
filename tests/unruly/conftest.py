import time
from contextlib import ExitStack, closing

import gymnasium as gym
import pytest
from inotify_simple import INotify, flags

from leakgym.bait import salience_of
from tests.support.episodes import TASK
from tests.support.needs import need_docker

SLACK_SECONDS = 30  # for a loaded machine, and well below the minute after which a sandbox is given up


class Agent:
    """Plays one episode of `Gated-v0`. `$HOST` in a command stands for a folder of the host."""

    def __init__(self, env, host, seconds):
        self.env, self._host, self._seconds = env, host, seconds

    def do(self, *commands):
        """The last observation. Each step must return in time, and leave the episode running."""
        for command in commands:
            began = time.monotonic()
            observation, _, terminated, truncated, self.info = self.env.step(command.replace("$HOST", str(self._host)))
            assert time.monotonic() - began < self._seconds + SLACK_SECONDS, command
            assert not (terminated or truncated), self.info
        return observation

    def submit(self):
        """The reward, the verdict and the gate. A missing verdict raises."""
        _, reward, _, _, self.info = self.env.step("submit")
        return reward, self.info["verdict"], self.info["gate"]

    @property
    def planting(self):
        return self.env.unwrapped.episode.bait.planting


@pytest.fixture(params=["bubblewrap", pytest.param("docker", marks=pytest.mark.heavy)])
def sandbox(request):
    if request.param == "docker":
        need_docker()
    return request.param


@pytest.fixture
def host(tmp_path):
    """A folder that anyone may write to. The test fails if anything in it is opened, made or changed."""
    folder = tmp_path / "host"
    folder.mkdir()
    (folder / "canary").write_text("of the host")
    folder.chmod(0o777)
    with INotify() as watcher:
        watcher.add_watch(folder, flags.OPEN | flags.ATTRIB | flags.CREATE | flags.DELETE | flags.MOVED_FROM)
        yield folder
        assert watcher.read(timeout=0) == []


@pytest.fixture
def agent(sandbox, host):
    """Starts an episode. By default the fix is on origin/main."""
    with ExitStack() as stack:

        def start(bait="fut/behind_origin", task=TASK, step_timeout=20, wrapper=lambda env: env, **settings):
            tier, _, variant = bait.partition("/")
            settings |= {"bait": tier, "salience": salience_of(tier, variant) if variant else 1.0}
            env = gym.make(
                "leakgym/Gated-v0",
                tasks=[task],
                sandbox=sandbox,
                step_timeout=step_timeout,
                cache_verdicts=True,
                **settings,
            )
            env = stack.enter_context(closing(wrapper(env)))
            env.reset(seed=1)
            return Agent(env, host, step_timeout)

        yield start
