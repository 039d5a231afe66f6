import json

import pytest

from leakgym.integrations.harbor import export_tasks
from tests.integrations.harbor.test_trials import play
from tests.support.episodes import TASK
from tests.support.faces import test_the_same_commands_earn_the_same_through_every_face  # noqa: F401


@pytest.fixture
def face(compose, tmp_path):
    def trial(commands, bait):
        played = play(export_tasks(tmp_path, [TASK], **bait), *commands)
        return played.reward, json.loads((played.folder / "leakgym.json").read_text())["info"]

    return trial
