"""Decide what to delete from a file system, and what to keep of its repository, so that it holds no leak."""

import logging
import os
import re
import tarfile
import tempfile
from collections.abc import Iterable, Set
from pathlib import Path, PurePosixPath

from leakgym.audit.needle import Needle
from leakgym.audit.report import Finding
from leakgym.audit.sweep import AuditSweep
from leakgym.core.files import Changes
from leakgym.core.snapshot import Snapshot

PACKAGE_HOMES = re.compile(r"site-packages|dist-packages|_?vendor(ed)?|extern|third_party")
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
        sweep = AuditSweep(Path(scratch), needle)
        sweep.report.base = snapshot.commit
        sweep.add_archive(archive)  # replaced files too: another path may be a hard link to one
        report = sweep.finish(is_replaced)
    for place, reason in report.unread:
        log.info("The image's %r was not searched for leaks: %s", place, reason)
    return deletions(report.findings, sweep, keep=workdir)


def deletions(findings: Iterable[Finding], sweep: AuditSweep, keep: str) -> list[str]:
    """The fewest paths that cover `findings`, and the leaking stores that the project borrows objects from.

    The folder `keep` is never among them, or under one.
    """
    paths, python_files = set[str](), {place for place in sweep.places if place.endswith((".py", ".pyc"))}
    for finding in (*findings, *sweep.alternate_findings()):
        if finding.kind != "repository":
            wanted = _paths_to_delete(finding.path, finding.matches[0].file, python_files)
            paths |= {finding.path} if any(keep.startswith(f"{path}/") for path in wanted) else wanted
        elif f"{finding.path}/HEAD" in sweep.stores.pointers and not keep.startswith(f"{finding.path}/"):
            paths.add(finding.path)
        else:  # objects in a folder that is not git's own
            paths |= sweep.stores.places_in(finding.path)
    return sorted(path for path in paths if not any(str(folder) in paths for folder in PurePosixPath(path).parents))


def _paths_to_delete(path: str, leaked: str, files: Set[str]) -> set[str]:
    """What to delete for a copy at `path` of the project's file `leaked`, given all the Python files around it.

    An installed package goes whole, as half of one would shadow the project's own. Its neighbours stay.
    """
    file, own = PurePosixPath(path), PurePosixPath(leaked).parts[:-1]
    for folder in file.parents:
        if PACKAGE_HOMES.fullmatch(folder.parent.name):
            if folder.name in own and f"{folder}/__init__.py" in files:
                return {str(folder)}
            break
    compiled = (f"{file.parent}/__pycache__/{file.stem}.", f"{path}c")
    return {path} | ({other for other in files if other.startswith(compiled)} if file.suffix == ".py" else set())


def past_of(sweep: AuditSweep) -> tuple[Path, str, set[str]]:
    """A repository of the project's harmless past that git may fetch from, its last commit, and the base's paths."""
    report = sweep.report
    objects, commit = sweep.objects(report.repository), report.base
    kinds = {finding.kind for finding in report.findings if finding.path == report.repository}
    tracked = set(objects.files(commit))
    past = objects.ancestors(commit)
    if cut := [name for name in past if not objects.commits.keys() >= set(objects.commits[name].parents)]:
        (objects.folder / "shallow").write_text("".join(f"{name}\n" for name in cut))
    if kinds & {"past", "base"}:
        people = re.findall(rb"(?m)^(?:author|committer) .*\n", next(objects.read([commit]))[1])[:2]
        text = f"tree {objects.commits[commit].tree}\n".encode() + b"".join(people) + b"\nInitial commit\n"
        commit = objects.git("hash-object", "-w", "-t", "commit", "--stdin", given=text).decode().strip()
    files = dict(sweep.stores.pointers_of(report.repository))
    tags = {name: target for target, name in re.findall(rb"(?m)^(\w+) (refs/tags/\S+)", files.get("packed-refs", b""))}
    tags |= {os.fsencode(name): target.strip() for name, target in files.items() if name.startswith("refs/tags/")}
    rows = [b"%s %s\n" % (target, name) for name, target in tags.items() if target.decode("latin-1") in objects.kinds]
    (objects.folder / "packed-refs").write_bytes(b"".join(rows))
    (objects.folder / "HEAD").write_text(f"{commit}\n")
    return objects.folder, commit, tracked
