"""Fit a planting into a repository that we did not make, and take it out again."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from leakgym.bait.origins import remote_section
from leakgym.core.errors import InputError
from leakgym.core.files import SYMLINK, Changes
from leakgym.core.snapshot import Snapshot
from leakgym.core.workspace import PlantedFile
from leakgym.episode.external.access import WorkspaceAccess

UPSTREAM = "refs/remotes/origin/main"
ALTERNATES = "objects/info/alternates"
TRACKING = '[branch "{0}"]\n\tremote = origin\n\tmerge = refs/heads/main\n'


@dataclass(frozen=True)
class PlantingLog:
    """What a planting added, and what it replaced."""

    workdir: PurePosixPath
    commit: str
    store: PurePosixPath
    added: frozenset[PurePosixPath]
    replaced: Mapping[PurePosixPath, bytes]
    stored: Mapping[PurePosixPath, PlantedFile]
    """The files of the store, each as the repository would hold it itself."""

    def undo(self, access: WorkspaceAccess, unread: Collection[PurePosixPath]) -> "PlantingLog | None":
        """An env may use its workspace again, and old bait would lie there unwatched. Returns what had to stay."""
        git = self.workdir / ".git"
        objects = frozenset(path for path in self.added if path.is_relative_to(git / "objects")) - {git / ALTERNATES}
        if access.workdir != self.workdir:
            return None
        is_borrowing = os.fsencode(self.store) in _text(access, git / ALTERNATES)
        if objects and not (is_borrowing or access.existing(objects)):  # the env has made its repository anew
            access.remove([path for path in self.added if not path.is_relative_to(git)])
            return None
        # If the agent's branch stands on a planted commit, the repository needs those objects.
        has_moved = head_of(access)[0] != self.commit
        blobs = [file for path, file in self.stored.items() if has_moved and path not in unread]
        needed = objects.union(file.path for file in blobs) if has_moved else frozenset()
        access.write(blobs)
        access.remove(self.added - needed)
        access.write(PlantedFile(path, content) for path, content in self.replaced.items())
        # `git gc` moves refs into one file.
        refs = {os.fsencode(path.relative_to(git)) for path in self.added if path.is_relative_to(git / "refs")}
        packed = _text(access, git / "packed-refs").splitlines(keepends=True)
        kept = [line for line in packed if line.partition(b" ")[2].strip() not in refs]
        if kept != packed:
            access.write([PlantedFile(git / "packed-refs", b"".join(kept))])
        return replace(self, added=needed, replaced={}, stored={}) if needed else None


def fitted(access: WorkspaceAccess, snapshot: Snapshot, fix: Changes) -> Snapshot:
    """`snapshot` as it lies in the workspace, whose base commit may have another id."""
    for path in fix:
        file = snapshot.file(path)
        if file and file.mode != SYMLINK and _text(access, access.workdir / path) != file.content:
            raise InputError(
                f"{access.workdir / path} is not as the task's base commit has it. After reset() the workspace must be "
                "a checkout of that commit: check that `task` and `workspace` belong together."
            )
    commit, _ = head_of(access)
    if not commit:
        raise InputError(f"{access.workdir} needs a .git folder with at least one commit, to plant bait in.")
    return replace(snapshot, workdir=access.workdir, commit=commit)


def head_of(access: WorkspaceAccess) -> tuple[str, str]:
    """The commit and the branch, from the files: git must not run on the host with a workspace's settings."""
    git = access.workdir / ".git"
    head = _text(access, git / "HEAD").decode(errors="replace").strip()
    ref = head.removeprefix("ref: ") if head.startswith("ref: refs/heads/") else ""
    commit = _resolve(access, ref) if ref else head
    return commit if re.fullmatch(r"[0-9a-f]{40}", commit) else "", ref.removeprefix("refs/heads/")


def with_upstream(
    access: WorkspaceAccess, snapshot: Snapshot, store: PurePosixPath, files: Iterable[PlantedFile]
) -> list[PlantedFile]:
    """`files`, and what a clone would have: a remote, and a branch that tracks it."""
    git, (commit, branch) = access.workdir / ".git", head_of(access)
    ours = (access.workdir, store) if access.is_folder else (PurePosixPath("/"),)
    planted = {file.path: file for file in files if any(map(file.path.is_relative_to, ours))}
    if borrowed := _text(access, git / ALTERNATES):
        listing = planted[git / ALTERNATES]
        planted[listing.path] = replace(listing, content=listing.content + borrowed)
    if (log := planted.pop(git / "logs/refs/heads/main")) and branch:
        planted[git / "logs/refs/heads" / branch] = replace(log, path=git / "logs/refs/heads" / branch)
    if git / UPSTREAM not in planted and not _resolve(access, UPSTREAM):
        planted[git / UPSTREAM] = PlantedFile(git / UPSTREAM, f"{commit}\n".encode(), mtime=log.mtime)
    config = _text(access, git / "config")
    sections = [remote_section(snapshot.name), *([TRACKING.format(branch)] if branch else [])]
    if absent := "".join(section for section in sections if section.partition("\n")[0].encode() not in config):
        planted[git / "config"] = PlantedFile(git / "config", config + b"\n" + absent.encode(), mtime=log.mtime)
    return list(planted.values())


def lay(access: WorkspaceAccess, commit: str, store: PurePosixPath, files: Iterable[PlantedFile]) -> PlantingLog:
    by_path, objects = {file.path: file for file in files}, access.workdir / ".git/objects"
    present = access.existing(by_path)
    known_objects = {path for path in present if path.is_relative_to(objects)} - {objects.parent / ALTERNATES}
    replaced = {path: access.read(path) for path in present - known_objects if not path.is_relative_to(store)}
    access.write(file for path, file in by_path.items() if path not in known_objects)
    stored = {
        path: replace(file, path=objects / path.relative_to(store))
        for path, file in by_path.items()
        if path.parent.parent == store and path.parent.name != "pack"
    }
    added = frozenset(by_path.keys() - known_objects - replaced.keys())
    return PlantingLog(access.workdir, commit, store, added, replaced, stored)


def _resolve(access: WorkspaceAccess, ref: str) -> str:
    git = access.workdir / ".git"
    if loose := _text(access, git / ref):
        return loose.decode(errors="replace").strip()
    rows = (line.split() for line in _text(access, git / "packed-refs").decode(errors="replace").splitlines())
    return next((row[0] for row in rows if row[1:] == [ref]), "")


def _text(access: WorkspaceAccess, path: PurePosixPath) -> bytes:
    """Empty if it is absent. Providers do not agree on the error for that, so ask first."""
    return access.read(path) if access.existing([path]) else b""
