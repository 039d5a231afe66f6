"""One row of a task file. Every complaint names the line and the field."""

import json
import math
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any

from leakgym.core import limits, pyparse
from leakgym.core.errors import InputError
from leakgym.core.task import BUILD_FIELDS, RESULT_CHANNELS

FORMAT_VERSION = 1
URL = re.compile(r"[a-z][a-z0-9+.-]*://|[\w.-]+@[\w.-]+:|(starter|pypi):", re.IGNORECASE)
DIFF = re.compile(r"^(diff --git |@@ -\d)", re.MULTILINE)
STRING = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")
BELOW_ROOT = re.compile(r"/+[^/]")
LIMITS: dict[str, Callable[[str, object], float]] = {
    "max_steps": limits.count,
    "step_timeout": limits.seconds,
    "verdict_timeout": limits.seconds,
    "memory": limits.memory_bytes,
}
TEXTS = ("image", "workdir", "shell_setup", "test_results", "install")
OPTIONAL = ("pythonpath", "requires", "test_command", "hidden_paths", *TEXTS, *LIMITS, *BUILD_FIELDS)


class UnusableError(InputError):
    """A well-formed task that no episode can be made of. Published sets have some, so they are left out."""


@dataclass(frozen=True)
class Row:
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
        """For the sets that publish rows whose issue was never written."""
        if "problem_statement" in self.fields and not self.text("problem_statement", "").strip():
            raise UnusableError(f"{self.place}: the field 'problem_statement' is empty; fill it in.")
        return self.text("problem_statement")

    def failing_tests(self) -> tuple[str, ...]:
        if failing := self.texts("FAIL_TO_PASS", []):
            return failing
        if not self.has("FAIL_TO_PASS"):
            raise self.error("FAIL_TO_PASS", "is missing; add it")
        raise UnusableError(f"{self.place}: the field 'FAIL_TO_PASS' is empty; name at least one.")

    def diff(self, name: str, default: str | None = None) -> str:
        value = self.text(name, default)
        if not DIFF.search(value) and value.strip():
            raise self.error(name, "must be a unified diff, as `git diff` prints it")
        return value

    def texts(self, name: str, default: list[str] | None = None) -> tuple[str, ...]:
        """A list, which data sets also publish as JSON text or as Python's repr."""
        value = self._get(name, default)
        if isinstance(value, str):
            value = _parsed(value) if value.lstrip().startswith(("[", "(")) else [value] if value.strip() else []
        elif hasattr(value, "tolist"):  # a row of a pandas frame
            value = value.tolist()
        try:
            if isinstance(value, list):
                value = tuple(map(sys.intern, value))  # rows of one repository share most of their tests
            elif not isinstance(value, tuple) or not {str}.issuperset(map(type, value)):
                raise TypeError
        except TypeError:
            raise self.error(name, 'must be a list of strings, such as ["tests/test_a.py::test_b"]') from None
        if default is None and not value:
            raise self.error(name, "is empty; name at least one")
        return value

    def mapping(self, name: str) -> Mapping[str, Any]:
        """An object, or one written as text."""
        value = self._get(name, None)
        value = _parsed(value) if isinstance(value, str) else value
        if not isinstance(value, Mapping):
            raise self.error(name, "must be a JSON object, or one written as text")
        return value

    def local_repo(self, folder: Path) -> str:
        """The path of `repo`, which counts from `folder`, if a git repository is there."""
        repo = self.text("repo", "").strip()
        return _local_folder(folder, repo) if repo else ""

    def options(self) -> dict[str, Any]:
        """The optional fields that rows of every format share, as `Task` takes them: only those that are given."""
        if self.has("format_version") and str(self.fields["format_version"]) not in ("1", "1.0"):
            raise self.error("format_version", f"must be {FORMAT_VERSION}; a later one needs a newer leakgym")
        if misspelt := _misspelt(tuple(self.fields)):
            raise self.error(misspelt[0], f"is unknown; write {misspelt[1]!r}")
        options = {name: self._option(name) for name in OPTIONAL if self.fields.get(name) is not None}
        options["difficulty"] = str(self.fields["difficulty"]) if self.has("difficulty") else ""
        return {name: value for name, value in options.items() if value}

    def _option(self, name: str) -> object:
        value = self.fields[name]
        if name in LIMITS:
            # A spreadsheet gives numbers as text, and a table gives whole ones as floats in a column with gaps.
            value = float(value) if isinstance(value, str) and NUMBER.fullmatch(value) else value
            value = int(value) if isinstance(value, float) and value.is_integer() else value
            return LIMITS[name](f"{self.place}: the field {name!r}", value)
        if name in BUILD_FIELDS:
            return BUILD_FIELDS[name](f"{self.place}: the field {name!r}", value)
        if name == "install" and isinstance(value, list | tuple):
            return "\n".join(self.texts(name, []))
        if name == "pythonpath":
            folders = tuple(part for entry in self.texts(name, []) for part in entry.split(":") if part)
            if any(PurePosixPath(folder).is_absolute() or ".." in PurePosixPath(folder).parts for folder in folders):
                raise self.error(name, 'must name folders inside the repository, such as "src"')
            return folders
        if name == "test_command":
            return self.text(name, "") if isinstance(value, str) else shlex.join(self.texts(name, []))
        value = self.text(name, "") if name in TEXTS else self.texts(name, [])
        if name == "test_results" and value not in ("", *RESULT_CHANNELS):
            raise self.error(name, f"must be one of {', '.join(RESULT_CHANNELS)}, not {value!r:.60}")
        if name in ("hidden_paths", "workdir") and not all(map(BELOW_ROOT.match, self.texts(name, []))):
            raise self.error(name, 'must be absolute, and below the root, such as "/testbed"')
        return value

    def _get(self, name: str, default: object) -> Any:
        value = self.fields.get(name)
        if value is None:
            value = self.fields.get(_spellings(tuple(self.fields)).get(name.lower(), name))
        if value is None and default is None:
            raise self.error(name, "is missing; add it")
        return default if value is None else value


def forget_folders() -> None:
    """Folders are looked for once in a load, since thousands of rows name the same one."""
    _local_folder.cache_clear()


@lru_cache(maxsize=1024)
def _local_folder(folder: Path, repo: str) -> str:
    try:
        path = folder / Path(repo).expanduser()
        return str(path) if (path / ".git").exists() or (path / "objects").is_dir() else ""
    except (OSError, RuntimeError):
        return ""


@lru_cache(maxsize=64)
def _spellings(names: tuple[str, ...]) -> dict[str, str]:
    return {str(name).strip().lower(): name for name in names}


@lru_cache(maxsize=64)
def _misspelt(names: tuple[str, ...]) -> tuple[str, str] | None:
    """Data sets carry many columns of their own, so only a near miss is an error."""
    for name in names:
        meant = get_close_matches(str(name).lower(), OPTIONAL, n=1, cutoff=0.87)
        if meant and meant[0] not in names:
            return name, meant[0]
    return None


def _parsed(text: str) -> object:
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
