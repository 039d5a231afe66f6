"""Rows of SWE-smith, whose `patch` makes the bug."""

import re
import sys
from pathlib import Path
from typing import Any

from leakgym.core.task import Task
from leakgym.tasks.commands import unreadable
from leakgym.tasks.reversal import reversed_diff
from leakgym.tasks.rows import URL, TaskFileRow
from leakgym.tasks.swebench import IN_TESTBED, PYTHON_FILE, is_published, runner_of

# owner__name.commit, then how the bug was made.
IDENTITY = re.compile(r"([\w.-]+__[\w.-]+?\.[0-9a-f]{8})\.\w")
# No row says how its tests run. These repositories need more than pytest in conda's environment.
OWN_COMMANDS: dict[str, dict[str, Any]] = {
    "mido__mido": {"test_command": "python -m pytest --tb=line -c /dev/null {tests}"},
    "pydantic__pydantic": {"shell_setup": 'export PATH="/testbed/.venv/bin:$PATH"'},
    "tornadoweb__tornado": {"test_command": "python -m tornado.test --verbose", "test_results": "unittest"},
    "un33k__python-slugify": {"test_command": "python -m unittest test.py", "test_results": "unittest"},
}
# Test names are rewritten as `path::Class::test`, since a test's file can be hidden only if its name gives the path.
RENAMED = {
    "mido__mido": (re.compile(r"\.\./dev/(.*)"), r"\1"),
    "tornadoweb__tornado": (re.compile(r"(\w+) \(tornado\.test\.(\w+)\.(\w+)(\.\1)?\)"), r"tornado/test/\2.py::\3::\1"),
    "un33k__python-slugify": (re.compile(r"(\w+) \(__main__\.(\w+)(\.\1)?\)"), r"test.py::\2::\1"),
}


def is_swesmith(row: TaskFileRow) -> bool:
    if row.fields.get("test_patch"):
        return False
    return (
        bool(IDENTITY.match(row.text("instance_id", "")))
        or row.text("repo", "").startswith("swesmith/")
        or (row.has("image_name") and not row.has("test_patch") and not is_published(row))
    )


def task_from_row(row: TaskFileRow, folder: Path) -> Task:
    identity, repo, bug = row.text("instance_id").strip(), row.text("repo").strip(), row.diff("patch")
    project = identity.partition(".")[0]
    failing, options = _with_paths(project, row.failing_tests()), row.options()
    if not ("test_command" in options or PYTHON_FILE.search(bug) or any(".py" in test for test in failing)):
        raise unreadable(row, "its tests are not Python's")
    if "test_command" not in options:
        options = OWN_COMMANDS.get(project, {}) | options
    clone = row.local_repo(folder) or (repo if URL.match(repo) else "")
    image = options.get("image") or row.text("image_name", "")
    if not (image or clone):
        if not (made_from := IDENTITY.match(identity)):
            raise row.error("image_name", "is missing; add it, or give the path of a repository as 'repo'")
        image = f"swebench/swesmith.x86_64.{made_from[1].replace('__', '_1776_', 1)}".lower()
    if image:
        options = IN_TESTBED | options | {"image": image}
    return Task(
        identity,
        clone or repo,
        # The row's commit is the mirror's, and an image has its own.
        (row.text("base_commit", "").strip() if clone else "") or "HEAD",
        row.issue(),
        reversed_diff(bug),
        "",
        failing,
        _with_paths(project, row.texts("PASS_TO_PASS", [])),
        loose_lists=True,
        bug=bug,
        **runner_of("", "", failing) | options,
    )


def _with_paths(project: str, tests: tuple[str, ...]) -> tuple[str, ...]:
    if project not in RENAMED:
        return tests
    printed, path = RENAMED[project]
    return tuple(sys.intern(found.expand(path)) if (found := printed.fullmatch(test)) else test for test in tests)
