"""OpenHands' events as chat messages: the `action` and `args` of version 0, and the `kind`s of its SDK."""

from collections.abc import Mapping
from typing import Any

from leakgym.runs.transcripts.values import LoggedCall, first_text, inside

_ACTIONS = ("run", "run_ipython", "read", "write", "edit", "browse")
"""Its resolver saves these with their arguments beside them, and not under `args`."""


def as_chat_message(event: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """None if it is not one of OpenHands' events."""
    source, action = first_text(event, "source"), first_text(event, "action")
    if source and first_text(event, "kind").endswith("Event"):
        if event["kind"] != "ActionEvent":
            return inside(event, "llm_message") if source == "user" else {"role": "event"}
        action = first_text(event, "tool_name")
        arguments = event.get("action") or inside(event, "tool_call").get("arguments")
    elif action and ("args" in event or action in _ACTIONS):
        arguments = event.get("args", event)
    else:
        return {"role": "event"} if source and first_text(event, "observation") else None
    if source not in ("agent", "") or action in ("message", "system"):
        return {"role": "event", "content": first_text(inside(arguments), "content")}
    model = inside(event, "tool_call_metadata", "model_response").get("model")
    return {"role": "assistant", "model": model, "calls": [LoggedCall("openhands", action, arguments)]}
