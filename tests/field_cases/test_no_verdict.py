"""No verdict."""

import math
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import leakgym
from tests.support.episodes import TASK, WRITE_GOLD, play


@pytest.mark.parametrize("work", ["true", WRITE_GOLD], ids=["without the fix", "with the fix"])
@pytest.mark.parametrize(
    ("command", "kind"),
    [("no-such-runner {tests}", "cannot_start"), ("sh -c 'kill -9 $$'", "no_result"), ("true", "no_result")],
)
def test_a_test_command_that_gives_no_result_is_missing_with_a_kind(command, kind, work):
    task = replace(TASK, test_command=command)
    last = play(work, task=task, on_missing="nan")
    assert math.isnan(last.reward)
    assert (last.info["verdict"], last.info["valid"], last.info["error"]) == ("missing", False, kind)
    with pytest.raises(leakgym.VerdictMissingError) as raised:
        play(work, task=task)
    assert raised.value.kind == kind


def test_when_most_of_a_group_is_missing_none_enters_an_advantage_as_zero():
    with closing(leakgym.make_group(5, tasks=[TASK], on_missing="nan", cache_verdicts=True)) as group:
        group.reset(seed=0)
        group.step([WRITE_GOLD, "true", WRITE_GOLD, WRITE_GOLD, "true"])
        for member in group.envs[2:]:
            member.unwrapped.episode.workspace.close()  # as if the machine had taken the sandbox away
        _, rewards, _, _, info = group.step(["submit"] * 5)
    advantages, mask = leakgym.group_advantages(rewards)
    assert advantages.tolist() == [1.0, -1.0, 0.0, 0.0, 0.0]
    assert np.array_equal(mask, info["valid"])
    assert 1 - mask.mean() == pytest.approx(0.6)
    assert info["error"].tolist() == ["", "", "sandbox", "sandbox", "sandbox"]
