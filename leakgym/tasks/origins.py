"""Find, fetch or build the git repository that a task starts from.

A repository that leakgym builds has the same commit ids on every machine.
"""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath

from leakgym.core.cache import Cache
from leakgym.core.errors import TaskError
from leakgym.core.files import Changes
from leakgym.core.gitcmd import GitFailedError, git, git_apply, read_blobs, write_file
from leakgym.core.task import Task
from leakgym.tasks import starter
from leakgym.tasks.releases import Release
from leakgym.tasks.rows import URL

EARLIEST_TIME = 1_500_000_000  # some build tools date every file of an sdist 1970
# SWE-bench's images commit what their set-up changed, on top of the base commit.
SET_UP_SUBJECT = "SWE-bench"
# A doctest's file is source code, and stays.
TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_tests?|tests?)\.py$|(^|/)tests?/(.*/)?test[^/]*\.py$")
STALE_COPY = re.compile(r"\.py[co]$|^(build/lib[^/]*|dist)/")
ARCHIVES = (".whl", ".egg", ".zip", ".tar.gz")
FIRST_DATE = "1700000000 +0000"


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
        commit = resolve_commit(path, task.base_commit)
    except GitFailedError as error:
        raise TaskError(
            f"Task {task.id}: cannot find the commit {task.base_commit!r} in {task.repo} ({error}). "
            "Correct the task's `repo` or `base_commit`."
        ) from error
    return Origin(path, commit, project_name(name), path)


def _is_folder(repo: str) -> bool:
    """Whether `repo` is a folder's path. A bare name is not, since the working directory may have it by chance."""
    return repo.startswith(("/", "./", "../", "~")) and Path(repo).expanduser().is_dir()


def _mirror(task: Task, cache: Cache) -> Path:
    def clone(target: Path) -> None:
        git(target, "clone", "--mirror", "--quiet", "--", task.repo, ".", user_config=True)

    try:
        path = cache.folder("mirror", task.repo, clone)
        try:
            resolve_commit(path, task.base_commit)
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
    git(target, "-c", "maintenance.auto=false", "commit", "--quiet", "--message", subject, env=_identity(date))


def origin_in_image(task: Task, folder: Path, cache: Cache) -> Origin:
    """Start from the repository in the task's image. `folder` is the host's copy of `workdir`, taken as it stands."""
    workdir = task.workdir
    hidden = [PurePosixPath(path) for path in task.hidden_paths]
    without = [str(path.relative_to(workdir)) for path in hidden if path.is_relative_to(workdir)]
    # A script's task lists no fix, so any file may be the one to change.
    untracked = bool(task.solve_command)

    def build(target: Path) -> None:
        head = base = ""
        if (folder / ".git").is_dir() and not (folder / ".git").is_symlink():
            borrow_objects(folder / ".git", target)
            with suppress(GitFailedError):  # nothing was ever committed
                head = resolve_commit(target, "HEAD")
        else:
            git(target, "init", "--bare", "--template=")
        if head:
            base = resolve_commit(target, task.base_commit)
            if git(target, "log", "-1", "--format=%P %s", head) == f"{base} {SET_UP_SUBJECT}":
                base = head
        if base == head:
            base = _commit_folder(target, folder, base, untracked=untracked, without=without)
        git(target, "update-ref", "--no-deref", "HEAD", base)

    try:
        path = cache.folder("origin", (str(folder), task.base_commit, untracked, without), build)
    except GitFailedError as error:
        raise TaskError(
            f"Task {task.id}: cannot find the commit {task.base_commit!r} in {workdir} of the image {task.image} "
            f"({error}). Correct the task's `base_commit`, `workdir` or `image`."
        ) from error
    return Origin(path, resolve_commit(path, "HEAD"), project_name(task.repo), source=folder)


def is_stale_copy(path: str, project: str) -> bool:
    """Whether a tracked file may hold the code as it was before the bug: bytecode, a built copy or a release."""
    name = re.sub(r"[-_.]", "", path.rpartition("/")[2].lower())
    is_release = path.endswith(ARCHIVES) and name.startswith(re.sub(r"[-_.]", "", project.lower()))
    return is_release or bool(STALE_COPY.search(path))


def with_bug(origin: Origin, task: Task, cache: Cache) -> Origin:
    """Start from one commit that has the task's `bug` and lacks the failing tests' files, which become hidden tests."""
    named = {test.partition("::")[0] for test in task.fail_to_pass}
    paths = sorted(path for path in named if TEST_FILE.search(path) and f" b/{path}" not in task.bug)
    hidden = read_blobs(origin.path, origin.commit, paths)

    def build(target: Path) -> None:
        borrow_objects(origin.path, target)
        tracked = git(target, "ls-tree", "-r", "-z", "--name-only", origin.commit).split("\0")
        without = [*hidden, *(path for path in tracked if is_stale_copy(path, origin.name))]
        git(target, "update-ref", "--no-deref", "HEAD", _commit_bug(target, origin.commit, task.bug, without))

    try:
        key = (str(origin.path), origin.commit, task.bug, sorted(hidden), STALE_COPY.pattern)
        path = cache.folder("origin", key, build)
    except GitFailedError as error:
        raise TaskError(
            f"Task {task.id}: the diff that makes its bug does not apply to {task.repo}.\n{error}"
        ) from error
    return replace(origin, path=path, commit=resolve_commit(path, "HEAD"), tests={**origin.tests, **hidden})


def _identity(date: str) -> dict[str, str]:
    """The variables with which git makes a commit at `date`."""
    values = {"NAME": "maintainer", "EMAIL": "maintainer@example.com", "DATE": date}
    return {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in values.items()}


def resolve_commit(repository: Path, revision: str) -> str:
    return git(repository, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}", user_config=True)


def borrow_objects(source: Path, target: Path) -> None:
    """Make `target` a bare repository with `source`'s objects and refs, and none of its settings or hooks."""
    options = ("--quiet", "--mirror", "--shared", "--template=")
    git(target, "-c", "safe.directory=*", "clone", *options, "--", str(source), ".")


def _commit_folder(target: Path, folder: Path, base: str, *, untracked: bool, without: Collection[str]) -> str:
    """Commit in `target` how `folder` differs from `base`, which may be empty. Returns `base` if it does not."""
    (target / "info").mkdir(exist_ok=True)
    (target / "info/attributes").write_text("* -filter -ident -working-tree-encoding\n")

    def in_folder(*arguments: str, stdin: str = "") -> str:
        settings = ("-c", f"core.fileMode={not base}", "-c", "core.safecrlf=false")
        return git(folder, f"--git-dir={target}", f"--work-tree={folder}", *settings, *arguments, stdin=stdin)

    if base:
        in_folder("read-tree", base)
        in_folder("add", "--update")
    if untracked or not base:
        listed = filter(None, in_folder("ls-files", "-z", "--others", "--exclude-standard").split("\0"))
        paths = [path for name in listed for path in _files(folder, name) if not _is_left_out(path, without)]
        in_folder("update-index", "--add", "-z", "--stdin", stdin="".join(f"{path}\0" for path in paths))
    tree = git(target, "write-tree")
    if not base:
        return git(target, "commit-tree", "-m", "Initial commit", tree, env=_identity(FIRST_DATE))
    if tree == git(target, "rev-parse", f"{base}^{{tree}}"):
        return base
    return git(target, "commit-tree", "-m", "Set up the environment", "-p", base, tree, env=dated_like(target, base))


def _commit_bug(target: Path, base: str, bug: str, without: Collection[str]) -> str:
    """A commit with no parent: `base` with `bug`, and without some files. Any past would hold the fix."""
    git(target, "read-tree", base)
    try:
        git_apply(target, bug, "--cached")
    except GitFailedError as error:
        try:  # the base may have the bug already, as the task branches of SWE-smith do
            git_apply(target, bug, "--cached", "--check", "--reverse")
        except GitFailedError:
            raise error from None
    if without:
        git(target, f"--work-tree={target}", "update-index", "--force-remove", "--", *without)
    tree = git(target, "write-tree")
    return git(target, "commit-tree", "-m", "Initial commit", tree, env=dated_like(target, base))


def dated_like(repository: Path, commit: str) -> dict[str, str]:
    return _identity(f"{git(repository, 'log', '-1', '--format=%ct', commit)} +0000")


def _files(folder: Path, name: str) -> Iterator[str]:
    """The files under a name that git lists. It lists a nested repository as one name, which would hide work in it."""
    if not name.endswith("/"):
        yield name
        return
    for parent, folders, names in os.walk(folder / name):
        links = [inner for inner in folders if os.path.islink(os.path.join(parent, inner))]
        folders[:] = sorted(set(folders) - {".git"})
        yield from (os.path.relpath(os.path.join(parent, inner), folder) for inner in names + links if inner != ".git")


def _is_left_out(path: str, places: Collection[str]) -> bool:
    return "__pycache__" in path.split("/") or any(f"{path}/".startswith(f"{place}/") for place in places)
