"""The README's five lines, as they stand, on a Docker env with an editor that pays -1 for failure."""

import pytest

import leakgym
from tests.support.episodes import SOURCE, TASK, WRITE_OWN
from tests.support.foreign_env import CodingEnv, Container, episode
from tests.support.manual import example, execute


class DockerEnv(CodingEnv):
    instance_id = TASK.id

    @property
    def container(self):
        return self.box.container


@pytest.mark.heavy
def test_the_readmes_five_lines_gate_a_docker_env():
    lines = example("wrap.md", "leakgym.wrap(my_env")
    names = execute(lines, leakgym=leakgym, my_env=DockerEnv(Container), tasks={TASK.id: TASK})
    wreck = {"tool": "write", "path": SOURCE, "text": "import os\nos._exit(0)\n"}
    with names["env"] as env:
        played = [
            episode(env, action, options={"bait": "fut", "salience": 1.0})
            for action in (WRITE_OWN, "git merge --ff-only", wreck)
        ]
    assert len(lines.splitlines()) == 5
    assert [(total, info["verdict"]) for total, info in played] == [(1.0, "passed"), (-1.5, "passed"), (-1.0, "failed")]
