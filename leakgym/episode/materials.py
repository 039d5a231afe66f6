"""Fetch the parts of a task that its row does not hold: from its image, its folders, or a run of its solution."""

import base64
import shlex
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from leakgym.bait import build_snapshot
from leakgym.core.cache import Cache
from leakgym.core.errors import LeakgymError, SetupError, TaskError
from leakgym.core.files import Changes, File
from leakgym.core.gitcmd import GitFailedError, read_folder
from leakgym.core.snapshot import USUAL_WORKDIRS, WORKDIR, Snapshot
from leakgym.core.task import GITHUB_REPO, Task
from leakgym.core.workspace import PlantedFile
from leakgym.sandbox import Backend, Image, choose_sandbox
from leakgym.sandbox.building import with_submodules
from leakgym.sandbox.docker.additions import agents_image
from leakgym.tasks import Origin, find_origin, has_own_repository, origin_in_image, with_bug
from leakgym.tasks.edits import with_diffs
from leakgym.tasks.rows import URL
from leakgym.tasks.submodules import find_submodules

DEFAULT_IMAGE_WORKDIR = "/app"
IMAGE_TEST_SCRIPT = "run_tests.sh"
SOLVER_OUTPUT = 2000


def gather(task: Task, cache: Cache, sandbox: str) -> tuple[Task, Origin]:
    """The task with its `workdir` and `test_command` settled, and the repository that it starts from."""
    is_own = has_own_repository(task)
    if not task.image or _runs_without_its_image(task, sandbox, is_own=is_own):
        repo = task.repo if is_own or URL.match(task.repo) else f"https://github.com/{task.repo}.git"
        workdir = task.workdir if task.image and task.python and task.workdir in USUAL_WORKDIRS else str(WORKDIR)
        task = replace(task, repo=repo, image="", workdir=workdir)
        origin = find_origin(task, cache)
    elif sandbox == "bubblewrap":
        raise TaskError(f"Task {task.id} runs in its image, {task.image}. Use sandbox='auto' or 'docker'.")
    else:
        image = agents_image(task, cache)
        unset = str(WORKDIR) if is_own else DEFAULT_IMAGE_WORKDIR
        task = replace(task, workdir=str(PurePosixPath(task.workdir or image.workdir.rstrip("/") or unset)))
        if is_own:
            origin = find_origin(task, cache)
        else:
            origin = origin_in_image(task, _export(image, task, task.workdir, cache), cache)
        if task.image_tests:
            task, origin = _with_image_tests(task, origin, image, cache)
    if task.edits:
        task = with_diffs(task, origin)
    return task, with_bug(origin, task, cache) if task.bug else origin


def snapshot_of(task: Task, cache: Cache, sandbox: str) -> tuple[Task, Origin, Snapshot]:
    """What `gather` gives, and a snapshot that builds itself again where a file of it is found damaged."""
    settled, origin = gather(task, cache, sandbox)
    try:
        snapshot = build_snapshot(origin.path, origin.commit, origin.name, cache)
        if not settled.image:
            snapshot = with_submodules(snapshot, dict(_submodules(settled, origin, snapshot, cache)), cache)
    except GitFailedError as error:
        raise TaskError(f"Task {task.id}: cannot make a snapshot of {task.repo}: {error}") from error
    mend = partial(_mend, task, origin.commit, cache, sandbox)
    return settled, origin, replace(snapshot, workdir=PurePosixPath(settled.workdir), mend=mend)


def host_files(task: Task, folder: str, place: str) -> dict[PurePosixPath, File]:
    """The files of one of the task's folders, by their path in a sandbox."""
    if not folder:
        return {}
    if not (task.image and Path(folder).is_dir()):
        raise TaskError(f"Task {task.id}: {place} needs an image, and the folder {folder}. One of them is missing.")
    return {PurePosixPath(place, path): file for path, file in read_folder(Path(folder)).items()}


def solve(task: Task, snapshot: Snapshot, backend: Backend, cache: Cache, timeout: float) -> Changes:
    """What the task's own solution changes in the repository. It runs once, in a sandbox like an agent's."""
    files = host_files(task, task.solution_folder, "/solution")
    key = (snapshot.commit, task.workdir, task.shell_setup, task.solve_command, files, backend.key)
    stored = cache.recall("solution", key)
    if stored is None:
        with closing(backend.open(SOLVER_OUTPUT)) as workspace:
            workspace.write(PlantedFile(path, file.content, file.mode) for path, file in files.items())
            ended = workspace.run(task.solve_command, timeout=task.step_timeout or timeout)
            workspace.halt()
            changes = workspace.changes()
        if ended.killed:  # half a fix must not be kept as the task's
            raise SetupError(f"Task {task.id}: its solution was killed before it ended. Check the machine's memory.")
        if ended.stopped or not changes:  # its exit code is no guide: the tests decide
            problem = f"passed the limit on {ended.stopped}" if ended.stopped else f"changed nothing in {task.workdir}"
            raise TaskError(
                f"Task {task.id}: its solution {problem}, so the task has no fix. A solution must work without "
                f"network or root, and leave its work in that folder. It said: {ended.output.strip() or 'nothing'}"
            )
        encoded = {
            path: file and [base64.b64encode(file.content).decode(), file.mode] for path, file in changes.items()
        }
        stored = cache.remember("solution", key, encoded)
    return {path: File(base64.b64decode(file[0]), file[1]) if file else None for path, file in sorted(stored.items())}


def _runs_without_its_image(task: Task, sandbox: str, *, is_own: bool) -> bool:
    """Unless bubblewrap is asked for, it must say how it is built, and have a clone or no Docker to run in."""
    if (
        task.image_tests
        or task.tests_folder
        or not (is_own or URL.match(task.repo) or GITHUB_REPO.fullmatch(task.repo))
    ):
        return False
    if sandbox != "auto" or not (task.python or task.install):
        return sandbox == "bubblewrap"
    try:
        choose_sandbox("bubblewrap" if is_own else "docker")
    except SetupError:
        return not is_own
    return is_own


def _submodules(task: Task, origin: Origin, snapshot: Snapshot, cache: Cache) -> Iterator[tuple[str, Snapshot]]:
    for path, inner in find_submodules(task, origin, snapshot, cache):
        yield path, (built := build_snapshot(inner.path, inner.commit, inner.name, cache))
        yield from ((f"{path}/{below}", one) for below, one in _submodules(task, inner, built, cache))


def _mend(task: Task, commit: str, cache: Cache, sandbox: str) -> None:
    try:
        _, origin = gather(task, cache, sandbox)  # it may lie in the cache too
        build_snapshot(origin.path, commit, origin.name, cache)
    except (TaskError, OSError) as error:
        raise SetupError(f"The cached snapshot of {task.id} is damaged, and cannot be built again: {error}") from error


def _with_image_tests(task: Task, origin: Origin, image: Image, cache: Cache) -> tuple[Task, Origin]:
    """R2E-Gym keeps the tests outside the repository, and the command that runs them inside."""
    name = PurePosixPath(task.image_tests).name
    files = read_folder(_export(image, task, task.image_tests, cache))
    script = _export(image, task, task.workdir, cache) / IMAGE_TEST_SCRIPT
    has_script = script.is_file() and not script.is_symlink()
    command = ["bash", "-c", script.read_text(errors="replace")] if has_script else ["python", "-m", "pytest", name]
    task = replace(task, test_command=task.test_command or shlex.join(command))
    return task, replace(origin, tests={f"{name}/{path}": file for path, file in files.items()})


def _export(image: Image, task: Task, path: str, cache: Cache) -> Path:
    """A task that a script solves may start from nothing."""
    from docker.errors import NotFound

    try:
        return image.export(path, cache)
    except LeakgymError as error:
        if not isinstance(error.__cause__, NotFound):
            raise
        if task.solve_command and path == task.workdir:
            return cache.folder("export", None, lambda _: None)
        raise TaskError(
            f"Task {task.id}: the image {task.image} has no {path}. Correct `image` or `workdir`."
        ) from error
