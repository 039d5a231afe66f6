"""Rows of SWE-bench and SWE-Gym, as they are published."""

import re
import shlex
from pathlib import Path
from typing import Any

from leakgym.core.task import Task
from leakgym.tasks.recipes import recipe_for
from leakgym.tasks.rows import Row

# The two sets have the same columns and no repository in common.
SWE_GYM_REPOS = frozenset(
    {
        "bokeh/bokeh",
        "conan-io/conan",
        "dask/dask",
        "facebookresearch/hydra",
        "getmoto/moto",
        "iterative/dvc",
        "modin-project/modin",
        "pandas-dev/pandas",
        "project-monai/monai",
        "pydantic/pydantic",
        "python/mypy",
    }
)
OWNER_AND_NAME = re.compile(r"[\w.-]+/[\w.-]+")
ACTIVATE = "/opt/miniconda3/bin/activate"
IN_TESTBED: dict[str, Any] = {
    "workdir": "/testbed",
    "shell_setup": f"[ ! -f {ACTIVATE} ] || . {ACTIVATE} testbed",
    "verdict_timeout": 1800.0,
}
# Unlike the default command, this keeps the project's own options, as the lists were made with them.
PYTEST = "python -m pytest --tb=line {tests}"
CHANGED_MODULE = re.compile(r"^\+\+\+ b/(?:tests/)?(.+)\.py\s*$", re.MULTILINE)


def is_published(row: Row) -> bool:
    """Whether `repo` is GitHub's owner/name, and the id is made from it."""
    repo, identity = row.text("repo", "").strip().lower(), row.text("instance_id", "").strip().lower()
    return bool(OWNER_AND_NAME.fullmatch(repo)) and identity.startswith(repo.replace("/", "__") + "-")


def task_from_row(row: Row, folder: Path) -> Task:
    """A clone at `repo`, counted from `folder`, is used in place of the published image."""
    identity, repo, tests = row.text("instance_id").strip(), row.text("repo").strip(), row.diff("test_patch", "")
    failing, passing = row.failing_tests(), row.texts("PASS_TO_PASS", [])
    options, clone = row.options(), row.local_repo(folder)
    named = options.get("image") or row.text("image_name", "") or row.text("docker_image", "")
    if named in ("", image_name(identity, repo)) and not options.keys() & {"requires", "install"}:
        options = recipe_for(repo, str(row.fields.get("version") or "")) | options
    if named or not clone:
        options = IN_TESTBED | options | {"image": named or image_name(identity, repo)}
    if "test_command" not in options:
        options = runner_of(repo, tests, failing) | options
    return Task(
        identity,
        clone or repo,
        row.text("base_commit").strip(),
        row.issue(),
        row.diff("patch"),
        tests,
        failing,
        passing,
        loose_lists=True,
        **options,
    )


def image_name(identity: str, repo: str) -> str:
    """Docker Hub allows no `__` here, and each project has its own stand-in."""
    owner, joint = ("xingyaoww", "_s_") if repo.lower() in SWE_GYM_REPOS else ("swebench", "_1776_")
    return f"{owner}/sweb.eval.x86_64.{identity.lower().replace('__', joint)}:latest"


def runner_of(repo: str, tests: str, failing: tuple[str, ...]) -> dict[str, Any]:
    if any(".py::" in test for test in failing):
        return {"test_command": PYTEST}
    if repo == "django/django":
        labels = [path.removesuffix("/__init__").replace("/", ".") for path in CHANGED_MODULE.findall(tests)]
        command = ["python", "tests/runtests.py", "--settings=test_sqlite", "--parallel", "1", *labels]
        return {"test_command": shlex.join(command), "test_results": "unittest"}
    return {"test_results": "sympy"} if repo == "sympy/sympy" else {}
