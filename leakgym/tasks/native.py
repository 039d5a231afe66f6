"""leakgym's own rows: SWE-bench's field names, and the rest of a `Task` under its own."""

import json
import os
import tempfile
from collections.abc import Iterable
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from leakgym.core.errors import InputError
from leakgym.core.task import Task
from leakgym.tasks.rows import FORMAT_VERSION, URL, TaskFileRow

RENAMED = {
    "id": "instance_id",
    "issue": "problem_statement",
    "fix": "patch",
    "tests": "test_patch",
    "fail_to_pass": "FAIL_TO_PASS",
    "pass_to_pass": "PASS_TO_PASS",
}
EVERY_OTHER_TEST = "*"
DIFFS = ("other_fix", "wrong_fix", "bug")
HOST_FOLDERS = ("tests_folder", "solution_folder", "environment_folder")
IMAGES = ("image", "verifier_image")


def task_from_row(row: TaskFileRow, folder: Path) -> Task:
    """Relative paths count from `folder`."""
    identity, repo, options = row.text("instance_id").strip(), row.text("repo").strip(), row.options()
    options |= {name: row.text(name, "") for name in ("verifier_image", "test_setup") if row.has(name)}
    for name in IMAGES:
        if options.get(name, "").startswith(("./", "../")):
            options[name] = os.path.normpath(folder / options[name])
    if not URL.match(repo):
        repo = row.local_repo(folder) or (repo if "image" in options else str(folder / os.path.expanduser(repo)))
    options |= {name: row.diff(name, "") for name in DIFFS if row.has(name)}
    options |= {name: row.text(name, "") for name in ("image_tests", "solve_command", "edits") if row.has(name)}
    options |= {name: str(folder / row.text(name)) for name in HOST_FOLDERS if row.fields.get(name)}
    if not isinstance(row.fields.get("loose_lists"), bool | None):
        raise row.error("loose_lists", "must be true or false")
    has_reward = options.get("test_results") == "reward" or "{reward}" in options.get("test_command", "")
    passing = row.texts("PASS_TO_PASS", [])
    return Task(
        id=identity,
        repo=repo,
        base_commit=row.text("base_commit").strip(),
        issue=row.text("problem_statement"),
        fix=row.diff("patch", "" if options.get("solve_command") or options.get("edits") else None),
        tests=row.diff("test_patch", ""),
        fail_to_pass=row.texts("FAIL_TO_PASS", [] if has_reward else None),
        pass_to_pass=None if passing == (EVERY_OTHER_TEST,) else passing,
        artifacts=row.texts("artifacts", []),
        must_fail=row.texts("must_fail", []),
        loose_lists=bool(row.fields.get("loose_lists")),
        **options,
    )


def row_of(task: Task, folder: Path | None = None) -> dict[str, Any]:
    """A row that loads as an equal task. Paths below `folder` are written relative to it, so that both can move."""
    row: dict[str, Any] = {"format_version": FORMAT_VERSION, "task_format": "leakgym"}
    for field in fields(task):
        value = getattr(task, field.name)
        if field.name == "repo" and not (task.image or URL.match(value)):
            value = os.path.abspath(os.path.expanduser(value))
        if field.name in ("repo", *IMAGES, *HOST_FOLDERS) and folder and Path(value).is_relative_to(folder):
            value = f"./{Path(value).relative_to(folder)}"
        if field.name in RENAMED or field.default is MISSING or value != field.default:
            row[RENAMED.get(field.name, field.name)] = list(value) if isinstance(value, tuple) else value
    return row | ({"PASS_TO_PASS": [EVERY_OTHER_TEST]} if task.pass_to_pass is None else {})


def save_tasks(tasks: Iterable[Task], path: str | os.PathLike[str]) -> None:
    """Write a task file, whole or not at all."""
    target = Path(path).expanduser().resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            with Path(scratch, "tasks").open("w") as stream:
                stream.writelines(json.dumps(row_of(task, target.parent)) + "\n" for task in tasks)
            Path(scratch, "tasks").replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
