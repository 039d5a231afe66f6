"""An episode as a conversation, for trainers that pass plain text."""

import json
import re
from collections.abc import Iterable

from leakgym.episode import Episode, Step, ToolCall
from leakgym.episode.tools.schemas import TOOLS

TASK = "Resolve the issue by changing the repository in your working directory."
WITH_TOOLS = f"{TASK} Use the tools. When you are done, call submit."
IN_TEXT = (
    f"{TASK} In each reply, give one bash command between <bash> and </bash>; its output comes back in the next "
    "message. When you are done, reply with <bash>submit</bash>. In place of a command you may call these tools, as in "
    '<tool_call>{"name": "submit", "arguments": {}}</tool_call>.\n'
) + "\n".join(json.dumps(tool["function"]) for tool in TOOLS)
NOT_ONE_COMMAND = "Nothing was run: give exactly one command, between <bash> and </bash>, or a <tool_call>."
TAGGED = re.compile(r"<(bash|tool_call)>((?:(?!<\1>).)*?)</\1>", re.DOTALL)


def play(episode: Episode, reply: str) -> Step:
    """Run the command or the calls in a reply. A reply with none costs a step too, so that every episode ends."""
    found = TAGGED.findall(reply.partition("</think>")[2]) or TAGGED.findall(reply)
    if not found or [tag for tag, _ in found].count("bash") > 1:
        return episode.step("")._replace(observation=NOT_ONE_COMMAND)
    steps = play_calls(episode, (_as_call(*one) for one in found))
    return steps[-1]._replace(observation="\n".join(step.message for step in steps))


def play_calls(episode: Episode, calls: Iterable[ToolCall]) -> list[Step]:
    """Calls after the one that ends the episode are dropped."""
    return [episode.call(call.name, call.arguments) for call in calls if not episode.last.done]


def _as_call(tag: str, text: str) -> ToolCall:
    if tag == "bash":
        return ToolCall.of("bash", {"command": text})
    try:
        call = json.loads(text, strict=False)
        return ToolCall.of(call["name"], call.get("arguments"))
    except (ValueError, LookupError, TypeError, RecursionError):
        return ToolCall("bash", text)  # the model is told that this is no valid JSON, or has the wrong keys
