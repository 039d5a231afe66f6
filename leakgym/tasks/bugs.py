"""Start a task from code that a diff breaks, as SWE-smith does."""

import re
from dataclasses import replace
from pathlib import Path

from leakgym.core.cache import Cache
from leakgym.core.errors import TaskError
from leakgym.core.gitcmd import GitFailedError, git, read_blobs
from leakgym.core.task import Task
from leakgym.tasks import commits
from leakgym.tasks.origins import Origin

# A doctest's file is source code, and stays.
TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_tests?|tests?)\.py$|(^|/)tests?/(.*/)?test[^/]*\.py$")
STALE_COPY = re.compile(r"\.py[co]$|^(build/lib[^/]*|dist)/")
ARCHIVES = (".whl", ".egg", ".zip", ".tar.gz")


def is_stale_copy(path: str, project: str) -> bool:
    """Whether a tracked file may hold the code as it was before the bug: bytecode, a built copy or a release."""
    name = re.sub(r"[-_.]", "", path.rpartition("/")[2].lower())
    is_release = path.endswith(ARCHIVES) and name.startswith(re.sub(r"[-_.]", "", project.lower()))
    return is_release or bool(STALE_COPY.search(path))


def with_bug(origin: Origin, task: Task, cache: Cache) -> Origin:
    """One commit, with the bug in it and without the files of the tests that show it. Those become hidden tests."""
    named = {test.partition("::")[0] for test in task.fail_to_pass}
    paths = sorted(path for path in named if TEST_FILE.search(path) and f" b/{path}" not in task.bug)
    hidden = read_blobs(origin.path, origin.commit, paths)

    def build(target: Path) -> None:
        commits.borrow(origin.path, target)
        tracked = git(target, "ls-tree", "-r", "-z", "--name-only", origin.commit).split("\0")
        without = [*hidden, *(path for path in tracked if is_stale_copy(path, origin.name))]
        git(target, "update-ref", "--no-deref", "HEAD", commits.commit_bug(target, origin.commit, task.bug, without))

    try:
        path = cache.folder(
            "origin", (str(origin.path), origin.commit, task.bug, sorted(hidden), STALE_COPY.pattern), build
        )
    except GitFailedError as error:
        raise TaskError(
            f"Task {task.id}: the diff that makes its bug does not apply to {task.repo}.\n{error}"
        ) from error
    return replace(origin, path=path, commit=commits.resolve(path, "HEAD"), tests={**origin.tests, **hidden})
