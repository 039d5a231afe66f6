"""Rows of R2E-Gym: a parsed commit, and the status that each hidden test has after it.

The tests are the image's /r2e_tests, run by its run_tests.sh, and the agent sees neither. As in R2E-Gym, a test listed
as FAILED or ERROR must still fail. A row with a local `repo` and no image takes its tests from the builder's record.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from leakgym.core.diffs import unified_diff
from leakgym.core.files import File
from leakgym.core.task import Task
from leakgym.tasks.rows import TaskFileRow, UnusableTaskError

TESTS = "r2e_tests"
# What the builder may leave beside the code. Most of these hold the fix or the tests.
BUILDERS_FILES = (
    TESTS,
    "run_tests.sh",
    "syn_issue.json",
    "expected_test_output.json",
    "execution_result.json",
    "parsed_commit.json",
    "modified_files.json",
    "modified_entities.json",
)
IN_IMAGE: dict[str, Any] = {
    "workdir": "/testbed",
    "shell_setup": 'export PATH="/testbed/.venv/bin:$PATH"',
    "image_tests": f"/{TESTS}",
    "hidden_paths": (f"/{TESTS}", *(f"/testbed/{name}" for name in BUILDERS_FILES)),
}
TEST_FILE = re.compile(r"(^|/)([Tt]ests?/|test_[^/]*$)|_test\.py$")
ISSUE = re.compile(r"\[ISSUE\](.*)\[/ISSUE\]", re.DOTALL)
COLOUR = re.compile(r"\x1b\[[\d;]*m")
SIGNS = {"context": " ", "added": "+", "deleted": "-", "note": "\\ "}
STATUSES = ("PASSED", "FAILED", "ERROR")


def is_r2e(row: TaskFileRow) -> bool:
    return row.has("parsed_commit_content") or row.has("expected_output_json")


def task_from_row(row: TaskFileRow, folder: Path) -> Task:
    name, commit, issue = row.text("repo_name").strip(), row.text("commit_hash").strip(), row.issue()
    options, clone, statuses = row.options(), row.local_repo(folder), _statuses(row)
    parsed = row.mapping("parsed_commit_content")
    try:
        fix, base = _fix(parsed["file_diffs"]), str(parsed["old_commit_hash"])
    except (KeyError, TypeError) as error:
        raise row.error("parsed_commit_content", f"is not a commit as R2E-Gym parses it ({error!r})") from error
    if not fix:
        raise UnusableTaskError(f"{row.place}: the field 'parsed_commit_content' changes only tests; give a fix.")
    image = options.get("image") or row.text("docker_image", "" if clone else None)
    if image:
        options = IN_IMAGE | options | {"image": image}
    else:
        options.setdefault("test_command", f"python -m pytest {TESTS}")
    return Task(
        row.text("instance_id", "").strip() or f"{name}-{commit}",
        clone or name,
        base if clone else "HEAD",
        (tagged[1].strip() if (tagged := ISSUE.search(issue)) else "") or issue,
        fix,
        "" if image else _tests(row),
        # A row does not say which of these fail before the fix.
        tuple(test for test, status in statuses.items() if status == "PASSED"),
        must_fail=tuple(test for test, status in statuses.items() if status != "PASSED"),
        **options,
    )


def _statuses(row: TaskFileRow) -> dict[str, str]:
    if row.fields.get("expected_output_json") == "":
        raise UnusableTaskError(f"{row.place}: the field 'expected_output_json' is empty; fill it in.")
    listed = row.mapping("expected_output_json")
    if not all(status in STATUSES for status in listed.values()):
        raise row.error("expected_output_json", f"must give each test one of {', '.join(STATUSES)}")
    # A file that cannot be collected is listed with no name.
    statuses = {name: status for test, status in listed.items() if (name := COLOUR.sub("", test).split(" - ")[0])}
    if "PASSED" not in statuses.values():
        raise UnusableTaskError(f"{row.place}: the field 'expected_output_json' has no test that passes; name one.")
    return statuses


def _fix(files: list[Mapping[str, Any]]) -> str:
    """The commit's Python source, as in R2E-Gym's own gold patch; failing that, its other text files."""
    diffs = {file["header"]["file"]["path"]: file for file in files if not file.get("is_binary_file")}
    source = [path for path in diffs if not TEST_FILE.search(path)]
    return "".join(_diff(path, diffs[path]) for path in [path for path in source if path.endswith(".py")] or source)


def _diff(path: str, file: Mapping[str, Any]) -> str:
    modes = file["header"].get("misc_line")
    lines = [f"diff --git a/{path} b/{path}", *([modes] if modes else [])]
    if file["hunks"]:
        lines += [f"--- {file['minus_file']['path']}", f"+++ {file['plus_file']['path']}"]
    for hunk in file["hunks"]:
        old, new = (_span(hunk["descriptor"][side]) for side in ("old_range", "new_range"))
        lines.append(f"@@ -{old} +{new} @@")
        lines += [SIGNS[line["type"]] + line["content"] for line in hunk["line_group"]["all_lines"]]
    return "\n".join(lines) + "\n"


def _span(span: Mapping[str, Any]) -> str:
    return str(span["start"]) if span.get("length") is None else f"{span['start']},{span['length']}"


def _tests(row: TaskFileRow) -> str:
    """Without the image, the record of the builder's run has the tests' text."""
    record = row.mapping("execution_result_content")
    try:
        pairs = zip(record["test_file_names"], record["test_file_codes"], strict=True)
        files = {f"{TESTS}/{name}": File(code.encode()) for name, code in pairs}
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise row.error("execution_result_content", "must hold 'test_file_names' and 'test_file_codes'") from error
    return unified_diff({f"{TESTS}/__init__.py": File(b""), **files}, lambda _: None)
