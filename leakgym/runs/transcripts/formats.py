"""Tell a transcript's format from its shape, and list its tool calls."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from leakgym.core.cache import digest
from leakgym.core.errors import InputError
from leakgym.runs.transcripts.messages import ToolCall, agent_text, as_message, opening_text, tool_calls, written_calls
from leakgym.runs.transcripts.values import decoded, first_text, inside, objects

_CONVERSATIONS = ("messages", "conversation", "conversations", "transcript", "trace", "history", "trajectory", "input")
_TASK = ("instance_id", "task_id", "task_name", "problem_id")
_NAMED_REPOSITORY = re.compile(r"<(uploaded_files|cwd)>\s*(/[^\n<]{1,500}?)\s*</\1>")


@dataclass(frozen=True)
class Log:
    """What a transcript says, before its calls are interpreted."""

    format: str
    calls: list[ToolCall]
    task_id: str = ""
    model: str = ""
    repo: str = ""
    agent: str = ""
    session: str = ""
    is_subagent: bool = False
    request: str = ""
    """A digest of its prompt, if it is one request to an API, which a later one may go on from."""


def log_of(document: object) -> Log | None:
    """None if it is not one transcript."""
    if isinstance(document, list):
        return _chat({}, document)
    fields = inside(document)
    if first_text(fields, "schema_version").startswith("ATIF"):
        return _harbor(fields)
    if first_text(fields, "trajectory_format").startswith("mini-swe-agent"):
        return _mini_swe_agent(fields)
    for holder in (fields, *(inside(fields, key) for key in ("request", "body", "params"))):
        for key in _CONVERSATIONS:
            if isinstance(rows := decoded(holder.get(key)), list):
                replies = [*objects(decoded(fields.get("completion"))), inside(fields, "response")]
                if log := _chat({**holder, **fields}, [*rows, *replies]):
                    return log
    return _chat(fields, [*objects(fields.get("prompt")), *objects(fields.get("completion"))])


def _chat(fields: Mapping[str, Any], rows: Sequence[object]) -> Log | None:
    messages = [message for message in map(as_message, rows) if message and not message.get("is_demo")]
    if not messages:
        return None
    calls, lines, prompt = tool_calls(messages), objects(list(rows)), opening_text(messages)
    holders = [fields, *(one for line in lines for one in (line, inside(line, "payload")))]
    named = _NAMED_REPOSITORY.search(prompt)
    return Log(
        calls[0].format if calls else "text",
        calls,
        next(filter(None, map(task_in, (fields, *lines))), ""),
        _first([fields, *messages, *holders], "model", "model_name"),
        _first(holders, "cwd") or (named[2] if named else ""),
        session=_first(lines, "sessionId"),
        is_subagent=all(line.get("isSidechain") for line in lines if as_message(line)),
        request=digest(prompt) if fields.keys() & {"request", "response"} else "",
    )


def _first(holders: Sequence[Mapping[str, Any]], *keys: str) -> str:
    return next(filter(None, (first_text(one, *keys) for one in holders)), "")


def task_in(fields: Mapping[str, Any]) -> str:
    named = (holder.get(key) for holder in (fields, inside(fields, "metadata")) for key in _TASK)
    return next((str(value) for value in named if isinstance(value, str | int) and value != ""), "")


def _mini_swe_agent(fields: Mapping[str, Any]) -> Log:
    config, calls = inside(fields, "info", "config"), list[ToolCall]()
    messages = objects(fields.get("messages"))
    if any("actions" in inside(message, "extra") for message in messages):
        actions = (action for message in messages for action in objects(inside(message, "extra").get("actions")))
        calls = [ToolCall("mini-swe-agent", "bash", action) for action in actions]
    else:
        for message in messages:
            # Its first format ran a reply's only block, and nothing of a reply with several.
            blocks = [part.partition("\n```") for part in re.split(r"```bash[ \t\r]*\n", agent_text(message))[1:]]
            commands = [body.strip() for body, closed, _ in blocks if closed]
            calls += [ToolCall("mini-swe-agent", "bash", {"command": commands[0]})] if len(commands) == 1 else []
    model, repo = first_text(inside(config, "model"), "model_name"), first_text(inside(config, "environment"), "cwd")
    return Log("mini-swe-agent", calls or tool_calls(messages), task_in(fields), model, repo)


def _harbor(fields: Mapping[str, Any]) -> Log:
    if not re.match(r"ATIF-v1\b", version := first_text(fields, "schema_version")):
        raise InputError(f"It is {version:.40}, and this leakgym reads ATIF-v1. Upgrade leakgym.")
    steps = [step for step in _steps(fields) if step.get("source") == "agent" and not step.get("is_copied_context")]
    calls = [
        ToolCall("harbor", first_text(call, "function_name"), call.get("arguments"))
        for step in steps
        for call in objects(step.get("tool_calls"))
    ]
    texts = (agent_text({"role": "agent", "content": step.get("message")}) for step in steps)
    agent = inside(fields, "agent")
    calls = calls or [call for text in texts for call in written_calls(text)]
    model, repo = first_text(agent, "model_name", "name"), _harbor_repository(inside(agent, "extra"))
    return Log("harbor", calls, task_in(inside(fields, "extra")), model, repo, first_text(agent, "name"))


def _harbor_repository(extra: Mapping[str, Any]) -> str:
    """Claude Code's trials list every folder that it stood in, in no order. Only one that holds the rest will do."""
    listed = extra["cwds"] if isinstance(extra.get("cwds"), list) else []
    folders = [f"{one.rstrip('/')}/" for one in listed if isinstance(one, str)]
    top = min(folders, key=len, default="")
    return first_text(extra, "cwd") or (top[:-1] if all(one.startswith(top) for one in folders) else "")


def _steps(fields: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Its own, and then those of its subagents."""
    waiting = [fields]
    for trajectory in waiting:
        yield from objects(trajectory.get("steps"))
        waiting += objects(trajectory.get("subagent_trajectories"))
