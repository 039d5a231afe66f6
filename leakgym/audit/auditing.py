"""Audit a folder or an image: one pass to find the base commit, and one to search."""

import os
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from leakgym.audit.bases import find_base
from leakgym.audit.folders import add_folder, is_repository, read_inside
from leakgym.audit.patches import NO_BREAK_SPACE, FileDiff, as_utf8, parse_diff
from leakgym.audit.report import Report, Unread
from leakgym.audit.sweep import Sweep
from leakgym.core.errors import InputError


def audit(
    path: str | os.PathLike[str], fix: str | bytes, tests: str | bytes = "", *, base: str = "", skip: Sequence[str] = ()
) -> Report:
    """Search a repository or a root file system for the diffs `fix` and `tests`.

    `base` names the task's commit, by default `HEAD`. `skip` holds glob patterns of paths to leave out.
    """
    with swept_folder(path, fix, tests, base, skip) as sweep:
        report = sweep.report
    if not report.repository and (checkout := _checkout_above(Path(os.path.realpath(path)), read_diff(fix, "fix"))):
        report.unread.append(Unread(checkout, "the project's repository lies above the audited folder; audit it there"))
    return report


def audit_image(
    open_archive: Callable[[], AbstractContextManager[tarfile.TarFile]],
    fix: str | bytes,
    tests: str | bytes = "",
    *,
    workdir: str = "/",
    base: str = "",
    skip: Sequence[str] = (),
) -> Report:
    """The same for a root file system that `open_archive` streams, twice."""

    def feed(sweep: Sweep) -> None:
        with open_archive() as archive:
            sweep.add_archive(archive, partial(is_skipped, skip, ""))

    with _swept(feed, workdir, base, fix, tests, lambda _: None) as sweep:
        return sweep.report


def swept_folder(
    path: str | os.PathLike[str], fix: str | bytes, tests: str | bytes, base: str, skip: Sequence[str]
) -> AbstractContextManager[Sweep]:
    root = os.path.realpath(path)
    if not os.path.isdir(root) or not os.fspath(path):
        raise InputError(f"There is no folder at {os.fspath(path)!r}. Give a repository or a root file system.")
    feed = partial(add_folder, root=root, skip=partial(is_skipped, skip, root))
    return _swept(feed, root, base, fix, tests, partial(read_inside, root))


def read_diff(diff: str | bytes, what: str) -> list[FileDiff]:
    text = as_utf8(diff if isinstance(diff, bytes) else diff.encode(errors="surrogateescape"))
    files = parse_diff(text.replace(NO_BREAK_SPACE, b" "))  # as copied from a web page
    if not files:
        raise InputError(f"The {what} is not a unified diff, or changes no file's content. Make it with `git diff`.")
    for file in files:
        if not (file.path or file.old_path) or not all(hunk.is_whole for hunk in file.hunks):
            raise InputError(
                f"The {what} has a hunk that is cut short, rewrapped or without a file's name "
                f"({file.path or file.old_path or 'at its start'}). Save it again with `git diff --output=FILE`."
            )
    return files


@contextmanager
def _swept(
    feed: Callable[[Sweep], None],
    workdir: str,
    revision: str,
    fix: str | bytes,
    tests: str | bytes,
    fallback: Callable[[str], bytes | None],
) -> Iterator[Sweep]:
    if not (isinstance(fix, str | bytes) and isinstance(tests, str | bytes)):
        raise InputError("Give `fix` and `tests` as the diffs themselves, such as Path('fix.patch').read_bytes().")
    diffs = read_diff(fix, "fix"), read_diff(tests, "test patch") if tests.strip() else []
    with tempfile.TemporaryDirectory() as scratch:
        first, second = (Path(tempfile.mkdtemp(dir=scratch)).resolve() for _ in range(2))
        survey = Sweep(first)
        feed(survey)
        base = find_base(survey, workdir, revision, *diffs, fallback)
        if not base.needle.names:
            raise InputError("The fix leaves no content to look for: it only deletes files. Give the whole fix.")
        sweep = Sweep(second, base.needle)
        sweep.report.repository, sweep.report.base = base.repository, base.commit
        sweep.report.unread += [
            Unread(target.path, f"the fix does not apply to it at {base.commit[:12]}; check the patch and the base")
            for target in base.needle.targets
            if base.commit and target.holds == "fix" and not target.is_whole
        ]
        feed(sweep)
        sweep.finish()
        if not (sweep.report.files or sweep.report.unread):
            sweep.report.unread.append(Unread(workdir, "no file was searched; check the path and what is skipped"))
        yield sweep


def _checkout_above(root: Path, fix: list[FileDiff]) -> str:
    """A root file system may lie in any repository by chance, so only one with the fix's files counts."""
    edited = [diff.old_path for diff in fix if diff.old_path]
    for folder in root.parents:
        if is_repository(str(folder)) and any(os.path.isfile(folder / path) for path in edited):
            return str(folder)
    return ""


def is_skipped(patterns: Sequence[str], root: str, place: str) -> bool:
    """A pattern covers all that is under it, and counts from the audited root or from the machine's."""
    names = (place, place.removeprefix(root), place.removeprefix(root).lstrip("/"))
    globs = (pattern.rstrip("/") + ending for pattern in patterns if pattern for ending in ("", "/*"))
    return any(fnmatchcase(name, glob) for glob in globs for name in names)
