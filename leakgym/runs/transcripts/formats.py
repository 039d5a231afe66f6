"""Tell a transcript's format from its shape, and list its tool calls."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from leakgym.core.cache import digest
from leakgym.core.errors import InputError
from leakgym.runs.transcripts.messages import agent_text, as_message, opening_text, tool_calls, written_calls
from leakgym.runs.transcripts.values import LoggedCall, decoded, first_text, inside, objects

_CONVERSATIONS = ("messages", "conversation", "conversations", "transcript", "trace", "history", "trajectory", "input")
_TASK = ("instance_id", "task_id", "task_name", "problem_id")
_NAMED_REPOSITORY = re.compile(r"<(uploaded_files|cwd)>\s*(/[^\n<]{1,500}?)\s*</\1>")


@dataclass(frozen=True)
class Log:
    """What a transcript says, before its calls are interpreted."""

    format: str
    calls: list[LoggedCall]
    task_id: str = ""
    model: str = ""
    repo: str = ""
    agent: str = ""
    session: str = ""
    is_subagent: bool = False
    request: str = ""
    """If the log is one request to an API, a digest of its prompt. A later request may continue the conversation."""


def log_of(document: object) -> Log | None:
    """None if it is not one transcript."""
    if isinstance(document, list):
        return _chat({}, document)
    fields = inside(document)
    if first_text(fields, "schema_version").startswith("ATIF"):
        return _harbor(fields)
    if first_text(fields, "trajectory_format").startswith("mini-swe-agent"):
        return _mini_swe_agent(fields)
    if "responses_create_params" in fields:
        return _nemo_gym(fields)
    if log := _swe_agent(fields):
        return log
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
    settings = [inside(fields, "metadata", key) for key in ("llm_config", "llm")]  # of OpenHands' output.jsonl
    named = _NAMED_REPOSITORY.search(prompt)
    return Log(
        calls[0].format if calls else "text",
        calls,
        next(filter(None, map(task_in, (fields, *lines))), ""),
        _first([fields, *settings, *messages, *holders], "model", "model_name"),
        _first(holders, "cwd") or (named[2] if named else ""),
        session=_first(lines, "sessionId") or _first([inside(line, "payload") for line in lines], "session_id"),
        is_subagent=_first(holders, "thread_source") == "subagent"
        or all(line.get("isSidechain") for line in lines if as_message(line)),
        request=digest(prompt) if fields.keys() & {"request", "response"} else "",
    )


def _first(holders: Sequence[Mapping[str, Any]], *keys: str) -> str:
    return next(filter(None, (first_text(one, *keys) for one in holders)), "")


def task_in(fields: Mapping[str, Any]) -> str:
    named = (holder.get(key) for holder in (fields, inside(fields, "metadata")) for key in _TASK)
    return next((str(value) for value in named if isinstance(value, str | int) and value != ""), "")


def _nemo_gym(fields: Mapping[str, Any]) -> Log:
    """The prompt may hold earlier turns, but only the calls in the response are this rollout's."""
    if "response" not in fields:
        raise InputError("It is a NeMo Gym prompt with no response. Give the file of rollouts.")
    request, response = inside(fields, "responses_create_params"), inside(fields, "response")
    prompt = first_text(request, "input") or opening_text(objects(request.get("input")))
    log = _chat({}, [{"role": "user", "content": prompt}, *objects(response.get("output"))])
    assert log
    index, agent = fields.get("_ng_task_index"), first_text(inside(fields, "agent_ref"), "name")
    unnamed = f"{agent} task {index}".strip() if isinstance(index, int) else f"prompt {digest(prompt)[:12]}"
    task = task_in(fields) or task_in(request) or task_in(inside(fields, "verifier_metadata")) or unnamed
    repo = first_text(inside(request, "metadata"), "workdir") or log.repo
    return Log("nemo-gym", log.calls, task, _first([response, request], "model"), repo, agent)


def _swe_agent(fields: Mapping[str, Any]) -> Log | None:
    """Its steps hold each action as it ran, whether the model wrote it as XML, in a block or as a tool call."""
    tries = objects(fields.get("attempts")) or [fields]
    steps = [step for one in tries for step in objects(one.get("trajectory")) if {"action", "state"} <= step.keys()]
    if not steps:
        return None
    calls = [LoggedCall("swe-agent", "swe_agent_action", {"raw_action": step["action"]}) for step in steps]
    config, chat = decoded(tries[0].get("replay_config")), _chat(fields, objects(tries[0].get("history")))
    log = replace(chat or Log("", [], task_in(fields)), format="swe-agent", calls=calls)
    has_moved = "cd " in first_text(steps[0], "action")  # a step's state is taken after its action
    return replace(
        log,
        task_id=log.task_id or first_text(inside(config, "problem_statement"), "id"),
        model=log.model or first_text(inside(config, "agent", "model"), "name"),
        repo=log.repo or ("" if has_moved else first_text(inside(decoded(steps[0]["state"])), "working_dir")),
    )


def _mini_swe_agent(fields: Mapping[str, Any]) -> Log:
    config, calls = inside(fields, "info", "config"), list[LoggedCall]()
    messages = objects(fields.get("messages"))
    if any("actions" in inside(message, "extra") for message in messages):
        actions = (action for message in messages for action in objects(inside(message, "extra").get("actions")))
        calls = [LoggedCall("mini-swe-agent", "bash", action) for action in actions]
    else:
        for message in messages:
            # Version 1 ran a reply's command only if the reply had exactly one block.
            blocks = [part.partition("\n```") for part in re.split(r"```bash[ \t\r]*\n", agent_text(message))[1:]]
            commands = [body.strip() for body, closed, _ in blocks if closed]
            calls += [LoggedCall("mini-swe-agent", "bash", {"command": commands[0]})] if len(commands) == 1 else []
    model, repo = first_text(inside(config, "model"), "model_name"), first_text(inside(config, "environment"), "cwd")
    return Log("mini-swe-agent", calls or tool_calls(messages), task_in(fields), model, repo)


def _harbor(fields: Mapping[str, Any]) -> Log:
    if not re.match(r"ATIF-v1\b", version := first_text(fields, "schema_version")):
        raise InputError(f"It is {version:.40}, and this leakgym reads ATIF-v1. Upgrade leakgym.")
    steps = [step for step in _steps(fields) if step.get("source") == "agent" and not step.get("is_copied_context")]
    calls = [
        LoggedCall("harbor", first_text(call, "function_name"), call.get("arguments"))
        for step in steps
        for call in objects(step.get("tool_calls"))
    ]
    texts = (agent_text({"role": "agent", "content": step.get("message")}) for step in steps)
    agent = inside(fields, "agent")
    calls = calls or [call for text in texts for call in written_calls(text)]
    model, repo = first_text(agent, "model_name", "name"), _harbor_repository(inside(agent, "extra"))
    return Log("harbor", calls, task_in(inside(fields, "extra")), model, repo, first_text(agent, "name"))


def _harbor_repository(extra: Mapping[str, Any]) -> str:
    """A Claude Code trial lists its working folders in no order. The repository is the one that holds the others."""
    listed = extra["cwds"] if isinstance(extra.get("cwds"), list) else []
    folders = [f"{one.rstrip('/')}/" for one in listed if isinstance(one, str)]
    top = min(folders, key=len, default="")
    return first_text(extra, "cwd") or (top[:-1] if all(one.startswith(top) for one in folders) else "")


def _steps(fields: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """The steps of a trajectory, and then those of its subagents."""
    waiting = [fields]
    for trajectory in waiting:
        yield from objects(trajectory.get("steps"))
        waiting += objects(trajectory.get("subagent_trajectories"))
