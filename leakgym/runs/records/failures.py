"""Keep API keys out of actions, replies and the errors that a record describes."""

import base64
import json
import os
import re
import traceback
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePath
from typing import Any, TypeVar
from urllib.parse import quote

from leakgym.core.errors import LeakgymError
from leakgym.core.files import valid_text
from leakgym.episode import ToolCall
from leakgym.runs.records.lines import Failure

REDACTED = "[redacted]"
SECRET_NAME = re.compile(r"KEY|TOKEN(?!IZER|S)|SECRET|PASSWORD|PASSWD|CREDENTIAL", re.IGNORECASE)
# Local servers take placeholders such as EMPTY, and to replace those in a command would spoil honest work.
SHORTEST_KEY = 8
# An API's error may quote a key's two ends, or a server may cut it short.
SHORTEST_PIECE = 12
LOOKS_SECRET = re.compile(r"(?<=://)[^/\s]*(?=@)|(?<=Bearer )[^\s'\"]+|\bsk-[\w*-]{8,}")
MOST_FRAMES = 6
MOST_MESSAGE_CHARACTERS = 1500
T = TypeVar("T")


class Redactor:
    """Knows the values of some variables, and takes them out of text."""

    def __init__(self, variables: Iterable[str] = ()) -> None:
        self._keys = _values(variables, 1)
        self._forms = _pattern(form for key in _values(variables, SHORTEST_KEY) for form in _forms(key))

    def __call__(self, value: T) -> T:
        """Text, or JSON values, without the keys. Anything else stays as it is, so a command can be run from it."""
        cleaned: Any = value
        if isinstance(value, str):
            cleaned = self._forms.sub(REDACTED, value)
        elif isinstance(value, dict):
            cleaned = {self(key): self(item) for key, item in value.items()}
        elif isinstance(value, list):
            cleaned = [self(item) for item in value]
        return cleaned  # type: ignore[no-any-return]

    def call(self, call: ToolCall) -> ToolCall:
        """The arguments are decoded too, since JSON has many ways to escape a key."""
        with suppress(ValueError, RecursionError):
            arguments = json.loads(call.arguments, strict=False)
            if (cleaned := self(arguments)) != arguments:
                call = ToolCall(call.name, json.dumps(cleaned))
        return ToolCall(self(call.name), self(call.arguments))

    def message(self, text: str) -> str:
        """An error's text, which also loses pieces of keys, other secret variables and whatever looks like a key."""
        keys = self._keys | _values(filter(SECRET_NAME.search, os.environ), SHORTEST_KEY)
        forms = [form for key in keys if len(key) >= SHORTEST_KEY for form in _forms(key)]
        text = _pattern(forms).sub(REDACTED, text)
        for key in self._keys:
            text = _without_pieces(text, key)
        text = valid_text(LOOKS_SECRET.sub(REDACTED, text))
        half = MOST_MESSAGE_CHARACTERS // 2  # cut last, or half a key could stay
        return text if len(text) <= 2 * half else f"{text[:half]}\n[...]\n{text[-half:]}"

    def failure(self, kind: str, error: BaseException) -> Failure:
        """The traceback has the innermost frames only, and no source text, values or home folders."""
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f"[{len(frames) - MOST_FRAMES} earlier frames]"] if len(frames) > MOST_FRAMES else []
        lines += [
            f"{PurePath(*PurePath(frame.filename).parts[-2:])}:{frame.lineno} in {frame.name}"
            for frame in frames[-MOST_FRAMES:]
        ]
        name = type(error).__name__
        text = str(error) if isinstance(error, LeakgymError) else f"{name}: {error}"
        return Failure(kind, self.message(text), self.message("\n".join([*lines, name])))


def _values(variables: Iterable[str], shortest: int) -> set[str]:
    return {value for name in variables if len(value := os.environ.get(name, "").strip()) >= shortest}


def _forms(key: str) -> set[str]:
    raw, escaped = os.fsencode(key), json.dumps(key)[1:-1]
    return {key, escaped, escaped.replace("/", "\\/"), quote(raw, safe=""), base64.b64encode(raw).decode().rstrip("=")}


def _pattern(texts: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)")


def _without_pieces(text: str, key: str) -> str:
    if len(key) < SHORTEST_KEY:
        return re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", REDACTED, text)
    pieces = _pattern(key[start : start + SHORTEST_PIECE] for start in range(len(key) - SHORTEST_PIECE + 1))
    return re.sub(rf"(?:{pieces.pattern})[\w+/=-]*", REDACTED, text)
