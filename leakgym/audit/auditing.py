"""Audit a folder or an image: one pass to find the base commit, and one to search."""

import os
import re
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import NamedTuple

from leakgym.audit.needle import Needle
from leakgym.audit.patches import NO_BREAK_SPACE, FilePatch, apply_hunks, as_utf8, parse_diff
from leakgym.audit.report import Report, Unread
from leakgym.audit.sweep import AuditSweep, add_folder, is_repository, read_inside
from leakgym.core.errors import InputError

REF_PREFIXES = ("", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/")
MOST_SYMBOLIC_REFS = 5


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

    def feed(sweep: AuditSweep) -> None:
        with open_archive() as archive:
            sweep.add_archive(archive, partial(is_skipped, skip, ""))

    with _swept(feed, workdir, base, fix, tests, lambda _: None) as sweep:
        return sweep.report


def swept_folder(
    path: str | os.PathLike[str], fix: str | bytes, tests: str | bytes, base: str, skip: Sequence[str]
) -> AbstractContextManager[AuditSweep]:
    root = os.path.realpath(path)
    if not os.path.isdir(root) or not os.fspath(path):
        raise InputError(f"There is no folder at {os.fspath(path)!r}. Give a repository or a root file system.")
    feed = partial(add_folder, root=root, skip=partial(is_skipped, skip, root))
    return _swept(feed, root, base, fix, tests, partial(read_inside, root))


def read_diff(diff: str | bytes, what: str) -> list[FilePatch]:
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
    feed: Callable[[AuditSweep], None],
    workdir: str,
    revision: str,
    fix: str | bytes,
    tests: str | bytes,
    fallback: Callable[[str], bytes | None],
) -> Iterator[AuditSweep]:
    if not (isinstance(fix, str | bytes) and isinstance(tests, str | bytes)):
        raise InputError("Give `fix` and `tests` as the diffs themselves, such as Path('fix.patch').read_bytes().")
    diffs = read_diff(fix, "fix"), read_diff(tests, "test patch") if tests.strip() else []
    with tempfile.TemporaryDirectory() as scratch:
        first, second = (Path(tempfile.mkdtemp(dir=scratch)).resolve() for _ in range(2))
        survey = AuditSweep(first)
        feed(survey)
        base = _find_base(survey, workdir, revision, *diffs, fallback)
        if not base.needle.names:
            raise InputError("The fix leaves no content to look for: it only deletes files. Give the whole fix.")
        sweep = AuditSweep(second, base.needle)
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


def _checkout_above(root: Path, fix: list[FilePatch]) -> str:
    """The checkout above `root` that has the fix's files. A root file system may lie in any other by chance."""
    edited = [diff.old_path for diff in fix if diff.old_path]
    for folder in root.parents:
        if is_repository(str(folder)) and any(os.path.isfile(folder / path) for path in edited):
            return str(folder)
    return ""


def is_skipped(patterns: Sequence[str], root: str, place: str) -> bool:
    """Whether a `--skip` pattern, counted from the audited root or from the machine's, covers `place`."""
    names = (place, place.removeprefix(root), place.removeprefix(root).lstrip("/"))
    globs = (pattern.rstrip("/") + ending for pattern in patterns if pattern for ending in ("", "/*"))
    return any(fnmatchcase(name, glob) for glob in globs for name in names)


class BaseCommit(NamedTuple):
    """The commit that a fix is meant for, if there is one, and the needle made against it."""

    needle: Needle
    repository: str = ""
    commit: str = ""


def _find_base(
    sweep: AuditSweep,
    workdir: str,
    revision: str,
    fix: list[FilePatch],
    tests: list[FilePatch],
    fallback: Callable[[str], bytes | None],
) -> BaseCommit:
    """Use the repository at `workdir`, else the first that the fix fits. `fallback` reads files without git."""
    for folder, common, is_chosen in _repositories(sweep, workdir):
        objects = sweep.objects(common)
        commit = _resolve(sweep, folder, common, revision or "HEAD")
        if not commit:
            if is_chosen and not revision:
                return BaseCommit(Needle.from_diffs(fallback, fix, tests), common)
            continue
        files = objects.files(commit)
        changed = {diff.old_path: files[diff.old_path] for diff in (*fix, *tests) if diff.old_path in files}
        blobs = dict(objects.read(list(changed.values())))
        old = {path: blobs.get(identity, b"") for path, identity in changed.items()}
        edits = [diff for diff in fix if diff.old_path]
        fits = edits and all(diff.old_path in old and apply_hunks(old[diff.old_path], diff.hunks) for diff in edits)
        if is_chosen or fits:
            needle = Needle.from_diffs(old.get, fix, tests)
            paths = {identity: path for path, identity in files.items() if identity in objects.kinds}
            for identity, content in objects.read(list(paths)):
                needle.learn(paths[identity], content)
            return BaseCommit(needle, common, commit)
    if revision:
        raise InputError(f"No repository there has the commit {revision!r}. Give a commit id, a branch or a tag.")
    return BaseCommit(Needle.from_diffs(fallback, fix, tests))


def _repositories(sweep: AuditSweep, workdir: str) -> Iterator[tuple[str, str, bool]]:
    """Each git folder, the folder that has its objects, and whether it is the one at `workdir`."""
    stores, workdir = sweep.stores, workdir.rstrip("/")
    chosen = [*map(sweep.locate, stores.named_by(f"{workdir}/.git", workdir)), f"{workdir}/.git", workdir]
    known = sweep.git_folders()
    for folder in (*chosen, *sorted(known, key=lambda place: place.count("/"))):
        common = next(map(sweep.locate, stores.named_by(f"{folder}/commondir", folder)), folder)
        if f"{folder}/HEAD" in stores.pointers and common in known:
            yield folder, common, folder in chosen


def _resolve(sweep: AuditSweep, folder: str, common: str, revision: str) -> str:
    """The commit that `revision` names. Refs are looked up here, since git never sees the audited ones."""
    files, objects = dict(sweep.stores.pointers_of(common)), sweep.objects(common)
    packed = re.findall(rb"(?m)^([0-9a-f]+) (\S+)", files.get("packed-refs", b""))
    refs = {name.decode(errors="replace"): target for target, name in packed} | files
    refs["HEAD"] = sweep.stores.pointers[f"{folder}/HEAD"]
    name, *steps = re.split(r"(?=[~^])", revision, maxsplit=1)
    for _ in range(MOST_SYMBOLIC_REFS):
        if target := next((refs[prefix + name] for prefix in REF_PREFIXES if prefix + name in refs), b""):
            name = target.decode(errors="replace").removeprefix("ref:").strip()
    if not re.fullmatch(r"[0-9a-fA-F]{4,64}", name):
        return ""
    query = f"{name}{''.join(steps)}^{{commit}}\n".encode(errors="replace")
    commit = objects.git("cat-file", "--batch-check=%(objectname)", given=query).decode(errors="replace").strip()
    return commit if objects.kinds.get(commit) == "commit" else ""
