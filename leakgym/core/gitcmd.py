"""Run git on the host, for the repositories that tasks name. It never runs in an agent's workspace."""

import os
import re
import subprocess
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from leakgym.core.errors import SetupError, TaskError
from leakgym.core.files import DIRECTORY, EXECUTABLE, REGULAR, SUBMODULE, SYMLINK, File
from leakgym.core.resources import explain_resource_errors, remedy_for, with_remedy
from leakgym.core.snapshot import Snapshot, TreeEntry

# A trainer started from a git hook inherits these, and they would point every command at its repository.
INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_NAMESPACE")
NO_USER_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "XDG_CONFIG_HOME": os.devnull}


class GitFailedError(TaskError):
    """Git refused the command. The message is git's own."""


def git(
    folder: Path,
    *arguments: str,
    user_config: bool = False,
    env: Mapping[str, str] | None = None,
    whole: bool = False,
    stdin: str = "",
) -> str:
    """Run git in `folder`. Without `user_config`, the result is the same on every machine.

    The output loses its last newline unless `whole` is set.
    """
    variables = {name: value for name, value in os.environ.items() if name not in INHERITED}
    variables |= {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_CEILING_DIRECTORIES": str(folder.parent)}
    variables |= {**({} if user_config else NO_USER_CONFIG), **(env or {})}
    command = ["git", "-C", str(folder.absolute()), *arguments]
    try:
        given = stdin.encode(errors="surrogateescape")
        ended = subprocess.run(command, input=given, capture_output=True, env=variables, cwd="/", check=False)
    except FileNotFoundError as error:
        raise SetupError("git could not start. Install it, for example with: apt-get install git") from error
    status, problem = ended.returncode, os.fsdecode(ended.stderr).strip()
    if status and not os.path.lexists(folder):
        raise SetupError(f"git could not finish: {folder} has gone, as when the cache is deleted. Try again.")
    if status < 0 or (status and remedy_for(problem)):  # a signal or a resource limit is not the task's fault
        raise SetupError(with_remedy(f"git could not finish: {problem or f'it got signal {-status}'}"))
    if status:
        raise GitFailedError(problem)
    return os.fsdecode(ended.stdout if whole else ended.stdout.removesuffix(b"\n"))


def git_apply(folder: Path, diff: str, *options: str) -> str:
    """Run `git apply` on a diff that may have lost its last newline."""
    return git(folder, "apply", "--whitespace=nowarn", *options, stdin=diff.removesuffix("\n") + "\n")


def tree_entries(listing: str) -> dict[str, TreeEntry]:
    """Parse the output of `git ls-tree -z`."""
    rows = re.findall(r"(\d+) \w+ (\w+)\t([^\0]*)\0", listing)
    return {path: TreeEntry(int(mode, 8), identity) for mode, identity, path in rows}


def apply_diff(snapshot: Snapshot, diff: str) -> dict[str, File | None]:
    """The files that `diff` changes in `snapshot`, as they are afterwards."""
    if not diff.strip():
        return {}
    with explain_resource_errors(), tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch)
        # Reversed, the listing gives the old names of renamed files.
        listing = "".join(git_apply(tree, diff, "--numstat", "-z", *flags) for flags in ([], ["--reverse"]))
        paths = sorted({row.split("\t", 2)[2] for row in listing.split("\0") if row})
        before = {path: snapshot.file(path) for path in paths}
        for path, file in before.items():
            if file:
                write_file(tree / path, file)
        git_apply(tree, diff)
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
    return {
        path: File(os.fsencode(git(repository, "cat-file", "blob", identity, user_config=True, whole=True)), mode)
        for path, (mode, identity) in tree_entries(listing).items()
        if mode not in (DIRECTORY, SUBMODULE)
    }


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
