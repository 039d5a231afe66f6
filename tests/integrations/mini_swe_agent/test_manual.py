import json
from functools import partial

import yaml
from minisweagent.agents.default import DefaultAgent
from minisweagent.config import get_config_from_spec
from minisweagent.environments.docker import DockerEnvironment
from minisweagent.models.test_models import DeterministicModel, make_output

from leakgym.integrations.mini_swe_agent import GatedEnvironment
from tests.support.episodes import TASK, WRITE_OWN
from tests.support.foreign_env import checkout
from tests.support.images import image_with
from tests.support.manual import example, execute, shell

COMMANDS = ["chown -R $(id -u) . 2>/dev/null", WRITE_OWN, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]
REPLIES = [make_output("", [{"command": command}]) for command in COMMANDS]


def assumed():
    config = get_config_from_spec("mini.yaml")["agent"]
    return {"DefaultAgent": DefaultAgent, "model": DeterministicModel(outputs=REPLIES), "config": config}


def test_the_example_in_our_sandbox():
    assert execute(example("adapters.md", "with LeakgymEnvironment("), **assumed())["last"].reward == 1.0


def test_the_example_around_docker():
    docker = partial(DockerEnvironment, run_args=["--rm", "--init", "--network=none", "--pull=never"], timeout=120)
    with image_with({"/testbed": checkout()}) as image:
        code = example("adapters.md", "with GatedEnvironment(").replace("my-task-image", image)
        names = execute(code, DockerEnvironment=docker, GatedEnvironment=GatedEnvironment, task=TASK, **assumed())
    assert names["last"].reward == 1.0


def test_the_config_file_and_its_command(tmp_path):
    model = yaml.safe_dump({"model": {"model_class": "deterministic", "outputs": REPLIES}})
    (tmp_path / "gym.yaml").write_text(example("adapters.md", "environment_class:") + model)
    shell(example("adapters.md", "mini -c"), tmp_path)
    assert json.loads((tmp_path / "run.json").read_text())["info"]["leakgym"]["reward"] == 1.0
