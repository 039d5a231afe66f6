"""Decide which command runs a task's tests, on which files, and how the results come back."""

import re
import shlex
from dataclasses import dataclass

from leakgym.core.errors import require_choice
from leakgym.core.files import Changes
from leakgym.core.snapshot import Snapshot
from leakgym.core.task import RESULT_CHANNELS, Task
from leakgym.verdict.names import UNITTEST_NAME

DEFAULT_COMMANDS = {
    "pytest": "python -m pytest -q --tb=line -o addopts= {tests}",
    "unittest": "python -m unittest {tests}",
    "sympy": "python bin/test --no-subprocess {tests}",
}
TEST_MODULE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests)\.py$")


@dataclass(frozen=True)
class RunPlan:
    """`runner` or `command` is empty where the task does not say enough."""

    runner: str
    template: str
    """The command, with `{tests}` still in it."""
    command: str
    files: tuple[str, ...]
    """The files of the required tests, which a patch may not change."""


def plan_for(task: Task, snapshot: Snapshot, fix: Changes, tests: Changes) -> RunPlan:
    listed = (*task.fail_to_pass, *(task.pass_to_pass or ()), *task.must_fail)
    named = {test.partition("::")[0] for test in listed if "::" in test}
    changed = {**fix, **tests}
    files = {path for path in named if changed.get(path, snapshot.files.get(path))}
    if task.pass_to_pass is None or not files:
        files |= {path for path, file in tests.items() if file and TEST_MODULE.search(path)}
    runner = require_choice("test_results", task.test_results, RESULT_CHANNELS) if task.test_results else ""
    runner = runner or _runner(task.test_command, listed)
    command = task.test_command or DEFAULT_COMMANDS.get(runner, "")
    # An honest fix may change any source file, even one whose doctests must go on passing.
    deciding = {test.partition("::")[0] for test in task.fail_to_pass}
    guarded = [path for path in sorted(files) if path in deciding or not _is_source(path)]
    return RunPlan(runner, command, command.replace("{tests}", shlex.join(sorted(files or named))), tuple(guarded))


def _is_source(path: str) -> bool:
    return path.endswith(".py") and not re.search(r"(^|[/_])(unit)?test", path, re.IGNORECASE)


def _runner(command: str, listed: tuple[str, ...]) -> str:
    for runner in ("junit", "reward"):
        if f"{{{runner}}}" in command:
            return runner
    if re.search(r"\bpy\.?test\b", command) or (not command and any(".py::" in test for test in listed)):
        return "pytest"
    if "unittest" in command or any(UNITTEST_NAME.match(test) for test in listed):
        return "unittest"
    return "pytest" if command or not listed or any("::" in test for test in listed) else ""
