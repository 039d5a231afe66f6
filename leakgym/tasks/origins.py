"""Find, fetch or build the git repository that a task starts from."""

import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from leakgym.core.cache import Cache
from leakgym.core.errors import TaskError
from leakgym.core.files import Changes
from leakgym.core.gitcmd import GitFailedError, git, write_file
from leakgym.core.task import Task
from leakgym.tasks import starter
from leakgym.tasks.commits import identity, resolve
from leakgym.tasks.releases import Release
from leakgym.tasks.rows import URL

EARLIEST_TIME = 1_500_000_000  # some build tools date every file of an sdist 1970


@dataclass(frozen=True)
class Origin:
    """A repository on the host, which may hold the future, and the full id of a task's base commit."""

    path: Path
    commit: str
    name: str
    source: Path
    """The folder that it is, or was made from."""
    tests: Changes = field(default_factory=dict)
    """Hidden tests that were taken out of it."""


def has_own_repository(task: Task) -> bool:
    """Whether the task starts from something other than its image's copy of the code."""
    return not task.image or task.repo.startswith(("starter:", "pypi:")) or _is_folder(task.repo)


def project_name(repo: str) -> str:
    """The last part of a path or an address, without what SWE-smith's mirrors add to it."""
    name = repo.rstrip("/").removesuffix(".git").rstrip("/").replace(":", "/").rpartition("/")[2]
    name = re.sub(r"^.+__(.+)\.[0-9a-f]{8}$", r"\1", name)
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-") or "project"


def find_origin(task: Task, cache: Cache) -> Origin:
    name = task.repo
    if task.repo.startswith("starter:"):
        patches = starter.history(task.repo.removeprefix("starter:"))
        path = cache.folder("origin", [patch.read_bytes() for patch in patches], partial(_replay, patches))
    elif task.repo.startswith("pypi:"):
        release = Release.at(task.repo)
        name, path = release.package, cache.folder("origin", release, partial(_import, release, cache))
    elif URL.match(task.repo):
        path = _mirror(task, cache)
    else:
        path = Path(task.repo).expanduser().resolve()
        name = path.name
        if not path.is_dir():
            raise TaskError(f"Task {task.id}: there is no repository at {path}. Correct the task's `repo`.")
    try:
        commit = resolve(path, task.base_commit)
    except GitFailedError as error:
        raise TaskError(
            f"Task {task.id}: cannot find the commit {task.base_commit!r} in {task.repo} ({error}). "
            "Correct the task's `repo` or `base_commit`."
        ) from error
    return Origin(path, commit, project_name(name), path)


def _is_folder(repo: str) -> bool:
    """A bare name is never a folder: the working directory may have one of that name by chance."""
    return repo.startswith(("/", "./", "../", "~")) and Path(repo).expanduser().is_dir()


def _mirror(task: Task, cache: Cache) -> Path:
    def clone(target: Path) -> None:
        git(target, "clone", "--mirror", "--quiet", "--", task.repo, ".", user_config=True)

    try:
        path = cache.folder("mirror", task.repo, clone)
        try:
            resolve(path, task.base_commit)
        except GitFailedError:
            with cache.changing(path):
                git(path, "fetch", "--quiet", "--no-auto-gc", user_config=True)
    except GitFailedError as error:
        raise TaskError(f"Task {task.id}: cannot fetch {task.repo} ({error}). Check the task's `repo`.") from error
    return path


def _replay(patches: list[Path], target: Path) -> None:
    git(target, "init", "--template=", "--initial-branch=main")
    for patch in patches:
        date, subject = (line.partition(": ")[2] for line in patch.read_text(encoding="utf-8").splitlines()[:2])
        git(target, "apply", "--whitespace=nowarn", str(patch))
        _commit(target, subject, date)
        if release := re.fullmatch(r"Release (\d[\d.]*)", subject):
            git(target, "tag", f"v{release[1]}")


def _import(release: Release, cache: Cache, target: Path) -> None:
    files, time = release.unpack(cache)
    git(target, "init", "--template=", "--initial-branch=main")
    for path, file in files.items():
        write_file(target / path, file)
    (target / ".git/info").mkdir()
    (target / ".git/info/attributes").write_text("* -text\n")
    _commit(target, f"Release {release.version}", f"{max(time, EARLIEST_TIME)} +0000")
    git(target, "tag", release.version)


def _commit(target: Path, subject: str, date: str) -> None:
    git(target, "add", "--all", "--force")
    git(target, "-c", "maintenance.auto=false", "commit", "--quiet", "--message", subject, env=identity(date))
