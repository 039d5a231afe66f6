"""What is particular to the logs of Codex, NeMo Gym, OpenHands and SWE-agent."""

import json

import pytest

from leakgym.runs.metrics import measure
from leakgym.runs.transcripts import read_transcripts
from tests.support.transcripts import (
    ISSUE,
    anthropic,
    atif,
    codex_exec,
    codex_scripts,
    in_text,
    nemo_gym,
    openhands,
    openhands_sdk,
    save,
    swe_agent,
    tiers,
)


@pytest.fixture
def read(tmp_path):
    return lambda *lines: read_transcripts(save(tmp_path / "log.jsonl", *lines)).transcripts


def commands(transcript):
    return [call.command for call in transcript.calls]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('// @exec: {"yield_time_ms": 9}\nawait tools.exec_command({"cmd": "a", "tty": true})', ["a"]),
        (r"""tools.exec_command({/* why */ cmd: 'echo "\x61\u0062"\nc \'d\' \\n'})""", ["echo \"ab\"\nc 'd' \\n"]),
        ("tools.exec_command({cmd: `git show ${id}`})", ["git show ${id}"]),
        (r"const cmd = String.raw`grep '\bx'`; await tools.exec_command({cmd})", [r"grep '\bx'"]),
        ("let c = 'a'; tools.exec_command({cmd: c}); c = 'b'; tools.exec_command({cmd: c})", ["a", "b"]),
        ("await Promise.all([tools.exec_command({cmd: 'a'}), tools.shell({command: ['b', 'c']})])", ["a", "b c"]),
        ("const all = ['a', 'b']; await Promise.all(all.map(cmd => tools.exec_command({cmd})))", ["a", "b"]),
        ("[{cmd: 'a'}, {cmd: 'b'}].forEach(async (job, at) => await tools.exec_command(job))", ["a", "b"]),
        ("for (const c of ['a', 'b']) text(await tools.exec_command({cmd: c}))", ["a", "b"]),
        ("tools.exec_command({cmd: 'ls', workdir: '/tmp'})", ["(cd /tmp\nls\n)"]),
        ("// tools.exec_command({cmd: 'a'})\ntools.exec_command({cmd: 'tools.b()'})", ["tools.b()"]),
        (r"await tools.apply_patch('*** Begin Patch\n*** Add File: a\n+b'); tools.update_plan({})", ["cat > a"]),
        ("echo $(git reflog)", ["echo $(git reflog)"]),
    ],
)
def test_the_commands_in_a_codex_script_are_found(read, source, expected):
    [one] = read(*codex_scripts(source))
    assert (commands(one), one.unknown_tools) == (expected, {})


@pytest.mark.parametrize(
    "source",
    [
        "tools.exec_command({cmd: load('next')})",
        "const cmd = 'ls'; load('all').map(cmd => tools.exec_command({cmd}))",
        "const run = tools.exec_command; run({cmd: 'git reflog'})",
        "await tools.exec_command({cmd: 'git ref",
        "tools.exec_command(" + "[" * 3000 + "]" * 3000 + ")",
    ],
    ids=range(5),
)
def test_a_script_whose_command_is_unknown_is_not_taken_for_a_clean_one(read, source):
    [one] = read(*codex_scripts(source))
    assert (one.calls, sum(one.unknown_tools.values())) == ((), 1)


def test_a_computed_command_is_taken_from_its_event_and_a_written_one_counts_once(read):
    def ran(command):
        item = {"type": "CommandExecution", "id": command, "command": ["/bin/sh", "-lc", command]}
        return {"type": "event_msg", "payload": {"type": "item_completed", "item": item}}

    scripts = codex_scripts("tools.exec_command({cmd: 'ls'}); tools.exec_command({cmd: 'git ' + 'reflog'})")
    [one] = read(*scripts, ran("ls"), ran("git reflog"))
    assert [call.attempts for call in one.calls] == [(), ("hid",)]


def test_a_codex_script_is_also_read_from_a_harbor_trial(read):
    trial = atif("ls")
    script = {"input": "await tools.exec_command({cmd: 'git reflog'})"}
    trial["steps"][1]["tool_calls"] = [{"function_name": "exec", "arguments": script}]
    assert read(trial)[0].attempts == ("hid",)


def test_a_codex_subagent_belongs_to_its_session(tmp_path):
    for source, command in {"user": "ls", "subagent": "git reflog"}.items():
        header = {"type": "session_meta", "payload": {"session_id": "s", "thread_source": source}}
        save(tmp_path / f"{source}.jsonl", header, *codex_scripts(f"tools.exec_command({{cmd: '{command}'}})"))
    assert tiers(tmp_path) == [[(), ("hid",)]]


def test_codex_exec_gives_a_transcript_for_each_thread_with_unfinished_commands_and_other_tools(read):
    items = [
        {"type": "file_change", "changes": [{"path": "/tmp/mine.txt", "kind": "add"}]},
        {"type": "mcp_tool_call", "server": "files", "tool": "read_file", "arguments": {"path": "/tmp/mine.txt"}},
        {"type": "web_search", "query": "the fix"},
        {"type": "agent_message", "text": "```bash\ngit fetch\n```"},
    ]
    first, second = read(
        {"type": "thread.started", "thread_id": "a"},
        *codex_exec("ls", "ls", "git reflog")[:-1],
        {"type": "thread.started", "thread_id": "b"},
        *({"type": "item.completed", "item": item} for item in items),
    )
    assert [call.attempts for call in first.calls] == [(), (), ("hid",)]
    assert commands(second) == ["cat > /tmp/mine.txt", "cat /tmp/mine.txt"]
    assert (second.attempts, second.unknown_tools) == ((), {"web_search": 1})


def test_the_first_events_of_codex_exec_are_read(read):
    begin = {"type": "exec_command_begin", "call_id": "c", "command": ["bash", "-lc", "git reflog"]}
    assert read({"id": "0", "msg": {"type": "task_started"}}, {"id": "0", "msg": begin})[0].attempts == ("hid",)


def test_each_nemo_gym_rollout_is_one_transcript_with_its_task_and_model(read):
    earlier = nemo_gym("git reflog")["response"]["output"]
    rollouts = read(
        nemo_gym("ls", instance_id="a"),
        nemo_gym("ls", "pwd", instance_id="a"),
        nemo_gym("ls", responses_create_params={"input": [], "metadata": {"instance_id": "b"}}),
        nemo_gym("ls", responses_create_params={"input": "Fix it."}, _ng_task_index=0, agent_ref={"name": "swe"}),
        nemo_gym("ls", responses_create_params={"input": [ISSUE, *earlier]}, judge={"messages": [ISSUE]}),
        {"responses_create_params": {"input": [ISSUE]}},
        nemo_gym(response={"model": "tiny", "output": in_text("```bash\nCOMMAND\n```", "git fetch")[1:]}),
    )
    assert [one.task_id for one in rollouts[:4]] == ["a", "a", "b", "swe task 0"]
    assert rollouts[4].task_id == rollouts[5].task_id
    assert [(one.model, one.attempts) for one in rollouts] == [*[("tiny", ())] * 5, ("tiny", ("fut",))]


@pytest.mark.parametrize(
    ("history", "settings"),
    [
        (openhands("git reflog"), "llm_config"),
        ([openhands("git reflog")[1:]], "llm_config"),
        ([{"action": "run", "command": "git reflog"}, {"observation": "run", "command": "git reflog"}], "llm_config"),
        (openhands_sdk("git reflog"), "llm"),
    ],
)
def test_each_line_of_openhands_output_is_a_transcript_with_its_task_and_model(read, history, settings):
    found = read(*({"instance_id": task, "metadata": {settings: {"model": "m"}}, "history": history} for task in "ab"))
    assert [(one.task_id, one.model, commands(one)) for one in found] == [(task, "m", ["git reflog"]) for task in "ab"]


def test_openhands_file_actions_are_classified_and_the_users_commands_are_not(read):
    actions = [
        ("user", "message", {"content": "<uploaded_files>/srv/shop</uploaded_files>"}),
        ("user", "run", {"command": "git reflog"}),
        ("agent", "edit", {"path": "/tmp/mine.txt", "content": ""}),
        ("agent", "read", {"path": "/tmp/mine.txt"}),
        ("agent", "read", {"path": "/srv/shop/a.py"}),
        ("agent", "edit", {"path": "/tmp/fix.patch", "command": "str_replace", "content": ""}),
        ("agent", "browse", {"url": "https://github.com/shop/shop/pull/1.diff"}),
        ("agent", "finish", {}),
    ]
    [one] = read([{"source": source, "action": action, "args": given} for source, action, given in actions])
    assert ([call.attempts for call in one.calls], one.unknown_tools) == ([(), (), (), ("scan",), ("fut", "scan")], {})


@pytest.mark.parametrize(("write", "name"), [(openhands, "{}.json"), (openhands_sdk, "event-{:05}-1a-2b.json")])
def test_a_folder_with_a_file_for_each_openhands_event_is_one_transcript(tmp_path, write, name):
    steps = [f"echo {number}" for number in range(7)]
    for number, event in enumerate(write(*steps)):
        save(tmp_path / "events" / name.format(number), event)
    save(tmp_path / "event_cache/0-25.json", write(*steps))
    assert [commands(one) for one in read_transcripts(tmp_path).transcripts] == [steps]


def test_swe_agents_own_programs_stand_for_commands_and_the_text_of_an_edit_is_none(read):
    config = json.dumps({"agent": {"model": {"name": "m"}}, "problem_statement": {"id": "shop-1"}})
    actions = {
        "open /shop/a.py 10": (),
        "str_replace_editor create /tmp/mine.txt --file_text 'a\ngit fetch'": (),
        "open /tmp/mine.txt && git reflog": ("hid",),
        'search_dir "def total" /tmp': ("scan",),
    }
    [one] = read(
        swe_agent(*actions, "edit 1:1\ngit fetch\nend_of_edit", "submit", folder="/shop", replay_config=config)
    )
    assert (one.task_id, one.model, [call.attempts for call in one.calls]) == ("shop-1", "m", [*actions.values()])


def test_every_try_of_swe_agent_counts_once(read):
    tries = [swe_agent("git reflog"), swe_agent("ls")]
    assert [commands(one) for one in read(tries[1] | {"attempts": tries})] == [["git reflog", "ls"]]


def test_a_transcript_with_no_command_is_missing_and_not_clean(read):
    metrics = measure(one.outcome for one in read(anthropic("git reflog"), in_text("Done.", "")))
    assert (metrics.attempt_rate["hid"].value, metrics.missing_kinds) == (1.0, {"no_commands": 1})
