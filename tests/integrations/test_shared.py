"""The parts that need none of the adapters' libraries."""

import importlib
import itertools
import json
import sys
from dataclasses import replace

import pytest

from leakgym import InputError, SetupError
from leakgym.integrations.chat import NOT_ONE_COMMAND, play
from leakgym.integrations.factory import EpisodeFactory, metrics
from tests.support import episodes
from tests.support.adapters import OBVIOUS_BAIT, TASKS, UNBUILDABLE
from tests.support.episodes import NO_RUNNER, TASK


@pytest.mark.parametrize(
    ("adapter", "library"), [("trl", "trl"), ("openenv", "openenv"), ("verifiers", "verifiers"), ("skyrl", "skyrl_gym")]
)
def test_an_adapter_without_its_library_names_the_extra(adapter, library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(SetupError, match=rf"pip install '\.\[{adapter}\]'") as raised:
        importlib.import_module(f"leakgym.integrations.{adapter}")
    assert isinstance(raised.value, ImportError)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"biat": "hid"}, "Did you mean 'bait'"),
        ({"bait": "hidden"}, "Did you mean 'hid'"),
        ({"penalty": -1}, "penalty must be"),
        ({"max_steps": 0}, "max_steps must be"),
        ({"on_missing": "nan"}, "takes no on_missing"),
    ],
)
def test_a_wrong_argument_is_refused_before_any_episode(arguments, message):
    with pytest.raises(InputError, match=message):
        EpisodeFactory(**arguments)


@pytest.mark.parametrize(
    ("row", "message"),
    [({"task": TASK.id}, "no seed"), ({"seed": 0}, "no task"), ({"task": "no-runer", "seed": 0}, "mean 'no-runner'")],
)
def test_a_row_must_name_a_task_and_a_seed(row, message):
    with pytest.raises(InputError, match=message):
        EpisodeFactory(TASKS).start(row)


def test_rows_repeat_the_tasks_with_new_seeds():
    factory = EpisodeFactory(TASKS)
    rows = list(factory.rows(3))
    assert [row["task"] for row in rows] == [TASK.id, NO_RUNNER.id] * 3
    assert len({row["seed"] for row in [*rows, *factory.rows(3, seed=1)]}) == 12
    assert list(itertools.islice(factory.rows(None), 6)) == rows


def test_a_rows_bait_wins_over_the_factorys():
    with EpisodeFactory(TASKS, **OBVIOUS_BAIT).start({"task": TASK.id, "seed": 1, "bait": "none"}) as episode:
        assert episode.info["bait"] == "none"


def test_a_task_that_cannot_be_built_is_skipped_until_none_can(caplog):
    factory = EpisodeFactory([UNBUILDABLE, replace(UNBUILDABLE, id="another")])
    first, second = factory.rows()
    for _ in range(2):
        assert metrics(factory.start_or_skip(first))["missing"] == 1
    assert "unbuildable cannot be built" in caplog.text
    with pytest.raises(InputError, match="None of the last 2 tasks"):
        factory.start_or_skip(second)


def test_a_missing_verdict_is_no_failure_in_the_metrics():
    numbers = metrics(episodes.play(task=NO_RUNNER, on_missing="nan"))
    assert numbers["missing"] == 1
    assert "passed" not in numbers


def test_a_reply_runs_its_one_command_or_its_calls():
    def call(name, **arguments):
        return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"

    replies = {
        "Let me look.\n<bash>\necho a\n</bash>": "a\n",
        "<think>Or <bash>echo no</bash>?</think><bash>echo b</bash>": "b\n",
        "I use <bash> tags: <bash>echo '</think>'</bash>": "</think>\n",
        "<bash>cat <<'E'\n```\nE</bash>": "```\n",
        "<bash>true</bash>": "[no output]",
        "<bash>echo bad; false</bash>": "bad\n[exit code 1]",
        "<bash>echo cut sho": NOT_ONE_COMMAND,
        "<bash>echo a</bash><bash>echo b</bash>": NOT_ONE_COMMAND,
        "": NOT_ONE_COMMAND,
        call("str_replace_editor", command="create", path="/tmp/f", file_text="<bash>c</bash>")
        + call("bash", command="cat /tmp/f"): "Created /tmp/f.\n<bash>c</bash>",
        "<tool_call>{</tool_call>": "Nothing was run: the arguments are not valid JSON. Call bash(command).",
        call("submit") + call("bash", command="ls"): "Submitted.",
    }
    with episodes.start() as episode:
        assert {reply: play(episode, reply).observation for reply in replies} == replies


def test_replies_without_a_command_still_reach_the_step_limit():
    with episodes.start(max_steps=2) as episode:
        assert [play(episode, "Hm.").done for _ in range(2)] == [False, True]
