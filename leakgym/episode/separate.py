"""Tests that run in another image than the agent's: one that has their tools, or a verifier's own."""

import shlex
from dataclasses import replace
from pathlib import PurePosixPath

from leakgym.core.cache import Cache
from leakgym.core.errors import SetupError, TaskError
from leakgym.core.files import File
from leakgym.core.gitcmd import read_folder
from leakgym.core.snapshot import Snapshot
from leakgym.core.task import Task
from leakgym.episode.materials import host_files
from leakgym.sandbox.docker.additions import verifiers_image
from leakgym.sandbox.docker.images import Image, find_image

TESTS = "/tests"


def as_tested(task: Task, snapshot: Snapshot, cache: Cache) -> tuple[Task, dict[PurePosixPath, File]]:
    """The task as its test runs have it, and the files that they get from outside the repository."""
    files = host_files(task, task.tests_folder, TESTS)
    if not (task.verifier_image or task.test_setup):
        return task, files
    if not task.image:
        raise TaskError(f"Task {task.id}: `verifier_image` and `test_setup` need an `image`. Give it one.")
    if task.verifier_image:
        own = find_image(task.verifier_image)
        if not task.tests_folder:  # /tests is emptied in every image
            files = {PurePosixPath(TESTS, path): file for path, file in _held(own, TESTS, cache).items()}
        # Of a file that both images have, the verifier keeps its own unless the agent's is handed over.
        for path, file in _held(own, task.workdir, cache).items():
            if path in snapshot.files and not task.hands_over(path) and file != snapshot.file(path):
                files[snapshot.workdir / path] = file
        task = replace(task, test_command=f"cd {shlex.quote(own.workdir or '/')}\n{task.test_command}")
    return replace(task, image=verifiers_image(task, cache).id, environment_folder=""), files


def _held(image: Image, path: str, cache: Cache) -> dict[str, File]:
    from docker.errors import NotFound

    try:
        return read_folder(image.export(path, cache))
    except SetupError as error:
        if isinstance(error.__cause__, NotFound):
            return {}
        raise
