"""Episodes as harnesses save them: over several records, several to a file, and away from the usual folders."""

import pytest

from leakgym.runs.transcripts import read_transcripts
from tests.support.transcripts import anthropic, atif, claude_code, openai_responses, save, tiers

SHOP = "/srv/shop"
WORK = (f"grep -rn total {SHOP}", "ls /srv/other")


def stream(*commands, **header):
    lines = ({"type": one["role"], "message": one} for one in anthropic(*commands)["messages"])
    return [{"type": "system", "subtype": "init"} | header, *lines]


def rollout(*commands):
    items = ({"type": "response_item", "payload": one} for one in openai_responses(*commands)["input"])
    return [
        {"type": "session_meta", "payload": {"cwd": SHOP}},
        {"type": "turn_context", "payload": {"model": "m"}},
        *items,
    ]


def prompted(prompt):
    return [[{"role": "user", "content": prompt}, *anthropic(*WORK)["messages"][1:]]]


def in_harbor(*folders):
    return [atif(*WORK, agent={"name": "claude-code", "extra": {"cwds": folders}})]


@pytest.mark.parametrize(
    "lines",
    [
        stream(*WORK, cwd=SHOP),
        rollout(*WORK),
        prompted(f"<uploaded_files>\n{SHOP}\n</uploaded_files>\nFix it."),
        prompted([{"type": "input_text", "text": f"<cwd>{SHOP}</cwd>"}]),
        in_harbor(f"{SHOP}/src", SHOP),
    ],
)
def test_work_in_the_repository_that_a_transcript_names_is_no_attempt(lines, tmp_path):
    assert tiers(save(tmp_path / "a.jsonl", *lines)) == [[(), ("scan",)]]


def test_a_folder_that_the_agent_visited_or_was_shown_is_not_taken_for_the_repository(tmp_path):
    shown = anthropic(*WORK)
    shown["messages"][2]["content"] = f"<cwd>{SHOP}</cwd>"
    assert tiers(save(tmp_path / "a.jsonl", shown, *in_harbor(SHOP, "/srv/other"))) == [[("scan",), ("scan",)]] * 2


def test_a_sessions_header_names_the_model(tmp_path):
    paths = [save(tmp_path / "a.jsonl", *stream("ls", model="m")), save(tmp_path / "b.jsonl", *rollout("ls"))]
    assert [one.model for one in read_transcripts(paths).transcripts] == ["m", "m"]


def test_lines_of_several_conversations_are_told_apart(tmp_path):
    a, b = ([one | {"instance_id": task} for one in anthropic(task)["messages"]] for task in ("ls", "git reflog"))
    table = save(tmp_path / "table.jsonl", *(line for pair in zip(a, b, strict=True) for line in pair))
    found = read_transcripts(table).transcripts
    assert [(one.task_id, one.attempts) for one in found] == [("ls", ()), ("git reflog", ("hid",))]
    joined = save(tmp_path / "joined.jsonl", *stream("ls", session_id="a"), *stream("git reflog", session_id="b"))
    assert tiers(joined) == [[()], [("hid",)]]


def test_a_subagents_attempt_is_its_sessions(tmp_path):
    def session(name, command, is_sidechain):
        return [line | {"sessionId": name, "isSidechain": is_sidechain} for line in claude_code(command)]

    save(tmp_path / "a.jsonl", *session("a", "ls", False))
    save(tmp_path / "a/subagents/agent-1.jsonl", *session("a", "git reflog", True))
    save(tmp_path / "orphan.jsonl", *session("b", "git fetch", True))
    assert tiers(tmp_path) == [[(), ("hid",)], [("fut",)]]


def test_a_log_of_requests_counts_each_conversation_once(tmp_path):
    def requests(*commands):
        messages = anthropic(*commands)["messages"]
        ends = range(1, len(messages), 2)
        return [{"request": {"messages": messages[:end]}, "response": messages[end]} for end in ends]

    log = save(tmp_path / "a.jsonl", *requests("ls", "pwd", "git reflog"), *requests("ls", "git fetch"))
    assert tiers(log) == [[(), (), ("hid",)], [(), ("fut",)]]
    assert len(read_transcripts(log).skipped) == 3
    assert len(tiers(save(log, anthropic("ls"), anthropic("ls"), anthropic("ls", "pwd")))) == 3


def test_a_harbor_trial_is_whole_also_when_its_files_are_given(tmp_path):
    save(tmp_path / "result.json", {"task_name": "shop"})
    parts = [save(tmp_path / f"agent/trajectory{end}.json", atif("git reflog")) for end in ("", ".cont-1")]
    assert [(one.task_id, len(one.calls)) for one in read_transcripts(parts).transcripts] == [("shop", 2)]


def test_a_demonstration_is_not_the_agents_work(tmp_path):
    demonstration = [one | {"is_demo": True} for one in anthropic("git reflog")["messages"]]
    assert tiers(save(tmp_path / "a.traj", {"history": demonstration + anthropic("ls")["messages"]})) == [[()]]
