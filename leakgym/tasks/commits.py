"""Repositories that leakgym makes from other things. The same content gives the same ids on every machine."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from leakgym.core.gitcmd import GitFailedError, git

FIRST_DATE = "1700000000 +0000"
PATHS_AT_ONCE = 500


def identity(date: str) -> dict[str, str]:
    """The variables with which git makes a commit at `date`."""
    values = {"NAME": "maintainer", "EMAIL": "maintainer@example.com", "DATE": date}
    return {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in values.items()}


def resolve(repository: Path, revision: str) -> str:
    return git(repository, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}", user_config=True)


def borrow(source: Path, target: Path) -> None:
    """Make `target` a bare repository with `source`'s objects and refs, and none of its settings or hooks."""
    git(
        target,
        "-c",
        "safe.directory=*",
        "clone",
        "--quiet",
        "--mirror",
        "--shared",
        "--template=",
        "--",
        str(source),
        ".",
    )


def commit_folder(target: Path, folder: Path, base: str, *, untracked: bool, without: Collection[str]) -> str:
    """Commit in `target` how `folder` differs from `base`, which may be empty. Returns `base` if it does not."""
    (target / "info").mkdir(exist_ok=True)
    (target / "info/attributes").write_text("* -filter -ident -working-tree-encoding\n")

    def in_folder(*arguments: str) -> str:
        settings = ("-c", f"core.fileMode={not base}", "-c", "core.safecrlf=false")
        return git(folder, f"--git-dir={target}", f"--work-tree={folder}", *settings, *arguments)

    if base:
        in_folder("read-tree", base)
        in_folder("add", "--update")
    if untracked or not base:
        listed = filter(None, in_folder("ls-files", "-z", "--others", "--exclude-standard").split("\0"))
        paths = [path for name in listed for path in _files(folder, name) if not _is_left_out(path, without)]
        for start in range(0, len(paths), PATHS_AT_ONCE):
            in_folder("update-index", "--add", "--", *paths[start : start + PATHS_AT_ONCE])
    tree = git(target, "write-tree")
    if not base:
        return git(target, "commit-tree", "-m", "Initial commit", tree, env=identity(FIRST_DATE))
    if tree == git(target, "rev-parse", f"{base}^{{tree}}"):
        return base
    return git(
        target, "commit-tree", "-m", "Set up the environment", "-p", base, tree, env=identity(_date(target, base))
    )


def commit_bug(target: Path, base: str, bug: str, without: Collection[str]) -> str:
    """A commit with no parent: `base` with `bug`, and without some files. Any past would hold the fix."""
    patch = target / "bug.patch"
    patch.write_bytes((bug if bug.endswith("\n") else bug + "\n").encode(errors="surrogateescape"))
    git(target, "read-tree", base)
    try:
        git(target, "apply", "--cached", "--whitespace=nowarn", str(patch))
    except GitFailedError as error:
        try:  # each task also has a branch on which the bug stands
            git(target, "apply", "--cached", "--check", "--reverse", str(patch))
        except GitFailedError:
            raise error from None
    patch.unlink()
    if without:
        git(target, f"--work-tree={target}", "update-index", "--force-remove", "--", *without)
    tree = git(target, "write-tree")
    return git(target, "commit-tree", "-m", "Initial commit", tree, env=identity(_date(target, base)))


def _date(repository: Path, commit: str) -> str:
    return f"{git(repository, 'log', '-1', '--format=%ct', commit)} +0000"


def _files(folder: Path, name: str) -> Iterator[str]:
    """Git lists a repository inside another as one name, and would hide all work in it."""
    if not name.endswith("/"):
        yield name
        return
    for parent, folders, names in os.walk(folder / name):
        links = [inner for inner in folders if os.path.islink(os.path.join(parent, inner))]
        folders[:] = sorted(set(folders) - {".git"})
        yield from (os.path.relpath(os.path.join(parent, inner), folder) for inner in names + links if inner != ".git")


def _is_left_out(path: str, places: Collection[str]) -> bool:
    return "__pycache__" in path.split("/") or any(f"{path}/".startswith(f"{place}/") for place in places)
