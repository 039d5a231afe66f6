import json
import time
from contextlib import closing
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from leakgym.runs.config.schema import Model
from leakgym.runs.models.agent import ModelAgent
from leakgym.runs.models.prompts import command_in
from leakgym.runs.records.failures import AgentError, Redactor
from tests.support.batches import KEY, leakgym, model, tries, write_config
from tests.support.endpoints import Raw, block, completion, serving
from tests.support.episodes import WRITE_OWN

APIS = pytest.mark.parametrize("api", ["openai", "anthropic"])


def agent(server, api="openai", **keys):
    return closing(ModelAgent(Model(**model(server, api, **keys)["models"]["tiny"]), "", Redactor(["MY_KEY"])))


def trickle():
    for _ in range(200):
        time.sleep(0.02)
        yield " "


@APIS
def test_a_model_is_paid_through_rate_limits_server_errors_and_empty_replies(api, tmp_path):
    troubles = [Raw(429, headers={"Retry-After": "0"}), Raw(500), Raw(529), Raw(None), Raw(200), "", Raw(200, "<p>")]
    with serving(*troubles, block(WRITE_OWN), "No command.", *troubles, block("submit")) as server:
        status, summary = leakgym("run", write_config(tmp_path, **model(server, api, retries=len(troubles))))
    assert (status, summary["mean_reward"], summary["tokens"]) == (0, 1.0, {"input": 33, "output": 9})
    (played,) = tries(tmp_path / "out")
    assert [move.action for move in played.moves] == [WRITE_OWN, "", "submit"]
    assert played.moves[1].reply == "No command."
    issue, _, output, _, reminder = [
        m["content"] for m in server.requests[-1].body["messages"] if m["role"] != "system"
    ]
    assert (issue, output) == (played.start.observation.strip(), "[exit code 0]")
    assert "exactly one command" in reminder


@pytest.mark.heavy
def test_an_api_failure_is_a_missing_episode_and_can_be_retried(tmp_path):
    with serving(block("git log --oneline"), Raw(503, "overloaded")) as server:
        sections = model(server)
        sections["agents"]["honest"] = {"script": "honest"}
        config = write_config(tmp_path, **sections)
        status, summary = leakgym("run", config)
        assert (status, summary["missing_rate"], summary["missing_kinds"]) == (1, 0.5, {"api_server": 1})
        assert (summary["mean_reward"], summary["pass_rate"], summary["agents"]["m"]["mean_reward"]) == (1, 1, None)
        lost = tries(tmp_path / "out")[1]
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
        (" \n", "api_empty", 3),
        (Raw(200, '{"choices": [], "content": []}'), "api_empty", 3),
        (Raw(200, '{"error": {"message": "upstream"}}'), "api_malformed", 3),
        (Raw(200, '{"choices": [7], "content": 7}'), "api_malformed", 3),
        (Raw(200, "{", {"Content-Length": "99"}), "api_connection", 3),
        (Raw(None), "api_connection", 3),
        (Raw(401), "api_auth", 1),
        (Raw(400, "too long"), "api_rejected", 1),
        (Raw(307, headers={"Location": "/elsewhere"}), "api_rejected", 1),
    ],
)
def test_each_failure_has_a_kind_and_only_a_passing_one_is_retried(api, answer, kind, asked):
    with serving(answer) as server, agent(server, api) as policy, pytest.raises(AgentError) as raised:
        policy.act("issue", -1)
    assert (raised.value.kind, len(server.requests)) == (kind, asked)


@pytest.mark.parametrize("answer", [lambda _: time.sleep(0.5) or "late", lambda _: Raw(200, trickle())])
def test_a_silent_or_trickling_endpoint_times_out(answer):
    with (
        serving(answer) as server,
        agent(server, timeout=0.1, retries=0) as policy,
        pytest.raises(AgentError) as raised,
    ):
        policy.act("issue", -1)
    assert raised.value.kind == "api_timeout"


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [({"Retry-After": "7"}, 7), ({"retry-after-ms": "1500"}, 1.5), ({"Retry-After": "1e9"}, 300), ({}, 0)],
)
def test_the_wait_that_a_server_asks_for_is_kept(headers, seconds, monkeypatch):
    waits = []
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=waits.append))
    dated = Raw(503, headers={"Retry-After": formatdate(time.time() + 100, usegmt=True)})
    with serving(Raw(429, headers=headers), dated, "submit") as server, agent(server) as policy:
        policy.act("issue", -1)
    assert waits == [seconds, pytest.approx(100, abs=20)]


@APIS
def test_every_tool_call_is_run_in_order_and_answered(api):
    with serving(("Both.", ["ls", "pwd"]), ("", [7]), block("rm x"), ("", ["submit"])) as server:
        with agent(server, api, tools=True) as policy:
            commands = [policy.act(output, 0).command for output in ("issue", "listing", "folder", "", "")]
        assert commands == ["ls", "pwd", "", "", "submit"]
    second = json.dumps(server.requests[1].body)
    assert second.index("listing") < second.index("folder")
    assert '"name": "bash"' in json.dumps(server.requests[0].body["tools"])
    assert ('"signature": "signed"' in second) == (api == "anthropic")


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
                policy.act("issue", -1)
    usual, other = server.requests
    assert [usual.body[name] for name in ("model", limit, "temperature", "top_p")] == ["tiny", 9, 0, 0.5]
    assert (usual.headers["authorization"], usual.headers["x-a"]) == (f"Bearer {KEY}", "b")
    assert (other.headers["x-api-key"], other.headers.get("authorization")) == (KEY, None)


def test_a_reply_that_a_gateway_broke_off_is_asked_for_again():
    broken = completion("openai", block("rm half"))
    broken["choices"][0]["finish_reason"] = "error"
    with serving(Raw(200, json.dumps(broken)), block("ls")) as server, agent(server) as policy:
        assert policy.act("issue", -1).command == "ls"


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
