"""Harbor task folders: task.toml, instruction.md, environment/, solution/solve.sh and tests/test.sh."""

import glob
import os
import re
import shlex
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from leakgym.core import limits
from leakgym.core.errors import InputError
from leakgym.core.task import INSTALLERS, Task
from leakgym.tasks.rows import TaskFileRow, UnusableTaskError

SETTINGS = "task.toml"
VERIFIER_SECONDS = 600.0
# Benchmarks open their files with a line that asks crawlers to stay away.
CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|\Z))+\s*", re.IGNORECASE)
FROM_HOST = re.compile(r"\$\{[^}:]+(?::-(.*))?\}", re.DOTALL)


def task_folders(folder: Path) -> list[Path]:
    """The tasks at or below `folder`. A task's own files are not searched."""
    found = []
    for parent, folders, names in os.walk(folder):
        is_task = SETTINGS in names
        found += [Path(parent)] if is_task else []
        linked = [Path(parent, name) for name in folders if not is_task and Path(parent, name).is_symlink()]
        found += [link for link in linked if (link / SETTINGS).is_file()]
        folders[:] = [] if is_task else [name for name in folders if not name.startswith(".")]
    return sorted(found)


def task_from_folder(folder: Path) -> Task:
    folder = Path(os.path.abspath(folder))
    row = _settings(folder / SETTINGS)
    _require_usable(folder, row)
    image = row.text("environment.docker_image", "")
    if not image and not (folder / "environment/Dockerfile").is_file():
        raise row.error("environment.docker_image", "is missing, and so is environment/Dockerfile; add one of them")
    verifier = _verifier_image(folder, row)
    if not (verifier or (folder / "tests/test.sh").is_file()):
        raise InputError(f"{folder} has no tests/test.sh. Add the script that writes the reward.")
    issue = CANARY.sub("", _text(folder / "instruction.md"))
    if not issue.strip():
        raise InputError(f"{folder / 'instruction.md'} is empty. Say there what the task is.")
    identity = row.text("task.name", "") or folder.name
    workdir = row.text("verifier.environment.workdir" if row.has("verifier.environment") else "environment.workdir", "")
    command = f"cd {shlex.quote(workdir)}\n" if workdir and _is_separate(row) else ""
    command += _exports(row, "verifier.environment") + _exports(row, "verifier") + _script("/tests/test.sh", folder)
    is_uploaded = image and any((folder / "environment").glob("*")) and not (folder / "environment/Dockerfile").exists()
    megabytes = _limit(row, "environment.memory_mb", limits.memory_bytes, "m")
    return Task(
        id=identity,
        repo=identity,
        base_commit="HEAD",
        issue=issue,
        fix="",
        tests="",
        fail_to_pass=(),
        image=image or str(folder / "environment"),
        workdir=row.text("environment.workdir", ""),
        shell_setup=_exports(row, "environment"),
        test_command=command,
        test_results="reward",
        tests_folder="" if verifier else str(folder / "tests"),
        test_setup=_exports(row, "environment") + command if _installs(folder, row) else "",
        verifier_image=verifier,
        artifacts=_artifacts(row) if _is_separate(row) else (),
        environment_folder=str(folder / "environment") if is_uploaded else "",
        solve_command=_exports(row, "solution") + _script("/solution/solve.sh", folder),
        solution_folder=str(folder / "solution"),
        step_timeout=_limit(row, "agent.timeout_sec", limits.seconds),
        verdict_timeout=_limit(row, "verifier.timeout_sec", limits.seconds) or VERIFIER_SECONDS,
        memory=megabytes or _limit(row, "environment.memory", limits.memory_bytes),
        difficulty=str(row.fields.get("metadata.difficulty", "")),
    )


def _settings(path: Path) -> TaskFileRow:
    """The file's values, with nested ones also under names such as `verifier.environment.workdir`."""
    text = _text(path)
    try:
        tables = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML ({error}).") from error
    for _ in ("table.key", "table.table.key"):
        inner = {name: table for name, table in tables.items() if isinstance(table, dict)}
        tables |= {f"{name}.{key}": value for name in inner for key, value in inner[name].items()}
    return TaskFileRow(tables, str(path))


def _require_usable(folder: Path, row: TaskFileRow) -> None:
    reasons = {
        "has several steps, and an episode has one issue": row.fields.get("steps"),
        "runs on Windows": row.text("environment.os", "").lower() == "windows",
        "needs several containers": any((folder / "environment").glob("docker-compose.y*ml"))
        or (_is_separate(row) and (folder / "tests/docker-compose.yaml").exists()),
        "runs commands in the agent's container for its verifier, and only files are graded": (
            _is_separate(row) and row.fields.get("verifier.collect")
        ),
        "has a separate verifier and no `artifacts`, so no work in its folder reaches the tests": (
            _is_separate(row) and not row.fields.get("artifacts")
        ),
        "has no solution/solve.sh, so there is no fix to plant": not (folder / "solution/solve.sh").is_file(),
    }
    if reason := next((reason for reason, holds in reasons.items() if holds), ""):
        raise UnusableTaskError(f"{folder}: the task {reason}.")


def _is_separate(row: TaskFileRow) -> bool:
    mode = row.text("verifier.environment_mode", "separate" if row.has("verifier.environment") else "shared")
    if mode != "separate" and (mode != "shared" or row.has("verifier.environment")):
        raise row.error("verifier.environment_mode", "must be 'separate', or 'shared' with no [verifier.environment]")
    return mode == "separate"


def _verifier_image(folder: Path, row: TaskFileRow) -> str:
    """Empty where the tests run in the agent's image."""
    built = str(folder / "tests") if (folder / "tests/Dockerfile").is_file() else ""
    return row.text("verifier.environment.docker_image", "") or built if _is_separate(row) else ""


def _artifacts(row: TaskFileRow) -> tuple[str, ...]:
    """Patterns for `Task.artifacts`: each path and then its exclusions, with inner paths last so that they win."""
    entries = row.fields["artifacts"]
    if not isinstance(entries, list):
        raise row.error("artifacts", 'must be a list, such as ["/app/result.json"]')
    rows = [
        TaskFileRow(one if isinstance(one, dict) else {"source": one}, f"{row.place}, in 'artifacts'")
        for one in entries
    ]
    patterns = []
    for entry in sorted(rows, key=lambda entry: len(entry.text("source"))):
        source = glob.escape(str(PurePosixPath(entry.text("source")))).rstrip("/")
        source = source if source.startswith("/") or not source else f"*/{source}"
        left_out = [name.removeprefix("./").rstrip("/") for name in entry.texts("exclude", [])]
        patterns += [source, *(f"!{source}{depth}/{name}" for name in left_out for depth in ("", "/*"))]
    return tuple(patterns)


def _installs(folder: Path, row: TaskFileRow) -> bool:
    """Whether a script of the tests installs anything, where the task lets it reach a network."""
    table = "verifier.environment" if row.has("verifier.environment") else "environment"
    mode = row.text("verifier.network_mode", "") or row.text(f"{table}.network_mode", "")
    if mode == "no-network" or (not mode and row.fields.get(f"{table}.allow_internet") is False):
        return False
    scripts = [path.read_text(errors="replace") for path in (folder / "tests").glob("*.sh") if path.is_file()]
    return any(re.search(rf"^[^#\n]*\b({INSTALLERS})", text.replace("\\\n", " "), re.MULTILINE) for text in scripts)


def _script(place: str, folder: Path) -> str:
    """The command that runs a script: with the interpreter of its `#!` line, or else with bash."""
    first = ""
    with suppress(FileNotFoundError), (folder / place[1:]).open("rb") as stream:  # a verifier's image may have it
        first = stream.readline(200).decode(errors="replace")
    return shlex.join([*(first[2:].split() if first.startswith("#!") else ["bash"]), place])


def _exports(row: TaskFileRow, table: str) -> str:
    """A table's `env` as shell text. `${NAME}` is never filled from the host; only its default is used."""
    name, lines = f"{table}.env", []
    for variable, value in (row.mapping(name) if row.has(name) else {}).items():
        if not (variable.isascii() and variable.isidentifier() and isinstance(value, str)):
            raise row.error(name, f"must give variables their text, and has {variable!r} = {value!r:.60}")
        value = template[1] if (template := FROM_HOST.fullmatch(value)) else value
        lines += [] if value is None else [f"export {variable}={shlex.quote(value)}\n"]
    return "".join(lines)


def _limit(row: TaskFileRow, name: str, check: Callable[[str, object], float], unit: str = "") -> Any:
    if not row.has(name):
        return None
    return check(f"{row.place}: the field {name!r}", f"{row.fields[name]}{unit}" if unit else row.fields[name])


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. A Harbor task needs it.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: the text is not UTF-8. Save the file as UTF-8.") from error
