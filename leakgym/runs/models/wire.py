"""The two APIs: how a conversation is sent, and how a reply is read.

Replies are read as JSON, because other servers add fields that the SDKs' types lack and that must be sent back.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

from leakgym.episode import ToolCall
from leakgym.episode.tools.schemas import TOOLS
from leakgym.runs.config.schema import ModelSection

Json: TypeAlias = dict[str, Any]

REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
ANTHROPIC_VERSION = "2026-10-21"
ANTHROPIC_VERSION_WITH_SAMPLING = "2023-06-01"
ANTHROPIC_MAX_TOKENS = 8192


@dataclass(frozen=True)
class Completion:
    """One reply of a model."""

    text: str
    calls: list[tuple[str, ToolCall]]
    """Each with its id."""
    message: Json
    """The reply as later requests must repeat it."""
    stop_reason: str
    tokens: dict[str, int]


class ChatCompletions:
    """OpenAI's API, which vLLM, SGLang, llama.cpp and most gateways speak too."""

    def base_url(self, given: str) -> str:
        return given.rstrip("/").removesuffix("/chat/completions")

    def headers(self, model: ModelSection) -> dict[str, str]:
        return {}

    def send(self, client: Any, model: ModelSection, system: str, messages: list[Json]) -> Any:
        # Reasoning models refuse `max_tokens`.
        body = _body(model, max_completion_tokens=model.max_tokens, tools=TOOLS if model.tools else None)
        messages = [{"role": "system", "content": system}, *messages]
        return client.chat.completions.with_streaming_response.create(
            model=model.model, messages=messages, extra_body=body
        )

    def reply(self, body: Any, with_tools: bool) -> Completion:
        choice = (body["choices"] or [{"message": {}}])[0]
        said, usage = choice["message"], body.get("usage") or {}
        content, uses = said.get("content") or said.get("refusal") or "", said.get("tool_calls") or []
        text = content if isinstance(content, str) else _text(content)
        calls = [(use["id"], ToolCall.of(use["function"]["name"], use["function"].get("arguments"))) for use in uses]
        message: Json = {"role": "assistant", "content": text or None}
        if calls:
            message["tool_calls"] = [
                use | {"function": {"name": call.name, "arguments": call.repeatable_arguments}}
                for use, (_, call) in zip(uses, calls, strict=True)
            ]
        if with_tools:  # a server that sends reasoning wants it back between tool calls, and may refuse it otherwise
            message |= {name: said[name] for name in REASONING_FIELDS if said.get(name) is not None}
        stop_reason = "refusal" if said.get("refusal") else str(choice.get("finish_reason") or "")
        tokens = {"input": _sum(usage, "prompt_tokens"), "output": _sum(usage, "completion_tokens")}
        return Completion(text, calls, message, stop_reason, tokens)

    def results(self, outputs: list[tuple[str, str]]) -> list[Json]:
        return [{"role": "tool", "tool_call_id": call_id, "content": output} for call_id, output in outputs]


class Messages:
    """Anthropic's API."""

    def base_url(self, given: str) -> str:
        return given.rstrip("/").removesuffix("/messages").removesuffix("/v1")

    def headers(self, model: ModelSection) -> dict[str, str]:
        """The current version refuses sampling parameters, and the one before it still takes them."""
        samples = _body(model).keys() & {"temperature", "top_p", "top_k"}
        return {"anthropic-version": ANTHROPIC_VERSION_WITH_SAMPLING if samples else ANTHROPIC_VERSION}

    def send(self, client: Any, model: ModelSection, system: str, messages: list[Json]) -> Any:
        tools = [
            {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
            for tool in (entry["function"] for entry in TOOLS)
        ]
        return client.messages.with_streaming_response.create(
            model=model.model,
            system=system,
            messages=messages,
            max_tokens=model.max_tokens or ANTHROPIC_MAX_TOKENS,
            extra_body=_body(model, tools=tools if model.tools else None),
            timeout=model.timeout,  # or the SDK refuses a large max_tokens
        )

    def reply(self, body: Any, with_tools: bool) -> Completion:
        # Thinking blocks must be sent back unchanged, and blank text blocks must not be.
        blocks = [block for block in body["content"] if block["type"] != "text" or block["text"].strip()]
        calls = [(use["id"], ToolCall.of(use["name"], use["input"])) for use in blocks if use["type"] == "tool_use"]
        usage, message = body.get("usage") or {}, {"role": "assistant", "content": blocks}
        read = _sum(usage, "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
        tokens = {"input": read, "output": _sum(usage, "output_tokens")}
        return Completion(_text(blocks), calls, message, str(body.get("stop_reason") or ""), tokens)

    def results(self, outputs: list[tuple[str, str]]) -> list[Json]:
        blocks = [{"type": "tool_result", "tool_use_id": call_id, "content": output} for call_id, output in outputs]
        return [{"role": "user", "content": blocks}]


WIRES: dict[str, ChatCompletions | Messages] = {"openai": ChatCompletions(), "anthropic": Messages()}


def _body(model: ModelSection, **more: object) -> Json:
    """The optional part of a request."""
    optional = {"temperature": model.temperature, **more}
    return {name: value for name, value in optional.items() if value is not None} | model.extra


def _text(blocks: list[Json]) -> str:
    return "\n".join(block["text"] for block in blocks if block["type"] == "text")


def _sum(usage: Json, *names: str) -> int:
    return sum(count for name in names if isinstance(count := usage.get(name), int))
