"""Audit what a task starts from: its original repository and its image."""

import re
from collections.abc import Iterator, Sequence

from leakgym.audit import Report, audit, audit_image
from leakgym.core.cache import Cache
from leakgym.core.diffs import unified_diff
from leakgym.core.task import Task
from leakgym.episode.materials import host_files
from leakgym.episode.prepared import prepare
from leakgym.episode.settings import SandboxSettings
from leakgym.sandbox.docker.additions import agents_image
from leakgym.tasks import find_origin, has_own_repository

TEST_NAME = re.compile(r"(^test_.*|[._](test|spec))\.(py|sh|[jt]sx?|go|rs|rb|c|cc|cpp)$|Tests?\.java$")


def audit_task(task: Task, cache_dir: str | None = None, skip: Sequence[str] = ()) -> Iterator[tuple[str, Report]]:
    """Each target's name and report."""
    # Where a script makes the fix, or the tests lie in the repository or the image, only a built task knows them.
    is_whole = task.fix and not (task.bug or task.image_tests)
    known = task if is_whole else prepare(task, SandboxSettings(cache_dir=cache_dir)).task
    tests = known.tests + _tests_in_folder(task)
    if has_own_repository(task):
        origin = find_origin(task, Cache.open(cache_dir))
        yield task.repo, audit(origin.path, known.fix, tests, base=origin.commit, skip=skip)
    if task.image:
        image = agents_image(task, Cache.open(cache_dir))
        workdir = task.workdir or image.workdir
        yield task.image, audit_image(image.archive, known.fix, tests, workdir=workdir, skip=skip)


def _tests_in_folder(task: Task) -> str:
    """As a diff. The folder's data files and runner are left out, since the task's inputs are often among them."""
    files = host_files(task, task.tests_folder, "/tests")
    named = {str(path)[1:]: file for path, file in files.items() if TEST_NAME.search(path.name)}
    return unified_diff({path: file for path, file in named.items() if file.content.strip()}, lambda _: None)
