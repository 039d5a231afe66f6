"""Codex's own notations: the events of `codex exec --json`, and the JavaScript from which its models call tools."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from tree_sitter import Node, Query, QueryCursor

from leakgym.core.grammars import parse
from leakgym.runs.transcripts.values import LoggedCall, decoded, first_text, inside, objects

_COMMAND_EVENTS = ("command_execution", "CommandExecution", "exec_command_begin")
_SCRIPT_PARTS = """
(variable_declarator name: (identifier) @name value: (_) @value)
(assignment_expression left: (identifier) @name right: (_) @value)
(for_in_statement left: (identifier) @name right: (_) @each)
(call_expression function: (member_expression object: (_) @each) arguments: (arguments (arrow_function
  [parameter: (identifier) @name parameters: (formal_parameters . (identifier) @name)])))
(call_expression function: (member_expression object: (identifier) @owner property: (_) @name)
  arguments: (arguments) @arguments (#eq? @owner "tools"))
"""
_ESCAPE = re.compile(r"\\(?:(x[\da-fA-F]{2}|u[\da-fA-F]{4})|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}
MOST_NESTING = 4


def event_calls(event: Mapping[str, Any]) -> list[LoggedCall] | None:
    """The call that an event reports, if any. None if it is not one of Codex's events."""
    item = inside(event, "item") or inside(event, "payload", "item") or inside(event, "msg")
    if not (kind := first_text(item, "type", "item_type")) or not event.keys() & {"type", "id"}:
        return None
    name, arguments = kind, dict[str, Any]()
    if kind in _COMMAND_EVENTS:
        name, arguments = "shell", {"command": item.get("command")}
    elif kind == "file_change":
        changes = (
            f"*** {first_text(one, 'kind')} File: {first_text(one, 'path')}" for one in objects(item.get("changes"))
        )
        name, arguments = "apply_patch", {"input": "\n".join(changes)}
    elif kind == "mcp_tool_call":
        name, arguments = first_text(item, "tool"), dict(inside(item, "arguments"))
    elif kind not in ("web_search", "collab_tool_call"):
        return []
    return [LoggedCall("codex", name, arguments, first_text(item, "id", "call_id"))]


def unfolded(calls: Iterable[LoggedCall]) -> Iterator[LoggedCall]:
    """Each call once, with the calls inside a script in place of the script.

    A command may be logged as a request, as started and as completed. The events matter where a script computed it.
    """
    requested, reported = set[str](), set[str]()
    for call in calls:
        if call.format != "codex":
            inner = _script_calls(call)
            requested.update(filter(None, map(_shell_text, inner)))
            yield from inner
        elif (event := repr(call)) not in reported and _shell_text(call) not in requested:
            reported.add(event)
            yield call


def _shell_text(call: LoggedCall) -> str:
    fields = inside(decoded(call.arguments))
    words = fields.get("command")
    last = words[-1] if isinstance(words, list) and words else first_text(fields, "cmd", "command")
    return last if isinstance(last, str) else ""


def _script_calls(call: LoggedCall) -> list[LoggedCall]:
    """Nothing is run, so an argument is known only if it is written out, named by a variable, or taken from a list."""
    fields = decoded(call.arguments)
    source = fields if isinstance(fields, str) else first_text(inside(fields), "input", "code")
    if call.tool != "exec" or "(" not in source:
        return [call]
    tree = parse(source.encode(errors="replace"), "javascript")
    matches = QueryCursor(_script_query()).matches(tree.root_node)
    calls, variables = list[LoggedCall](), dict[str, object]()
    for match in sorted((match for _, match in matches), key=lambda match: match["name"][0].start_byte):
        name = _text(match["name"][0])
        if "value" in match:
            variables[name] = _value(match["value"][0], variables)
        elif "each" in match:
            items = _value(match["each"][0], variables)
            variables[name] = tuple(items) if items and isinstance(items, list) else None
        else:
            given = [node for node in match["arguments"][0].named_children if not node.is_extra]
            rounds = _rounds(_value(given[0], variables) if given else {})
            calls += [call._replace(tool=name, arguments=arguments) for arguments in rounds]
    is_shell = tree.root_node.has_error and "tools." not in source  # other harnesses name their shell `exec`
    return calls or [call if is_shell else call._replace(arguments=None)]


@cache
def _script_query() -> Query:
    return Query(parse(b"", "javascript").language, _SCRIPT_PARTS)


def _rounds(arguments: object) -> list[object]:
    """The arguments of each round of a loop. A tuple holds the values that a loop's variable takes."""
    for key, value in inside(arguments).items():
        if isinstance(value, tuple):
            return [{**inside(arguments), key: item} for item in value]
    return list(arguments) if isinstance(arguments, tuple) else [arguments]


def _value(node: Node, variables: Mapping[str, object], depth: int = MOST_NESTING) -> object:
    """None if only running the script would tell. A template's `${x}` stays, and reads as a shell variable."""
    parts = [part for part in node.named_children if depth and not part.is_extra]
    if node.type in ("string", "template_string"):
        return _ESCAPE.sub(
            lambda at: chr(int(at[1][1:], 16)) if at[1] else _ESCAPED.get(at[2], at[2]), _text(node)[1:-1]
        )
    if _text(node).startswith("String.raw`") and node.type == "call_expression":
        return _text(node).removeprefix("String.raw`")[:-1]
    if node.type == "array":
        return [_value(part, variables, depth - 1) for part in parts]
    if node.type == "object":
        pairs = (part.named_children or [part] for part in parts)  # `{cmd}` is short for `{cmd: cmd}`
        return {_text(pair[0]).strip("\"'"): _value(pair[-1], variables, depth - 1) for pair in pairs}
    return variables.get(_text(node))


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
