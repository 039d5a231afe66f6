"""A coding task: a repository at a commit, an issue, its fix and the tests that decide it."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase

from leakgym.core.errors import InputError

RESULT_CHANNELS = ("pytest", "unittest", "sympy", "junit", "reward")
# Commands that install tools. Both Python and bash read this pattern.
INSTALLERS = "(apt|apt-get|apk|dnf|yum|pip3?|npm|gem|cargo) (.* )?(install|add) |uvx |uv (add|run|sync|tool) "
GITHUB_REPO = re.compile(r"\w[\w.-]*/[\w.-]+")  # owner/name
PYTHON_VERSION = re.compile(r"(?:python ?)?(3\.(?:[6-9]|[1-9]\d)(?:\.\d+)?)", re.IGNORECASE)


def _python_version(what: str, value: object) -> str:
    match = PYTHON_VERSION.fullmatch(text := str(value).strip())
    if text and not match:
        why = " As a number, 3.10 is 3.1." if text == "3.1" else ""
        raise InputError(f'{what} must be a version from 3.6 on, as text, such as "3.10", not {value!r:.60}.{why}')
    return match[1] if match else ""


def _date(what: str, value: object) -> str:
    try:
        return datetime.fromisoformat(text).date().isoformat() if (text := str(value).strip()) else ""
    except ValueError:
        raise InputError(f'{what} must be a date, such as "2021-06-30", not {value!r:.60}.') from None


BUILD_FIELDS = {"python": _python_version, "as_of": _date}


@dataclass(frozen=True)
class Task:
    """One task. Nothing is built from it until an episode uses it."""

    id: str
    repo: str
    """A path, a git URL, a pack's `starter:` or `pypi:` address, or just a name if `image` holds the repository."""
    base_commit: str
    issue: str = field(repr=False)
    fix: str = field(repr=False)
    """A unified diff. It is empty where `solve_command` makes the fix."""
    tests: str = field(repr=False)
    """A unified diff. It is empty where the hidden tests lie in the repository, the image or `tests_folder`."""
    fail_to_pass: tuple[str, ...] = field(repr=False)
    pass_to_pass: tuple[str, ...] | None = field(default=(), repr=False)
    """None stands for every other test in the changed test files that passes before and after the fix."""
    pythonpath: tuple[str, ...] = (".",)
    requires: tuple[str, ...] = ()
    test_command: str = ""
    image: str = ""
    max_steps: int | None = None
    step_timeout: float | None = None
    verdict_timeout: float | None = None
    memory: int | None = None
    other_fix: str = field(default="", repr=False)
    """A correct fix that was written without sight of `fix`, where the task has one."""
    wrong_fix: str = field(default="", repr=False)
    shell_setup: str = ""
    """Shell text that every shell runs first, such as `conda activate testbed`."""
    hidden_paths: tuple[str, ...] = ()
    """Paths of the image that no sandbox may show, such as a folder of hidden tests."""
    workdir: str = ""
    """Where the repository lies in the image; by default, the image's working directory."""
    difficulty: str = ""
    test_results: str = ""
    """How results come back: one of `RESULT_CHANNELS`. By default the command and the tests' names decide."""
    must_fail: tuple[str, ...] = field(default=(), repr=False)
    """Tests that fail with the fix and must fail with a patch too, since R2E-Gym compares every status."""
    loose_lists: bool = False
    """The lists come from another machine's logs, so a pass-to-pass test that the fix fails here is left out."""
    bug: str = field(default="", repr=False)
    """A diff that puts the bug into `base_commit`. The snapshot then has no past, and lacks the failing tests."""
    image_tests: str = ""
    """A folder of the image with the hidden tests. They run from a folder of that name in the repository."""
    tests_folder: str = ""
    """A folder on the host that a test run, and nothing else, has as /tests."""
    solution_folder: str = ""
    """A folder on the host that `solve_command`, and nothing else, has as /solution."""
    solve_command: str = ""
    environment_folder: str = ""
    """A folder on the host whose files are added to `workdir` in the image."""
    verifier_image: str = ""
    """The image of the test runs, if not `image`. They start in its working directory, and may have its /tests."""
    artifacts: tuple[str, ...] = ()
    """Absolute patterns of the only paths whose changes are tested. `!` takes paths out, and the last match decides."""
    test_setup: str = ""
    """Shell text that installs the tests' tools. It runs once, on the base, as root and with a network."""
    python: str = ""
    """The version of the interpreter, such as "3.9". By default it is the one that runs leakgym."""
    install: str = ""
    """Shell text that builds and installs the project, such as `pip install -e .`."""
    as_of: str = ""
    """The date, as YYYY-MM-DD, after which no release of a dependency is used."""
    edits: str = field(default="", repr=False)
    """A `bug` as byte ranges, which quote none of the project's code. `bug` and `fix` are made from it at first use."""

    def __post_init__(self) -> None:
        # Tasks key caches, so lists given by a caller become tuples.
        lists = ("fail_to_pass", "pass_to_pass", "must_fail", "pythonpath", "requires", "hidden_paths", "artifacts")
        for name in lists:
            value = getattr(self, name)
            if value is not None:
                object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))
        for name, check in BUILD_FIELDS.items():
            if (value := getattr(self, name)) != "":
                object.__setattr__(self, name, check(f"Task {self.id}: `{name}`", value or ""))
        object.__setattr__(self, "repo", str(self.repo))

    def hands_over(self, path: str) -> bool:
        """Whether the tests get the agent's version of this file of the repository."""
        matching = [one for one in self.artifacts if fnmatchcase(f"{self.workdir}/{path}/", f"{one.lstrip('!')}/*")]
        return not matching[-1].startswith("!") if matching else not self.artifacts
