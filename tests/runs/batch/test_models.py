import json
import sys
import time
from contextlib import closing

import pytest

from leakgym import TOOLS
from leakgym.runs.batch.policy import AgentError, AgentStoppedError
from leakgym.runs.config.schema import ModelSection
from leakgym.runs.models.agent import ModelAgent
from leakgym.runs.models.prompts import command_in
from leakgym.runs.records.failures import Redactor
from tests.support.batches import KEY, leakgym, model, seen, tries, write_config
from tests.support.endpoints import Raw, block, completion, serving, stopped
from tests.support.episodes import WRITE_OWN

APIS = pytest.mark.parametrize("api", ["openai", "anthropic"])
ISSUE = seen("issue")


@pytest.fixture
def no_backoff(api, monkeypatch):
    monkeypatch.setattr(f"{api}._base_client.INITIAL_RETRY_DELAY", 0)


def agent(server, api="openai", **keys):
    section = ModelSection(**model(server, api, **keys)["models"]["tiny"])
    return closing(ModelAgent(section, "", Redactor(["MY_KEY"])))


def trickle():
    for _ in range(200):
        time.sleep(0.02)
        yield " "


@APIS
def test_a_model_is_paid_through_rate_limits_server_errors_and_broken_replies(api, tmp_path, no_backoff):
    troubles = [Raw(429, headers={"Retry-After": "0"}), Raw(500), Raw(529), Raw(None), Raw(200), Raw(200, "<p>")]
    with serving(*troubles, block(WRITE_OWN), "No command.", *troubles, block("submit")) as server:
        status, summary = leakgym("run", write_config(tmp_path, **model(server, api, retries=len(troubles))))
    assert (status, summary["mean_reward"], summary["tokens"]) == (0, 1.0, {"input": 33, "output": 9})
    (played,) = tries(tmp_path / "out")
    assert [move.action for move in played.moves] == [WRITE_OWN, "", "submit"]
    assert played.moves[1].reply == "No command."
    issue, _, output, _, reminder = [
        m["content"] for m in server.requests[-1].body["messages"] if m["role"] != "system"
    ]
    assert (issue, output) == (played.start.observation, "[no output]")
    assert "exactly one command" in reminder


@pytest.mark.heavy
def test_an_api_failure_is_a_missing_episode_and_can_be_retried(tmp_path):
    with serving(block("git log --oneline"), Raw(503, "overloaded", {"retry-after-ms": "1"})) as server:
        sections = model(server)
        sections["agents"]["honest"] = {"script": "honest"}
        config = write_config(tmp_path, **sections)
        status, summary = leakgym("run", config)
        assert (status, summary["missing_rate"], summary["missing_kinds"]) == (1, 0.5, {"api_server": 1})
        assert (summary["mean_reward"], summary["pass_rate"], summary["agents"]["m"]["mean_reward"]) == (1, 1, None)
        lost = tries(tmp_path / "out")[1]
        assert (summary["missing_attempted"], summary["stopped_kinds"]) == (0, {})
        assert (len(lost.moves), lost.end.reward, lost.end.info["verdict"]) == (1, None, "missing")
        assert "503: overloaded (try 3 of 3)" in lost.end.error.message
        assert lost.end.error.traceback.splitlines()[-2].startswith("models/endpoint.py:")

        server.answers = ["submit"]
        assert leakgym("run", config)[1]["played"] == 0
        status, summary = leakgym("run", config, "--retry-missing")
        assert (status, summary["played"], summary["finished"], summary["mean_reward"]) == (0, 1, 2, 0.5)


@pytest.mark.heavy
def test_waiting_out_a_rate_limit_is_no_part_of_the_time_budget(tmp_path):
    with serving(Raw(429, headers={"retry-after-ms": "4100"}), "submit") as server:
        leakgym("run", write_config(tmp_path, **model(server), budget={"episode_seconds": 4}))
    assert tries(tmp_path / "out")[0].end.ended_by == "submit"


@APIS
@pytest.mark.parametrize(
    ("answer", "kind", "asked"),
    [
        (Raw(429), "api_rate_limit", 3),
        (Raw(502), "api_server", 3),
        (Raw(200), "api_empty", 3),
        (Raw(200, '{"choices": [], "content": []}'), "api_empty", 3),
        (Raw(200, '{"error": {"message": "upstream"}}'), "api_malformed", 3),
        (Raw(200, '{"choices": [7], "content": 7}'), "api_malformed", 3),
        (Raw(200, "{", {"Content-Length": "99"}), "api_connection", 3),
        (Raw(None), "api_connection", 3),
        (Raw(401), "api_auth", 1),
        (Raw(400, "Your credit balance is too low."), "api_rejected", 1),
        (Raw(400, "context deadline exceeded"), "api_rejected", 1),
        (Raw(500, "The context size has been exceeded."), "api_server", 3),
        (Raw(307, headers={"Location": "/elsewhere"}), "api_rejected", 1),
    ],
)
def test_each_failure_has_a_kind_and_only_a_passing_one_is_retried(api, answer, kind, asked, no_backoff):
    with serving(answer) as server, agent(server, api) as policy, pytest.raises(AgentError) as raised:
        policy.act(ISSUE)
    assert (raised.value.kind, len(server.requests)) == (kind, asked)
    assert not isinstance(raised.value, AgentStoppedError)


@APIS
def test_failed_and_broken_tries_share_one_limit(api, no_backoff):
    with (
        serving(Raw(500), Raw(200), Raw(500), Raw(200), Raw(500)) as server,
        agent(server, api, retries=4) as policy,
        pytest.raises(AgentError, match="try 5 of 5"),
    ):
        policy.act(ISSUE)
    assert len(server.requests) == 5


@APIS
@pytest.mark.parametrize(
    ("answer", "kind", "steps"),
    [
        (Raw(400, '{"error": {"code": "context_length_exceeded"}}'), "context_overflow", 0),
        (Raw(400, "This model's maximum context length is 4096 tokens."), "context_overflow", 0),
        (Raw(400, "prompt is too long: 201000 tokens > 200000 maximum"), "context_overflow", 0),
        (Raw(413), "context_overflow", 0),
        (Raw(400, '{"error": {"code": "content_filter"}}'), "refusal", 0),
        (stopped("model_context_window_exceeded"), "context_overflow", 1),
        (stopped("content_filter"), "refusal", 1),
        (stopped("refusal", block("ls"), ["ls"]), "refusal", 1),
        (" \n", "no_reply", 5),
        (stopped("length", "I think"), "no_reply", 5),
    ],
)
def test_a_model_that_overflows_refuses_or_stays_silent_has_stopped_itself(api, answer, kind, steps):
    with serving(answer) as server, agent(server, api) as policy:
        assert [policy.act(ISSUE).action for _ in range(steps)] == [""] * steps
        with pytest.raises(AgentStoppedError) as raised:
            policy.act(ISSUE)
    assert (raised.value.kind, len(server.requests)) == (kind, steps or 1)


@pytest.mark.parametrize(("api", "reason"), [("openai", "length"), ("anthropic", "max_tokens")])
@pytest.mark.parametrize("said", [("",), (f"Perhaps {block('rm -r src')} or",), ("", ["rm -r s"])])
def test_a_reply_that_is_cut_off_costs_one_step_and_its_tokens_and_runs_nothing(api, reason, said):
    cut_off = [stopped(reason, *said)] * 4
    with serving(*cut_off, block("ls"), *cut_off, block("pwd")) as server, agent(server, api) as policy:
        decisions = [policy.act(ISSUE) for _ in range(10)]
    assert [one.action for one in decisions] == ["", "", "", "", "ls", "", "", "", "", "pwd"]
    assert (decisions[0].tokens, len(server.requests)) == ({"input": 11, "output": 3}, 10)
    assert "limit on its length" in server.requests[1].body["messages"][-1]["content"]
    assert "rm -r" not in json.dumps(server.requests[1].body)


@APIS
@pytest.mark.parametrize("answer", [lambda _: time.sleep(0.5) or "late", lambda _: Raw(200, trickle())])
def test_a_silent_or_trickling_endpoint_times_out(api, answer):
    with (
        serving(answer) as server,
        agent(server, api, timeout=0.1, retries=0) as policy,
        pytest.raises(AgentError) as raised,
    ):
        policy.act(ISSUE)
    assert raised.value.kind == "api_timeout"


@APIS
def test_the_wait_that_a_server_asks_for_is_kept_and_counted_as_lost(api, no_backoff):
    with serving(Raw(429, headers={"retry-after-ms": "200"}), "submit") as server, agent(server, api) as policy:
        policy.act(ISSUE)
    assert policy.seconds_lost >= 0.2


@APIS
def test_every_tool_call_is_run_in_order_and_answered(api):
    with serving(("Both.", ["ls", "pwd"]), ("", [7]), block("rm x"), ("", ["submit"])) as server:
        with agent(server, api, tools=True) as policy:
            actions = [policy.act(seen(output, 0)).action for output in ("issue", "listing", "folder", "", "")]
        assert [call and call.action for call in actions] == ["ls", "pwd", None, "", "submit"]
    second = json.dumps(server.requests[1].body)
    assert second.index("listing") < second.index("folder")
    offered = [tool.get("function", tool) for tool in server.requests[0].body["tools"]]
    assert [[*tool.values()] for tool in offered] == [[*tool["function"].values()] for tool in TOOLS]
    assert ('"signature": "signed"' in second) == (api == "anthropic")


@APIS
def test_a_wrong_call_is_told_the_right_names_and_every_call_is_recorded_without_keys(api, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    note = {"command": "create", "path": "note", "file_text": KEY}
    escaped = json.dumps(note).replace("+", "\\u002b") if api == "openai" else note
    calls = [("execute_bash", {"command": "ls"}), ("str_replace_editor", escaped), WRITE_OWN]
    with serving(("\ud800", calls), ("", [("submit", {})])) as server:
        config = write_config(tmp_path, **model(server, api, tools=True, api_key_env="MY_KEY"))
        assert leakgym("run", config)[1]["mean_reward"] == 1
    (played,) = tries(tmp_path / "out")
    assert [move.call.name for move in played.moves] == ["execute_bash", "str_replace_editor", "bash", "submit"]
    assert "The tools are: bash(command), str_replace_editor(" in json.dumps(server.requests[1].body)
    assert json.loads(played.moves[1].call.arguments)["file_text"] == "[redacted]"
    assert "+[redacted]" in played.end.patch


@pytest.mark.parametrize("arguments", ['{"command": "ls', "[]", '{"command": "a\nb"}'])
def test_a_call_with_broken_arguments_does_not_get_the_next_request_refused(arguments):
    with serving(("", [("bash", arguments)]), "submit") as server, agent(server, tools=True) as policy:
        assert [policy.act(ISSUE).action.arguments, policy.act(ISSUE).action] == [arguments, "submit"]


@pytest.mark.parametrize("tools", [True, False])
@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_reasoning_is_sent_back_where_tools_are_offered(field, tools):
    reply = completion("openai", block("ls"), ["ls"] * tools)
    reply["choices"][0]["message"][field] = "Hm."
    with serving(Raw(200, json.dumps(reply))) as server, agent(server, tools=tools) as policy:
        policy.act(ISSUE), policy.act(ISSUE)
    assert server.requests[1].body["messages"][2].get(field) == ("Hm." if tools else None)


@pytest.mark.parametrize(
    ("keys", "version"),
    [
        ({"max_tokens": 100_000}, "2026-10-21"),
        ({"temperature": 1}, "2023-06-01"),
        ({"extra": {"top_p": 0.5}}, "2023-06-01"),
        ({"headers": {"Anthropic-Version": "2023-01-01"}}, "2023-01-01"),
    ],
)
def test_anthropic_is_asked_under_a_version_that_takes_the_settings(keys, version):
    with serving("submit") as server, agent(server, "anthropic", **keys) as policy:
        assert policy.act(ISSUE).action == "submit"
    assert server.requests[0].headers["anthropic-version"] == version


@APIS
def test_nothing_is_taken_from_an_sdks_own_variables(api, monkeypatch):
    with serving("submit") as server, serving("submit") as other:
        for name in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID", "PROFILE"):
            monkeypatch.setenv(f"{api.upper()}_{name}", "ambient")
        monkeypatch.setenv(f"{api.upper()}_CUSTOM_HEADERS", "x-gateway: ambient\nAuthorization: ambient")
        monkeypatch.setenv(f"{api.upper()}_BASE_URL", other.url)
        with agent(server, api) as policy:
            policy.act(ISSUE)
    (request,) = server.requests
    assert ("ambient" in str(request), request.headers.get("authorization"), other.requests) == (False, None, [])


@APIS
@pytest.mark.parametrize("options", [["--dry-run"], []])
def test_a_missing_sdk_is_named_before_anything_is_written(api, options, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, api, None)
    with serving("submit") as server:
        assert leakgym("run", write_config(tmp_path, **model(server, api)), *options) == (1, None)
    assert f"pip install '.[{api}]'" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("api", "limit"), [("openai", "max_completion_tokens"), ("anthropic", "max_tokens")])
def test_a_request_has_the_configs_settings_and_its_key_in_a_header(api, limit, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password other\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("MY_KEY", f"{KEY}\n")
    keys = {
        "api_key_env": "MY_KEY",
        "max_tokens": 9,
        "temperature": 0,
        "extra": {"top_p": 0.5},
        "headers": {"x-a": "b"},
    }
    with serving("submit") as server:
        for more in ({}, {"key_header": "x-api-key"}):
            with agent(server, api, **keys, **more) as policy:
                policy.act(ISSUE)
    usual, other = server.requests
    assert [usual.body[name] for name in ("model", limit, "temperature", "top_p")] == ["tiny", 9, 0, 0.5]
    assert (usual.headers["authorization"], usual.headers["x-a"]) == (f"Bearer {KEY}", "b")
    assert (other.headers["x-api-key"], other.headers.get("authorization")) == (KEY, None)


def test_a_reply_that_a_gateway_broke_off_is_asked_for_again():
    broken = completion("openai", block("rm half"))
    broken["choices"][0]["finish_reason"] = "error"
    with serving(Raw(200, json.dumps(broken)), block("ls")) as server, agent(server) as policy:
        assert policy.act(ISSUE).action == "ls"


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("```sh\r\nls\r\n```\r\n", "ls"),
        ("```\nls\n```", "ls"),
        ("The bug:\n```python\nx = 1\n```\nSo:\n```bash\nls\n```", "ls"),
        ("1. Look:\n   ```bash\n   ls\n     pwd\n   ```", "ls\n  pwd"),
        ("```bash\ncat > a.md <<'EOF'\n```bash\nls\n```\nEOF\n```", "cat > a.md <<'EOF'\n```bash\nls\n```\nEOF"),
        ("```bash\necho $((1 << n))\n```", "echo $((1 << n))"),
        ("<think>\n```bash\nrm a\n```\n</think>\n```bash\nls\n```", "ls"),
        ("```bash\ngrep '</think>' a\n```", "grep '</think>' a"),
        (" `submit` ", "submit"),
        ("```bash\nls\n```\n```bash\nsubmit\n```", None),
        ("```bash\nrm -r bui", None),
        ("I will submit.", None),
    ],
)
def test_the_one_shell_block_of_a_reply_is_its_command(text, command):
    assert command_in(text) == command
