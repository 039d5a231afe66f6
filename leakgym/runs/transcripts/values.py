"""Take values from JSON of any shape, and hold a tool call as it was logged."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple


class LoggedCall(NamedTuple):
    format: str
    tool: str
    arguments: object
    id: str = ""


def decoded(value: object) -> object:
    """Tables and APIs hold nested JSON as text. Text that is no JSON stays as it is."""
    try:
        return json.loads(value, strict=False) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def first_text(fields: Mapping[str, Any], *keys: str) -> str:
    return next((value for key in keys if isinstance(value := fields.get(key), str) and value), "")


def inside(value: object, *keys: str) -> Mapping[str, Any]:
    """The object that a chain of keys leads to, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value if isinstance(value, Mapping) else {}


def objects(value: object) -> list[Mapping[str, Any]]:
    return [item for item in value if isinstance(item, Mapping)] if isinstance(value, list) else []
