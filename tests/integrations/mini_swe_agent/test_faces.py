import pytest

from tests.integrations.mini_swe_agent.test_mini_swe_agent import SUBMIT, image, make, repo, run  # noqa: F401
from tests.support.faces import test_the_same_commands_earn_the_same_through_every_face  # noqa: F401


@pytest.fixture(params=["ours", "local", "docker"])
def kind(request):
    return request.param


@pytest.fixture
def face(make):  # noqa: F811
    def agent(commands, bait):
        run(env := make(**bait), *commands, SUBMIT)
        return env.finish().reward, env.finish().info

    return agent
