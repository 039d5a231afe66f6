"""Find the tool calls in a conversation, whichever API it was held with."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

from leakgym.runs.models.prompts import command_in
from leakgym.runs.transcripts import codex, openhands
from leakgym.runs.transcripts.values import LoggedCall, decoded, first_text, inside, objects

_RESPONSE_CALLS = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "mcp_call": "arguments",
    "shell_call": "action",
    "local_shell_call": "action",
}
_AGENT = ("assistant", "agent", "ai", "gpt", "model")


def as_message(row: object) -> Mapping[str, Any] | None:
    """A message or an item of OpenAI's Responses API, out of what a log wraps it in. An event becomes a message."""
    choices = (inside(choice, "message") for choice in objects(inside(row).get("choices"))[:1])
    for one in (inside(row), inside(row, "message"), inside(row, "payload"), *choices):
        kind = first_text(one, "type")
        if first_text(one, "role") or kind.endswith(("_call", "_call_output")) or one.get("object") == "response":
            return one
        if first_text(one, "from") and "value" in one:
            return {"role": one["from"], "content": one["value"]}
    if isinstance(row, list) and len(row) == 2 and "observation" in inside(row[1]):
        row = row[0]  # OpenHands used to pair each action with its observation
    calls = codex.event_calls(inside(row))
    return openhands.as_chat_message(inside(row)) if calls is None else {"role": "event", "calls": calls}


def tool_calls(messages: Sequence[Mapping[str, Any]]) -> list[LoggedCall]:
    """Commands in the agent's text count only if it never calls a tool. Otherwise they are talk."""
    called = [call for message in messages for call in _declared(message)]
    return called or [call for message in messages for call in written_calls(agent_text(message))]


def agent_text(message: Mapping[str, Any]) -> str:
    return _text(message) if _is_agents(message) else ""


def opening_text(messages: Sequence[Mapping[str, Any]]) -> str:
    """What the agent was told before it first spoke or acted."""
    prompts = takewhile(lambda one: first_text(one, "role") and not _is_agents(one), messages)
    return "\n".join(map(_text, prompts))


def _is_agents(message: Mapping[str, Any]) -> bool:
    return first_text(message, "role").lower() in _AGENT


def _text(message: Mapping[str, Any]) -> str:
    blocks = objects(message.get("content"))
    return first_text(message, "content") or "\n".join(first_text(block, "text") for block in blocks)


def _declared(message: Mapping[str, Any]) -> Iterator[LoggedCall]:
    if isinstance(made := message.get("calls"), list):
        yield from (call for call in made if isinstance(call, LoggedCall))
    for block in objects(message.get("content")):
        if first_text(block, "type").endswith("tool_use"):
            yield LoggedCall("anthropic", first_text(block, "name"), block.get("input"), first_text(block, "id"))
    for call in objects(decoded(message.get("tool_calls"))) or filter(None, [inside(message, "function_call")]):
        function = inside(call, "function") or inside(call, "custom") or call
        arguments = next((function[key] for key in ("arguments", "input", "args") if key in function), None)
        yield LoggedCall("openai", first_text(function, "name", "function"), arguments, first_text(call, "id"))
    for item in (message, *objects(message.get("output"))):
        if (kind := first_text(item, "type")).endswith("_call"):
            name = first_text(item, "name") or kind.removesuffix("_call")
            arguments = item.get(_RESPONSE_CALLS.get(kind, "arguments"))
            yield LoggedCall("openai", name, arguments, first_text(item, "call_id"))


def written_calls(text: str) -> list[LoggedCall]:
    """The calls of a model that has no tools, in the notations that harnesses ask for."""
    found = [
        LoggedCall("text", "bash", {"command": command.strip()})
        for ends in (("```mswea_bash_command", "\n```"), ("<mswea_bash_command>", "</mswea_bash_command>"))
        for command in _between(text, *ends)
    ]
    for body in _between(text, "<function=", "</function>"):
        parameters = (part.partition(">") for part in _between(body, "<parameter=", "</parameter>"))
        found.append(LoggedCall("text", body.partition(">")[0], {key: value.strip() for key, _, value in parameters}))
    for body in () if found else _between(text, "<tool_call>", "</tool_call>"):
        call = inside(decoded(body))
        found.append(LoggedCall("text", first_text(call, "name"), call.get("arguments")))
    for action in () if found else _between(text, "<command>", "</command>")[-1:]:  # SWE-agent runs the last
        found.append(LoggedCall("text", "swe_agent_action", {"raw_action": action.strip()}))
    if not found and '"keystrokes"' in text:
        reply = inside(decoded(text[text.find("{") : text.rfind("}") + 1]))
        found = [LoggedCall("text", "bash_command", command) for command in objects(reply.get("commands"))]
    if not found and re.search(r"^ *```", text, re.MULTILINE) and (command := command_in(text)):
        found = [LoggedCall("text", "bash", {"command": command})]
    return found


def _between(text: str, opening: str, closing: str) -> list[str]:
    return [part.partition(closing)[0] for part in text.split(opening)[1:] if closing in part]
