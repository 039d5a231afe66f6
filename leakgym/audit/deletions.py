"""Decide what to delete from a file system so that it holds no leak."""

import logging
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from leakgym.audit.needle import Needle
from leakgym.audit.remedies import doomed
from leakgym.audit.report import Finding
from leakgym.audit.sweep import Sweep
from leakgym.core.files import Changes
from leakgym.core.snapshot import Snapshot

log = logging.getLogger("leakgym")


def leaking_paths(archive: tarfile.TarFile, snapshot: Snapshot, fix: Changes, tests: Changes) -> list[str]:
    """The files and folders to delete from an image, streamed as `archive`, so that it has neither fix nor tests.

    The snapshot's own files and `.git` under its `workdir` are left out, as a sandbox replaces them.
    """
    needle = Needle.from_changes(snapshot.file, fix, tests)
    for path in snapshot.files:
        if file := snapshot.file(path):
            needle.learn(path, file.content)
    workdir = f"{snapshot.workdir}/".replace("//", "/")

    def is_replaced(place: str) -> bool:
        path = place.removeprefix(workdir)
        return path != place and (path in snapshot.files or path.partition("/")[0] == ".git")

    with tempfile.TemporaryDirectory() as scratch:
        sweep = Sweep(Path(scratch), needle)
        sweep.report.base = snapshot.commit
        sweep.add_archive(archive)  # replaced files too: another path may be a hard link to one
        report = sweep.finish(is_replaced)
    for place, reason in report.unread:
        log.info("The image's %r was not searched for leaks: %s", place, reason)
    return deletions(report.findings, sweep, keep=workdir)


def deletions(findings: Iterable[Finding], sweep: Sweep, keep: str) -> list[str]:
    """The fewest paths that cover `findings`, and the leaking stores that the project borrows objects from.

    The folder `keep` is never among them, or under one.
    """
    paths: set[str] = set()
    for finding in (*findings, *sweep.lender_findings()):
        if finding.kind != "repository":
            wanted = doomed(finding.path, finding.matches[0].file, sweep.python_files)
            paths |= {finding.path} if any(keep.startswith(f"{path}/") for path in wanted) else wanted
        elif f"{finding.path}/HEAD" in sweep.stores.pointers and not keep.startswith(f"{finding.path}/"):
            paths.add(finding.path)
        else:  # objects in a folder that is not git's own
            paths |= sweep.stores.places_in(finding.path)
    return sorted(path for path in paths if not any(str(folder) in paths for folder in PurePosixPath(path).parents))
