"""Audit what a task starts from: its issue, its repository, and its image or Python environment."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path

from leakgym.audit import Report, audit, audit_image
from leakgym.audit.auditing import is_skipped, swept_folder
from leakgym.audit.index import FolderIndex
from leakgym.audit.issues import fix_in_issue
from leakgym.core.cache import Cache
from leakgym.core.diffs import unified_diff
from leakgym.core.task import Task
from leakgym.episode.materials import host_files
from leakgym.episode.prepared import PreparedTask, prepare
from leakgym.episode.settings import SandboxSettings
from leakgym.sandbox.docker.additions import agents_image
from leakgym.tasks import find_origin, has_own_repository

TEST_NAME = re.compile(r"(^test_.*|[._](test|spec))\.(py|sh|[jt]sx?|go|rs|rb|c|cc|cpp)$|Tests?\.java$")


def audit_task(task: Task, cache_dir: str | None = None, skip: Sequence[str] = ()) -> Iterator[tuple[str, Report]]:
    """Yield the name of each thing that was audited, with its report."""
    # Where a script makes the fix, or the tests lie in the repository or the image, only a built task knows them.
    has_bug = bool(task.bug or task.edits)
    is_whole = task.fix and not (has_bug or task.image_tests)
    prepared = None if is_whole else prepare(task, SandboxSettings(cache_dir=cache_dir))
    known = prepared.task if prepared else task
    tests = known.tests + _tests_in_folder(task)
    if finding := fix_in_issue(known.issue, known.fix):
        yield "issue", Report([finding], files=1)
    if prepared and has_bug and has_own_repository(task):  # its origin is the fixed code, which no agent sees
        yield from _audit_sandbox(prepared, tests, cache_dir, skip)
    elif has_own_repository(task):
        origin = find_origin(task, Cache.open(cache_dir))
        yield task.repo, audit(origin.path, known.fix, tests, base=origin.commit, skip=skip)
    if task.image:
        image = agents_image(task, Cache.open(cache_dir))
        workdir = task.workdir or image.workdir
        yield task.image, audit_image(image.archive, known.fix, tests, workdir=workdir, skip=skip)


def _audit_sandbox(
    prepared: PreparedTask, tests: str, cache_dir: str | None, skip: Sequence[str]
) -> Iterator[tuple[str, Report]]:
    checkout = prepared.snapshot.checkout
    with swept_folder(checkout, prepared.task.fix, tests, "", skip) as sweep:
        report, needle = sweep.report, sweep.needle
    assert needle
    yield str(checkout), report
    for folder in prepared.backend.cached:
        if not checkout.is_relative_to(folder):
            index = _index(folder, Cache.open(cache_dir).receipt(folder).edition)
            found = index.audit(needle, partial(is_skipped, skip, str(folder)))
            found.base = report.base
            yield str(folder), found


@lru_cache(maxsize=16)
def _index(folder: Path, edition: object) -> FolderIndex:
    """Cached, because the tasks of one project share their environment."""
    return FolderIndex(folder)


def _tests_in_folder(task: Task) -> str:
    """The tests of the task's folder, as a diff. Data files are left out, since they often are the task's inputs."""
    files = host_files(task, task.tests_folder, "/tests")
    named = {str(path)[1:]: file for path, file in files.items() if TEST_NAME.search(path.name)}
    return unified_diff({path: file for path, file in named.items() if file.content.strip()}, lambda _: None)
