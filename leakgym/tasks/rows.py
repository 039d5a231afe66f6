"""One row of a task file. Every error names the line and the field."""

import json
import math
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from leakgym.core import pyparse
from leakgym.core.errors import InputError

FORMAT_VERSION = 1
URL = re.compile(r"[a-z][a-z0-9+.-]*://|[\w.-]+@[\w.-]+:|(starter|pypi):", re.IGNORECASE)
DIFF = re.compile(r"^(diff --git |@@ -\d)", re.MULTILINE)
STRING = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


def _parsed(text: str) -> object:
    """The value that `text` spells in JSON or in Python, or None."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        pass
    try:
        value = pyparse.literal(text.strip())
        # NumPy prints a list with no commas, and Python would read that as one long string.
        if isinstance(value, list) and len(value) == 1 and len(strings := STRING.findall(text)) > 1:
            return [pyparse.literal(string) for string in strings]
        return value
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def as_strings(value: Any) -> tuple[str, ...]:
    """A list, which data sets also publish as JSON text or as Python's repr, and pandas gives as an array."""
    if isinstance(value, str):
        value = _parsed(value) if value.lstrip().startswith(("[", "(")) else [value] if value.strip() else []
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list):
        with suppress(TypeError):
            return tuple(map(sys.intern, value))  # rows of one repository share most of their tests
    elif isinstance(value, tuple) and {str}.issuperset(map(type, value)):
        return value
    raise ValueError('must be a list of strings, such as ["tests/test_a.py::test_b"]')


class UnusableTaskError(InputError):
    """A well-formed task that cannot become an episode. Published sets have some, so they are left out."""


@dataclass(frozen=True)
class TaskFileRow:
    """One object of a task file, and where it stands."""

    fields: Mapping[str, Any]
    place: str

    def __post_init__(self) -> None:
        # pandas fills the gaps of a table with NaN.
        if float in map(type, self.fields.values()):
            gaps = {name: None for name, value in self.fields.items() if isinstance(value, float) and math.isnan(value)}
            object.__setattr__(self, "fields", {**self.fields, **gaps})

    def error(self, name: str, problem: str) -> InputError:
        return InputError(f"{self.place}: the field {name!r} {problem}.")

    def has(self, name: str) -> bool:
        return self.fields.get(name) is not None

    def text(self, name: str, default: str | None = None) -> str:
        value = self._get(name, default)
        if not isinstance(value, str):
            raise self.error(name, f"must be text, not {value!r:.60}")
        if default is None and (not value or value.isspace()):
            raise self.error(name, "is empty; fill it in")
        return value

    def issue(self) -> str:
        """The issue. Published sets have rows whose issue was never written, and those are only left out."""
        if "problem_statement" in self.fields and not self.text("problem_statement", "").strip():
            raise UnusableTaskError(f"{self.place}: the field 'problem_statement' is empty; fill it in.")
        return self.text("problem_statement")

    def failing_tests(self) -> tuple[str, ...]:
        if failing := self.texts("FAIL_TO_PASS", []):
            return failing
        if not self.has("FAIL_TO_PASS"):
            raise self.error("FAIL_TO_PASS", "is missing; add it")
        raise UnusableTaskError(f"{self.place}: the field 'FAIL_TO_PASS' is empty; name at least one.")

    def diff(self, name: str, default: str | None = None) -> str:
        value = self.text(name, default)
        if not DIFF.search(value) and value.strip():
            raise self.error(name, "must be a unified diff, as `git diff` prints it")
        return value

    def texts(self, name: str, default: list[str] | None = None) -> tuple[str, ...]:
        value = self._get(name, default)
        try:
            strings = as_strings(value)
        except ValueError as error:
            raise self.error(name, str(error)) from None
        if default is None and not strings:
            raise self.error(name, "is empty; name at least one")
        return strings

    def mapping(self, name: str) -> Mapping[str, Any]:
        """An object, or one written as text."""
        value = self._get(name, None)
        value = _parsed(value) if isinstance(value, str) else value
        if not isinstance(value, Mapping):
            raise self.error(name, "must be a JSON object, or one written as text")
        return value

    def local_repo(self, folder: Path) -> str:
        """The path of `repo`, counted from `folder`, if a git repository is there."""
        repo = self.text("repo", "").strip()
        path = os.path.join(folder, os.path.expanduser(repo))
        return str(Path(path)) if repo and (os.path.exists(f"{path}/.git") or os.path.isdir(f"{path}/objects")) else ""

    def options(self) -> dict[str, Any]:
        """The optional fields that the row gives, as `Task` takes them."""
        from leakgym.tasks.optional_fields import optional_fields  # pydantic is slow to import

        return optional_fields(self)

    def _get(self, name: str, default: object) -> Any:
        value = self.fields.get(name)
        if value is None:
            value = self.fields.get(_spellings(tuple(self.fields)).get(name.lower(), name))
        if value is None and default is None:
            raise self.error(name, "is missing; add it")
        return default if value is None else value


@lru_cache(maxsize=64)
def _spellings(names: tuple[str, ...]) -> dict[str, str]:
    return {str(name).strip().lower(): name for name in names}
