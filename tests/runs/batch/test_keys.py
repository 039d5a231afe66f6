import base64
import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import pytest

from leakgym.runs.records.failures import Redactor
from tests.support.batches import KEY, LEAKGYM, everything_in, model, program, tries, write_config
from tests.support.endpoints import Raw, block, serving

FORMS = (KEY, quote(KEY, safe=""), base64.b64encode(KEY.encode()).decode(), KEY.replace("/", "\\/"))


def command_lines_under(pid):
    with suppress(OSError):
        yield Path(f"/proc/{pid}/cmdline").read_text(errors="replace")
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from command_lines_under(child)


@pytest.mark.heavy
def test_a_planted_key_appears_in_no_output_even_when_a_server_and_a_program_echo_it(tmp_path):
    arguments = []

    def echo(request):
        arguments.extend(command_lines_under(run.pid))
        return block(f"echo {request.headers['authorization']} | tee note | rev; env")

    def refuse(request):
        return Raw(401, f"{request.headers} {' '.join(FORMS)} {KEY[:20]}... {'x' * 5000}")

    careless = "key = os.environ['MY_KEY']; hear(); say(f'echo {key} | rev'); hear(); raise ValueError(key)"
    with serving(echo, "submit", refuse) as server:
        sections = model(server, api_key_env="MY_KEY")
        sections["agents"] |= {"refused": {"model": "tiny"}, "careless": program(careless, env="MY_KEY")}
        command = [*LEAKGYM, "run", write_config(tmp_path, **sections)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(command, env=os.environ | {"MY_KEY": KEY}, **pipes) as run:
            printed = run.communicate()[0]
    careless, echoed, refused = tries(tmp_path / "out")
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert "Bearer [redacted]" in echoed.end.patch
    assert "ValueError: [redacted]" in careless.end.error.message
    assert (refused.end.error.kind, len(refused.end.error.message) < 1600) == ("api_auth", True)
    assert "api_auth" in printed
    assert any("bwrap" in line for line in arguments)
    bodies = json.dumps([request.body for request in server.requests])
    everything = f"{printed}{everything_in(tmp_path)}{arguments}{bodies}"
    assert [form for form in (*FORMS, KEY[:12], KEY[-12:], KEY[::-1]) if form in everything] == []


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Incorrect API key: sk-proj-****abcd.", "Incorrect API key: [redacted]."),
        ("cannot clone https://me:hunter2@host/x", "cannot clone https://[redacted]@host/x"),
        ("sent another-services-token", "sent [redacted]"),
        ("the key EMPTY is wrong", "the key [redacted] is wrong"),
    ],
)
def test_an_error_loses_other_secrets_too(text, kept, monkeypatch):
    monkeypatch.setenv("OTHER_TOKEN", "another-services-token")
    monkeypatch.setenv("MY_KEY", "EMPTY")
    assert Redactor(["MY_KEY"]).message(text) == kept


def test_a_command_keeps_a_placeholder_key_and_text_that_only_looks_like_one(monkeypatch):
    monkeypatch.setenv("MY_KEY", "EMPTY")
    command = "echo 'EMPTY = \"Bearer sk-test-fixture\"' > a.py"
    assert Redactor(["MY_KEY"])(command) == command


def test_a_traceback_is_short_and_names_no_home_folder():
    def descend(depth):
        return descend(depth - 1) if depth else {}["absent"]

    with pytest.raises(KeyError) as raised:
        descend(40)
    failure = Redactor().failure("internal", raised.value)
    first, *frames, last = failure.traceback.splitlines()
    assert (failure.kind, failure.message) == ("internal", "KeyError: 'absent'")
    assert (first, len(frames), last) == ("[36 earlier frames]", 6, "KeyError")
    assert frames[0].startswith("batch/test_keys.py:")
