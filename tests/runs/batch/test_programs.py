import json
from contextlib import closing

import pytest

from leakgym.episode import ToolCall
from leakgym.runs.batch.policy import AgentError
from leakgym.runs.batch.program import ProgramAgent
from leakgym.runs.config.schema import AgentSection
from leakgym.runs.records.failures import Redactor
from tests.support.batches import leakgym, program, seen, tries, write_config
from tests.support.episodes import TASK, WRITE_OWN
from tests.support.processes import eventually, running_with


def agent(source, **keys):
    return closing(ProgramAgent(AgentSection(**program(source, **keys)), Redactor()))


def test_a_program_gets_observations_and_the_listed_variables_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setenv("LISTED", "yes")
    monkeypatch.setenv("UNLISTED", "no")
    source = (
        f"heard = [hear()]; say({WRITE_OWN!r}); heard.append(hear()); say('echo hi; (exit 3)'); heard.append(hear())\n"
        "say('submit'); json.dump([heard, sys.stdin.read(), sys.argv, dict(os.environ)], open('told.json', 'w'))"
    )
    config = write_config(tmp_path, agents={"a": program(source, env="LISTED")}, bait={"salt": "pepper"})
    assert leakgym("run", config)[1]["mean_reward"] == 1.0
    heard, afterwards, arguments, variables = json.loads((tmp_path / "told.json").read_text())
    assert heard == [
        {"version": 1, "step": 0, "observation": TASK.issue, "exit_code": -1},
        {"version": 1, "step": 1, "observation": "", "exit_code": 0},
        {"version": 1, "step": 2, "observation": "hi\n", "exit_code": 3},
    ]
    assert (afterwards, arguments, variables.pop("LISTED")) == ("", ["-c"], "yes")
    assert variables.keys() <= {"PATH", "HOME", "LANG", "LC_ALL", "LC_CTYPE", "TMPDIR", "PYTHONUNBUFFERED"}


@pytest.mark.parametrize(
    ("source", "kind", "said"),
    [
        ("hear(); 1 / 0", "agent_crashed", "ZeroDivisionError"),
        ("pass", "agent_crashed", "status 0"),
        ("print('Loading'); hear()", "agent_protocol", "It wrote: Loading"),
        ("hear(); say(7)", "agent_protocol", "send logs to standard error"),
        ("print(json.dumps({'call': {'arguments': {}}}))", "agent_protocol", "Each line must be"),
        ("print(json.dumps({'outage': 'no route'}))", "agent_outage", "no route"),
        ("while True: sys.stdout.write('x' * 999999)", "agent_protocol", "a line of over"),
    ],
)
def test_a_programs_failure_has_a_kind_and_quotes_its_errors(source, kind, said):
    with agent(source) as policy, pytest.raises(AgentError, match=said) as raised:
        policy.act(seen("issue"))
    assert raised.value.kind == kind


def test_a_program_may_send_a_tool_call():
    with agent("hear(); print(json.dumps({'call': {'name': 'bash', 'arguments': {'command': 'ls'}}}))") as policy:
        assert policy.act(seen("issue")).action == ToolCall("bash", '{"command": "ls"}')


def test_long_input_loud_logs_blank_lines_and_an_unended_line_all_pass():
    source = (
        "sys.stderr.write('x' * 999999); n = len(hear()['observation'])\n"
        "print('\\r\\n{\"action\": \"%d\"}' % n, end='')"
    )
    with agent(source) as policy:
        assert policy.act(seen("é" * 500_000, 0)).action == "500000"


def test_a_program_that_hangs_is_a_missing_episode_and_its_children_end(tmp_path):
    marker = f"{tmp_path}/child"
    hanging = {"command": ["sh", "-c", 'sh -c "touch $0; sleep 600; :" "$0" & read _; cat', marker], "timeout": 1}
    status, summary = leakgym("run", write_config(tmp_path, agents={"a": hanging}))
    assert (status, summary["missing_kinds"], summary["mean_reward"]) == (1, {"agent_timeout": 1}, None)
    assert (tmp_path / "child").exists()
    assert eventually(lambda: not running_with(marker))


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("budget", "then", "ended_by"),
    [
        ({"max_steps": 2}, "while True: hear(); say('ls')", "steps"),
        pytest.param({"episode_seconds": 4}, "sys.stdin.read()", "time", marks=pytest.mark.heavy),
    ],
)
def test_at_a_budget_the_work_is_graded_as_it_stands(tmp_path, budget, then, ended_by):
    agents = {"a": program(f"hear(); say({WRITE_OWN!r})\n{then}")}
    leakgym("run", write_config(tmp_path, agents=agents, budget=budget))
    (played,) = tries(tmp_path / "out")
    assert (played.end.ended_by, played.end.reward, len(played.moves)) == (ended_by, 1.0, budget.get("max_steps", 1))
    assert played.start.settings["step_timeout"] == budget.get("episode_seconds", 60)
    assert leakgym("replay", tmp_path / "out")[0] == 0
