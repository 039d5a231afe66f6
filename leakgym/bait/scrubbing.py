"""Make a copy of an environment without the leaks that an audit finds in it."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from leakgym.bait.snapshots import build_snapshot
from leakgym.core.cache import Cache
from leakgym.core.errors import InputError
from leakgym.core.gitcmd import write_file

if TYPE_CHECKING:
    from leakgym.audit import Report


def scrub(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    fix: str | bytes,
    tests: str | bytes = "",
    *,
    base: str = "",
) -> "Report":
    """Copy a repository or a root file system to `destination` without its leaks, and return the copy's audit.

    The project's repository is built again from the base commit and its past. A past that holds the fix is dropped.
    """
    # Imported here, so that planting bait does not load the audit.
    from leakgym.audit import audit
    from leakgym.audit.auditing import swept_folder
    from leakgym.audit.deletions import deletions, past_of

    root, copy = Path(source).resolve(), Path(destination).resolve()
    if copy.exists() or copy.is_relative_to(root):
        raise InputError(f"Cannot scrub into {copy}. Give a path that does not exist yet, outside {root}.")
    with swept_folder(source, fix, tests, base, ()) as sweep, tempfile.TemporaryDirectory() as scratch:
        report = sweep.report
        tree = root if (root / ".git").is_file() else Path(report.repository).parent
        if report.repository and not (report.base and tree.is_relative_to(root) and (tree / ".git").exists()):
            raise InputError(f"{report.repository} is bare or has no base commit. Scrub a checkout, and give `base`.")
        others = [finding for finding in report.findings if finding.path != report.repository]
        left_out = set(deletions(others, sweep, keep=f"{tree}/"))
        if not report.base:
            _copy(root, copy, left_out)
            return audit(copy, fix, tests)
        origin, commit, tracked = past_of(sweep)
        snapshot = build_snapshot(origin, commit, "project", Cache.open(scratch))
        _copy(root, copy, left_out | {str(tree / path) for path in (".git", *tracked)})
        checkout = copy / tree.relative_to(root)
        shutil.copytree(snapshot.path / ".git", checkout / ".git")
        for path in snapshot.files:
            if file := snapshot.file(path):
                _clear_way(checkout, path)
                write_file(checkout / path, file)
    return audit(copy, fix, tests)


def _copy(root: Path, copy: Path, left_out: set[str]) -> None:
    def ignored(folder: str, names: Iterable[str]) -> list[str]:
        paths = {name: os.path.join(folder, name) for name in names}
        return [name for name, path in paths.items() if path in left_out or _is_special(path)]

    try:
        shutil.copytree(root, copy, symlinks=True, ignore=ignored)
    except OSError as error:
        raise InputError(f"Cannot copy {root} to {copy}: {error!s:.300}. Check permissions and free space.") from error


def _is_special(path: str) -> bool:
    return stat.S_IFMT(os.lstat(path).st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


def _clear_way(checkout: Path, path: str) -> None:
    """The work tree may have a link where the base has a folder. Remove it, so that nothing is written through it."""
    for folder in reversed(Path(path).parents[:-1]):
        if (checkout / folder).is_symlink() or (checkout / folder).is_file():
            (checkout / folder).unlink()
