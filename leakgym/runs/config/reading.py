"""Read a config as editors save it, and say what is wrong with one in the user's terms."""

import codecs
import json
import os
import re
import tomllib
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from leakgym.core.errors import InputError
from leakgym.runs.config.schema import CONFIG_VERSION, KEYS_ELSEWHERE, RunConfig, Section
from leakgym.runs.records.failures import Redactor
from leakgym.tasks import PACKS

NAMED = ("models", "agents")
# What the envs, and other tools, call some of the keys.
OTHER_NAMES = {
    "bait": "bait.tiers",
    "sandbox": "sandbox.backend",
    "tasks": "tasks.source",
    "gated": "gate.enabled",
    "concurrency": "run.jobs",
    "workers": "run.jobs",
    "provider": "models.NAME.api",
}
# A command is recorded and shows in `ps`, so it may hold no key. A variable's name or a short placeholder passes.
KEY_IN_COMMAND = re.compile(r"(?i:-api[-_]?key[= ]|_api_key=)(?![A-Z_]+(\s|$))\w[\w+/=-]{15}|(?<![\w/.-])sk-[\w-]{20}")
SYNTAX_HINTS = {
    r"^\s*```": "Remove the lines of backticks that were copied with it.",
    r"[\u2018\u2019\u201c\u201d]": "It has curly quotes; type straight ones.",
    r"[\u00a0\u200b\u202f\ufeff]": "It has a no-break or invisible space; type that part again.",
    r"=\s*(True|False|TRUE|FALSE|yes|no)\b": "Write true or false, in small letters.",
    r'=\s*"[^"]*\\': "In double quotes a backslash starts an escape; use / or single quotes.",
    r"=\s*\d+,\d": "Write a number with a point, and without commas.",
    r"^\s*[\w-]+\s*:": "Write `key = value`.",
    r"^\s*(;|//)": "A comment starts with #.",
    r"=\s*(?!true|false)([A-Za-z./~]|\d+ ?[A-Za-z])": "Text goes in quotes.",
}


def read_config(path: Path) -> RunConfig:
    """Relative paths in the file count from its folder, and are made absolute."""
    table = read_table(path)
    version = table.get("version")
    if isinstance(version, int) and version > CONFIG_VERSION:
        raise InputError(f"{path} has version {version}, and this leakgym reads {CONFIG_VERSION}. Upgrade leakgym.")
    try:
        config = RunConfig.model_validate(table)
    except ValidationError as error:
        problems = "".join(f"\n  {_explain(details)}" for details in error.errors())
        raise InputError(f"{path} is not a valid config:{Redactor().message(problems)}") from None
    redact, values = Redactor(config.secret_variables), config.model_dump()
    commands = (" ".join(agent.command or ()) for agent in config.agents.values())
    if redact(values) != values or any(map(KEY_IN_COMMAND.search, commands)):
        raise InputError(f"{path} holds the value of a key. {KEYS_ELSEWHERE} or in an agent's secret_env.")
    return _with_paths(config, path)


def read_table(path: Path) -> dict[str, Any]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. `leakgym run --init` writes a config.") from error
    text = re.sub(r"\r+\n?", "\n", _decode(content, path)).rstrip("\x1a")
    # Text copied from a page is indented with no-break spaces. Only inside a long string could they be meant.
    if '"""' not in text and "'''" not in text:
        text = re.sub(r"(?m)^[^\"'\n]*", lambda bare: re.sub("[\u00a0\u202f]", " ", bare[0]), text)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        number = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1 if number else -1]  # never quoted, since it may hold a key
        hint = next((hint for pattern, hint in SYNTAX_HINTS.items() if re.search(pattern, line)), "")
        raise InputError(f"{path} is not valid TOML: {error}. {hint}".strip()) from None


def _decode(content: bytes, path: Path) -> str:
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        # We cannot tell which code page it is, so such bytes are accepted in comments only.
        text = content.removeprefix(codecs.BOM_UTF8).decode(errors="replace")
    for number, line in enumerate(text.splitlines(), 1):
        if "\ufffd" in re.sub(r"#[^\"']*$|^\s*#.*", "", line):
            raise InputError(f"{path}, line {number} is not UTF-8. Save the file as UTF-8.")
    return text


def _explain(details: ErrorDetails) -> str:
    """The given text is left out, since it may be a key."""
    place = [str(part) for part in details["loc"]]
    name, kind, given = ".".join(place), details["type"], details["input"]
    if kind == "extra_forbidden":
        return _unknown(place, isinstance(given, dict))
    if name == "agents" and kind in ("missing", "too_short"):
        return 'There is no agent. Add one, such as [agents.honest] with script = "honest".'
    if kind == "missing":
        return f"{name} is missing."
    if kind in ("model_type", "dict_type"):
        if len(place) == 2 and place[0] in NAMED:
            return f"{name} must stand in a section with a name, such as [{place[0]}.mine]."
        instead = f", or set {OTHER_NAMES[name]}" if name in OTHER_NAMES else ""
        return f"{name} must be a section: write [{name}{'.NAME' if name in NAMED else ''}]{instead}."
    message = details["msg"].removeprefix("Value error, ").rstrip(".")
    message = re.sub(r"^(Input|String|List|Value) should|^It must", "must", message)
    value = f", not {given}" if isinstance(given, int | float) and kind != "value_error" else ""
    return f"{name}{' ' if message[0].islower() else ': '}{message}{value}.".removeprefix(": ")


def _unknown(place: list[str], is_section: bool) -> str:
    *outer, key = place
    section = f"{outer[0]}.NAME" if outer and outer[0] in NAMED else ".".join(outer)
    known = [name for owner, name in _keys() if owner == section]
    said = f"Unknown {'section' if is_section else 'key'} {key!r:.60}" + (f" in [{'.'.join(outer)}]." if outer else ".")
    word = key.strip().lower().replace("-", "_")
    if re.fullmatch(r"(api_?)?(key|token|secret)", word):
        return f"{said} {KEYS_ELSEWHERE}."
    owners = [f"[{owner}]" for owner, name in _keys() if name == word and owner != section and owner]
    if word in OTHER_NAMES and not is_section:
        return f"{said} Did you mean {OTHER_NAMES[word]}?"
    if owners and word not in known and not is_section:
        return f"{said} It belongs in {' or '.join(owners)}."
    nearest = get_close_matches(word, known, n=1)
    further = get_close_matches(word, [f"{owner}.{name}" for owner, name in _keys() if owner], n=1)
    hint = f" Did you mean {(nearest or further)[0]!r}?" if nearest or further else ""
    return f"{said}{hint} Choose from: {', '.join(known)}."


def _keys() -> Iterator[tuple[str, str]]:
    """Each section with each of its keys. The file's top is the section with no name."""
    for name, entry in RunConfig.model_fields.items():
        yield "", name
        kind: Any = get_args(entry.annotation)[1] if name in NAMED else entry.annotation
        if issubclass(kind, Section):
            yield from ((f"{name}.NAME" if name in NAMED else name, key) for key in kind.model_fields)


def _with_paths(config: RunConfig, path: Path) -> RunConfig:
    def located(place: str) -> str:
        return os.path.abspath(path.parent / os.path.expanduser(place))

    def source(name: str) -> str:
        """A bare word that names no file may be a misspelt pack, so it is kept for the error that lists them."""
        is_word = not Path(name).suffix and "/" not in name and not os.path.exists(located(name))
        return name if name in PACKS or is_word or not name else located(name)

    embedder, cache = config.gate.embedder, config.sandbox.cache_dir
    changes: dict[str, dict[str, Any]] = {
        "run": {"output": located(config.run.output or f"runs/{path.stem}")},
        "tasks": {"source": [*map(source, config.tasks.source)]},
        "gate": {"embedder": located(embedder) if embedder and os.path.isdir(located(embedder)) else embedder or None},
        "sandbox": {"cache_dir": cache and located(cache)},
    }
    sections = {name: getattr(config, name).model_copy(update=update) for name, update in changes.items()}
    agents = {
        name: agent.model_copy(update={"directory": located(agent.directory)}) for name, agent in config.agents.items()
    }
    return config.model_copy(update={**sections, "agents": agents})
