"""Rows of SWE-bench and of the sets that have its columns: SWE-Gym, SWE-rebench, SWE-bench-Live and SWE-bench Pro.

Each repository of SWE-bench Verified has a recipe in `recipes.toml`, by which it is built without its image. A row's
own `python` or `as_of` replaces the recipe's, and a row with `requires` or `install` gets none.
"""

import re
import shlex
import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from leakgym.core.task import GITHUB_REPO, Task
from leakgym.tasks.commands import PYTEST, exports, own_runner, split_script, unreadable, variables_of
from leakgym.tasks.rows import TaskFileRow, UnusableTaskError

# SWE-Gym's rows have SWE-bench's columns, so only the repository tells them apart.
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
# The images were set up in root's home, and an episode has another home and no network.
AS_INSTALLED = "export UV_NO_SYNC=1 POETRY_VIRTUALENVS_PATH=/root/.cache/pypoetry/virtualenvs"


@dataclass(frozen=True)
class SetLayout:
    """How a row of SWE-rebench, SWE-bench-Live or SWE-bench Pro differs from one of SWE-bench."""

    image: str
    """Empty where only the row can name it."""
    settings: dict[str, str]
    commands: tuple[str, ...] = ()
    set_up: list[str] = field(default_factory=list)


def is_published(row: TaskFileRow) -> bool:
    """Whether `repo` is GitHub's owner/name, and the id is made from it."""
    repo, identity = row.text("repo", "").strip().lower(), row.text("instance_id", "").strip().lower()
    stem = repo.replace("/", "__") + "-"
    return bool(GITHUB_REPO.fullmatch(repo)) and identity.startswith((stem, f"instance_{stem}"))


def task_from_row(row: TaskFileRow, folder: Path) -> Task:
    """A clone at `repo`, counted from `folder`, is used in place of the published image."""
    identity, repo, tests = row.text("instance_id").strip(), row.text("repo").strip(), row.diff("test_patch", "")
    failing, passing = row.failing_tests(), row.texts("PASS_TO_PASS", [])
    options, clone = row.options(), row.local_repo(folder)
    named = options.get("image") or row.text("image_name", "") or row.text("docker_image", "")
    if named in ("", image_name(identity, repo)) and not options.keys() & {"requires", "install"}:
        options = _recipe_for(repo, str(row.fields.get("version") or "")) | options
    layout = _layout_of(row, identity, repo, named)
    if named or not clone:
        image = named or (layout.image if layout else image_name(identity, repo))
        if not image:
            raise UnusableTaskError(
                f"{row.place}: no image is published for it; give one as 'image', or a clone as 'repo'."
            )
        options = IN_TESTBED | (layout.settings if layout else _place_in_script(row)) | options | {"image": image}
    if "test_command" not in options:
        options = _runner(row, repo, tests, failing, layout) | options
    return Task(
        identity,
        clone or repo,
        row.text("base_commit").strip(),
        _whole_issue(row) if layout else row.issue(),
        row.diff("patch"),
        tests,
        failing,
        passing,
        loose_lists=True,
        **options,
    )


def image_name(identity: str, repo: str) -> str:
    """The published image. Docker Hub allows no `__` in its name, and each set replaces that in its own way."""
    owner, joint = ("xingyaoww", "_s_") if repo.lower() in SWE_GYM_REPOS else ("swebench", "_1776_")
    return f"{owner}/sweb.eval.x86_64.{identity.lower().replace('__', joint)}:latest"


def runner_of(repo: str, tests: str, failing: tuple[str, ...]) -> dict[str, Any]:
    """The usual `test_command` and `test_results` for such tests. Empty if there are none."""
    if any(".py::" in test for test in failing):
        return {"test_command": PYTEST}
    if repo == "django/django":
        labels = [path.removesuffix("/__init__").replace("/", ".") for path in CHANGED_MODULE.findall(tests)]
        command = ["python", "tests/runtests.py", "--settings=test_sqlite", "--parallel", "1", *labels]
        return {"test_command": shlex.join(command), "test_results": "unittest"}
    return {"test_results": "sympy"} if repo == "sympy/sympy" else {}


def _runner(
    row: TaskFileRow, repo: str, tests: str, failing: tuple[str, ...], layout: SetLayout | None
) -> dict[str, Any]:
    set_up, commands = (layout.set_up, layout.commands) if layout else split_script(row)
    runner = runner_of(repo, tests, failing)
    # A repository with a recipe also runs without its image, where its own command would lack conda or tox.
    if commands and not (runner and repo in _recipes()):
        runner = own_runner(row, commands, failing)
        before = exports(set_up)
    elif runner:
        before = exports([*set_up, *variables_of(commands)])
    elif PYTHON_FILE.search(tests or row.diff("patch")) or any(".py" in test for test in failing):
        return {}
    else:
        raise unreadable(row, "its tests are not Python's")
    return runner | {"test_command": before + runner.get("test_command", SYMPY)} if before else runner


def _place_in_script(row: TaskFileRow) -> dict[str, str]:
    """The folder and the environment that `eval_script` enters, where they are not the usual ones."""
    lines = [] if row.fields.get("test_command") else split_script(row)[0]
    folders = [line[3:] for line in lines if re.fullmatch(r"cd /[\w./-]+", line)]
    place = {"workdir": folders[0]} if folders else {}
    entering = dict.fromkeys(line for line in lines if line.startswith(("source ", ". ", "conda activate ")))
    return place | ({"shell_setup": "\n".join(entering)} if entering.keys() - ALREADY_DONE else {})


def _layout_of(row: TaskFileRow, identity: str, repo: str, named: str) -> SetLayout | None:
    """None for a plain SWE-bench row. `named` is the image that the row names, if any."""
    if row.has("install_config"):
        return _rebench(row, repo, named)
    if row.has("test_cmds"):
        if ".eval.win." in named:
            raise UnusableTaskError(f"{row.place}: the image {named} is for Windows; use the set's Linux rows.")
        image = f"starryzhang/sweb.eval.x86_64.{identity.lower().replace('__', '_1776_')}"
        return SetLayout(image, {"shell_setup": AS_INSTALLED}, row.texts("test_cmds", []))
    if row.has("dockerhub_tag") or row.has("before_repo_set_cmd"):
        if not row.fields.get("test_command"):
            raise UnusableTaskError(
                f"{row.place}: SWE-bench Pro keeps each task's test script and log parser outside its rows. "
                "Give the row a 'test_command' that runs pytest, or that writes JUnit XML to {junit}."
            )
        tag = row.text("dockerhub_tag", "")
        return SetLayout(tag and f"jefzda/sweap-images:{tag}", {"workdir": "/app", "shell_setup": ""})
    return None


def _whole_issue(row: TaskFileRow) -> str:
    """The issue with `interface` and `requirements`, since the hidden tests call names that only those give."""
    # SWE-rebench's `requirements` are its packages.
    names = ("interface",) if row.has("install_config") else ("requirements", "interface")
    parts = [f"{name.title()}:\n{text}" for name in names if (text := row.text(name, "").strip())]
    return "\n\n".join([row.issue(), *parts])


def _rebench(row: TaskFileRow, repo: str, named: str) -> SetLayout:
    config = TaskFileRow(row.mapping("install_config"), f"{row.place}, in 'install_config'")
    command = config.fields.get("test_cmd")
    commands = (command,) if isinstance(command, str) else config.texts("test_cmd", [])
    variables = config.mapping("env_vars") if config.fields.get("env_vars") else {}
    # A table gives each row the variables of all rows, with no value for the others'.
    set_up = [f"export {shlex.quote(f'{name}={value}')}" for name, value in variables.items() if value is not None]
    first = config.texts("eval_commands", [])
    set_up += first
    commands = (*(line for line in first if commands and not line.startswith("export ")), *commands)
    if config.has("base_image_name") or config.has("image_name") or "swerebenchv2/" in named:
        return SetLayout("", {"workdir": f"/{repo.partition('/')[2]}", "shell_setup": AS_INSTALLED}, commands, set_up)
    # The first version adds the tests' files to the command.
    return SetLayout("", {}, (*commands[:-1], *(f"{last} {{tests}}" for last in commands[-1:])), set_up)


def _recipe_for(repo: str, version: str) -> dict[str, Any]:
    """A task's `python`, `as_of`, `requires`, `install` and `pythonpath`. Empty where there is no recipe."""
    try:
        wanted = Version(version)
    except InvalidVersion:
        return {}
    recipe: dict[str, Any] = {}
    for step in _recipes().get(repo.lower(), ()):
        if Version(step.get("since", "0")) <= wanted:
            recipe |= step
    recipe.pop("since", None)
    return recipe


@cache
def _recipes() -> dict[str, list[dict[str, Any]]]:
    return tomllib.loads(Path(__file__).with_name("recipes.toml").read_text(encoding="utf-8"))
