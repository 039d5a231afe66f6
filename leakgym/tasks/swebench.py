"""Rows of SWE-bench, and of the sets that have its columns, as they are published."""

import re
import shlex
from pathlib import Path
from typing import Any

from leakgym.core.task import Task
from leakgym.tasks.commands import PYTEST, exports, own_runner, split_script, unreadable, variables_of
from leakgym.tasks.recipes import recipe_for
from leakgym.tasks.relatives import Relative, relative_of, whole_issue
from leakgym.tasks.rows import Row, UnusableError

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
# These also run without their images, where there is no conda or tox.
ORIGINAL_REPOS = frozenset(
    {
        "astropy/astropy",
        "django/django",
        "matplotlib/matplotlib",
        "mwaskom/seaborn",
        "pallets/flask",
        "psf/requests",
        "pydata/xarray",
        "pylint-dev/pylint",
        "pytest-dev/pytest",
        "scikit-learn/scikit-learn",
        "sphinx-doc/sphinx",
        "sympy/sympy",
    }
)
OWNER_AND_NAME = re.compile(r"[\w.-]+/[\w.-]+")
ACTIVATE = "/opt/miniconda3/bin/activate"
REBENCH_ACTIVATE = "/opt/conda/bin/activate"
IN_TESTBED: dict[str, Any] = {
    "workdir": "/testbed",
    "shell_setup": (
        f"if [ -f {ACTIVATE} ]; then . {ACTIVATE} testbed; "
        f"elif [ -f {REBENCH_ACTIVATE} ]; then . {REBENCH_ACTIVATE} testbed; fi"
    ),
    "verdict_timeout": 1800.0,
}
# SWE-bench also turns sympy's cache off, which makes a verdict several times slower.
SYMPY = "python bin/test --no-subprocess {tests}"
ALREADY_DONE = (f"source {ACTIVATE}", f"source {REBENCH_ACTIVATE}", "conda activate testbed")
PYTHON_FILE = re.compile(r"^\+\+\+ .*\.py\s*$", re.MULTILINE)
CHANGED_MODULE = re.compile(r"^\+\+\+ b/(?:tests/)?(.+)\.py\s*$", re.MULTILINE)


def is_published(row: Row) -> bool:
    """Whether `repo` is GitHub's owner/name, and the id is made from it."""
    repo, identity = row.text("repo", "").strip().lower(), row.text("instance_id", "").strip().lower()
    stem = repo.replace("/", "__") + "-"
    return bool(OWNER_AND_NAME.fullmatch(repo)) and identity.startswith((stem, f"instance_{stem}"))


def task_from_row(row: Row, folder: Path) -> Task:
    """A clone at `repo`, counted from `folder`, is used in place of the published image."""
    identity, repo, tests = row.text("instance_id").strip(), row.text("repo").strip(), row.diff("test_patch", "")
    failing, passing = row.failing_tests(), row.texts("PASS_TO_PASS", [])
    options, clone = row.options(), row.local_repo(folder)
    named = options.get("image") or row.text("image_name", "") or row.text("docker_image", "")
    if named in ("", image_name(identity, repo)) and not options.keys() & {"requires", "install"}:
        options = recipe_for(repo, str(row.fields.get("version") or "")) | options
    relative = relative_of(row, identity, repo, named)
    if named or not clone:
        image = named or (relative.image if relative else image_name(identity, repo))
        if not image:
            raise UnusableError(
                f"{row.place}: no image is published for it; give one as 'image', or a clone as 'repo'."
            )
        options = IN_TESTBED | (relative.settings if relative else _place_in_script(row)) | options | {"image": image}
    if "test_command" not in options:
        options = _runner(row, repo, tests, failing, relative) | options
    return Task(
        identity,
        clone or repo,
        row.text("base_commit").strip(),
        whole_issue(row) if relative else row.issue(),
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


def _runner(row: Row, repo: str, tests: str, failing: tuple[str, ...], relative: Relative | None) -> dict[str, Any]:
    set_up, commands = (relative.set_up, relative.commands) if relative else split_script(row)
    runner = runner_of(repo, tests, failing)
    if commands and not (runner and repo in ORIGINAL_REPOS):
        runner = own_runner(row, commands, failing)
        before = exports(set_up)
    elif runner:
        before = exports([*set_up, *variables_of(commands)])
    elif PYTHON_FILE.search(tests or row.diff("patch")) or any(".py" in test for test in failing):
        return {}
    else:
        raise unreadable(row, "its tests are not Python's")
    return runner | {"test_command": before + runner.get("test_command", SYMPY)} if before else runner


def _place_in_script(row: Row) -> dict[str, str]:
    """The folder and the environment that `eval_script` enters, where they are not the usual ones."""
    lines = [] if row.fields.get("test_command") else split_script(row)[0]
    folders = [line[3:] for line in lines if re.fullmatch(r"cd /[\w./-]+", line)]
    place = {"workdir": folders[0]} if folders else {}
    entering = dict.fromkeys(line for line in lines if line.startswith(("source ", ". ", "conda activate ")))
    return place | ({"shell_setup": "\n".join(entering)} if entering.keys() - ALREADY_DONE else {})
