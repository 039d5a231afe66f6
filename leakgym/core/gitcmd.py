"""Git on the host, for repositories that a task names. It never runs in an agent's workspace."""

import os
import tempfile
from collections.abc import Collection, Mapping
from contextlib import nullcontext
from pathlib import Path

from leakgym.core.errors import SetupError, TaskError
from leakgym.core.files import EXECUTABLE, REGULAR, SYMLINK, File
from leakgym.core.resources import naming_limits, remedy_for, with_remedy
from leakgym.core.snapshot import Snapshot

# A trainer started from a git hook inherits these, and they would point every command at its repository.
INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_NAMESPACE")
NO_USER_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "XDG_CONFIG_HOME": os.devnull}


class GitFailedError(TaskError):
    """Git refused; the message is its own."""


def git(
    folder: Path,
    *arguments: str,
    user_config: bool = False,
    env: Mapping[str, str] | None = None,
    whole: bool = False,
    stdin: str = "",
) -> str:
    """Run git in `folder`. Without `user_config`, the result is the same on every machine.

    The output keeps its last newline only if it is wanted `whole`.
    """
    try:
        from git import Git, GitCommandNotFound  # slow to import, and it fails at import when git is absent
    except ImportError as error:
        raise SetupError("git is not installed. Install it, for example with: apt-get install git") from error

    variables = {
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_CEILING_DIRECTORIES": str(folder.parent),
        **({} if user_config else NO_USER_CONFIG),
        **(env or {}),
    }
    try:
        with tempfile.TemporaryFile() if stdin else nullcontext() as given:
            if given:
                os.pwrite(given.fileno(), os.fsencode(stdin), 0)
            # Git enters the folder itself: GitPython would take the trainer's own in place of one that has gone.
            status, output, problem = Git("/").execute(
                ["env", *(f"--unset={name}" for name in INHERITED), "git", "-C", str(folder.absolute()), *arguments],
                istream=given,
                with_extended_output=True,
                with_exceptions=False,
                stdout_as_string=False,
                strip_newline_in_stdout=not whole,
                env=variables,
            )
    except GitCommandNotFound as error:
        raise SetupError(f"git could not start ({error.__cause__}). Check that PATH holds `env` and `git`.") from error
    if status and not os.path.lexists(folder):
        raise SetupError(f"git could not finish: {folder} has gone, as when the cache is deleted. Try again.")
    if status < 0 or (status and remedy_for(problem)):  # no fault of the task's
        raise SetupError(with_remedy(f"git could not finish: {problem.strip() or f'it got signal {-status}'}"))
    if status:
        raise GitFailedError(problem.strip())
    return os.fsdecode(output)


def apply_diff(snapshot: Snapshot, diff: str) -> dict[str, File | None]:
    """The files that `diff` changes in `snapshot`, as they are afterwards."""
    if not diff.strip():
        return {}
    with naming_limits(), tempfile.TemporaryDirectory() as scratch:
        patch, tree = Path(scratch, "diff"), Path(scratch, "tree")
        patch.write_bytes((diff if diff.endswith("\n") else diff + "\n").encode(errors="surrogateescape"))
        tree.mkdir()
        # Reversed, the listing gives the old names of renamed files.
        listing = "".join(git(tree, "apply", "--numstat", "-z", *flags, str(patch)) for flags in ([], ["--reverse"]))
        paths = sorted({row.split("\t", 2)[2] for row in listing.split("\0") if row})
        before = {path: snapshot.file(path) for path in paths}
        for path, file in before.items():
            if file:
                write_file(tree / path, file)
        git(tree, "apply", "--whitespace=nowarn", str(patch))
        after = {path: _read_file(tree / path) for path in paths}
    return {path: file for path, file in after.items() if file != before[path]}


def write_file(path: Path, file: File) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if file.mode == SYMLINK:
        path.symlink_to(os.fsdecode(file.content))
    else:
        path.write_bytes(file.content)
        path.chmod(file.mode & 0o777)


def read_blobs(repository: Path, commit: str, paths: Collection[str]) -> dict[str, File]:
    """Those of `paths` that are files in `commit`."""
    listing = git(repository, "ls-tree", "-z", commit, "--", *paths, user_config=True) if paths else ""
    files = {}
    for row in filter(None, listing.split("\0")):
        details, path = row.split("\t", 1)
        mode, kind, identity = details.split()
        if kind == "blob":
            content = git(repository, "cat-file", "blob", identity, user_config=True, whole=True)
            files[path] = File(os.fsencode(content), int(mode, 8))
    return files


def read_folder(folder: Path) -> dict[str, File]:
    """The files below `folder` by relative path, without compiled Python. Links are not followed."""
    paths = (path for path in sorted(folder.rglob("*")) if "__pycache__" not in path.relative_to(folder).parts)
    return {str(path.relative_to(folder)): file for path in paths if (file := _read_file(path))}


def _read_file(path: Path) -> File | None:
    if path.is_symlink():
        return File(os.fsencode(path.readlink()), SYMLINK)
    if not path.is_file():
        return None
    return File(path.read_bytes(), EXECUTABLE if path.stat().st_mode & 0o100 else REGULAR)
