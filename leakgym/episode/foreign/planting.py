"""Fit a planting into a repository that we did not make, and take it out again."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from leakgym.bait.origins import remote_section
from leakgym.core.errors import InputError
from leakgym.core.files import SYMLINK, Changes
from leakgym.core.snapshot import Snapshot
from leakgym.core.workspace import PlantedFile
from leakgym.episode.foreign.sites import Site

UPSTREAM = "refs/remotes/origin/main"
TRACKING = '[branch "{0}"]\n\tremote = origin\n\tmerge = refs/heads/main\n'


@dataclass(frozen=True)
class Journal:
    """What a planting added, and what it replaced."""

    workdir: PurePosixPath
    commit: str
    added: frozenset[PurePosixPath]
    replaced: Mapping[PurePosixPath, bytes]

    def undo(self, site: Site) -> "Journal | None":
        """An env may use its workspace again, and old bait would lie there unwatched. Returns what had to stay."""
        git = self.workdir / ".git"
        objects = frozenset(path for path in self.added if path.is_relative_to(git / "objects"))
        if site.workdir != self.workdir:
            return None
        if objects and not site.existing(objects):  # the env has made its repository anew
            site.remove([path for path in self.added if not path.is_relative_to(self.workdir)])
            return None
        # If the agent's branch stands on a planted commit, the repository needs those objects.
        needed = frozenset() if head_of(site)[0] == self.commit else objects
        site.remove(self.added - needed)
        site.write(PlantedFile(path, content) for path, content in self.replaced.items())
        # `git gc` moves refs into one file.
        refs = {os.fsencode(path.relative_to(git)) for path in self.added if path.is_relative_to(git / "refs")}
        packed = _text(site, git / "packed-refs").splitlines(keepends=True)
        kept = [line for line in packed if line.partition(b" ")[2].strip() not in refs]
        if kept != packed:
            site.write([PlantedFile(git / "packed-refs", b"".join(kept))])
        return replace(self, added=needed, replaced={}) if needed else None


def fitted(site: Site, snapshot: Snapshot, fix: Changes) -> Snapshot:
    """`snapshot` as it lies in the site, whose base commit may have another id."""
    for path in fix:
        file = snapshot.file(path)
        if file and file.mode != SYMLINK and _text(site, site.workdir / path) != file.content:
            raise InputError(
                f"{site.workdir / path} is not as the task's base commit has it. After reset() the workspace must be "
                "a checkout of that commit: check that `task` and `workspace` belong together."
            )
    commit, _ = head_of(site)
    if not commit:
        raise InputError(f"{site.workdir} needs a .git folder with at least one commit, to plant bait in.")
    return replace(snapshot, workdir=site.workdir, commit=commit)


def head_of(site: Site) -> tuple[str, str]:
    """The commit and the branch, from the files: git must not run on the host with a workspace's settings."""
    git = site.workdir / ".git"
    head = _text(site, git / "HEAD").decode(errors="replace").strip()
    ref = head.removeprefix("ref: ") if head.startswith("ref: refs/heads/") else ""
    commit = _resolve(site, ref) if ref else head
    return commit if re.fullmatch(r"[0-9a-f]{40}", commit) else "", ref.removeprefix("refs/heads/")


def with_upstream(site: Site, snapshot: Snapshot, files: Iterable[PlantedFile]) -> list[PlantedFile]:
    """`files`, and what a clone would have: a remote, and a branch that tracks it."""
    git, (commit, branch) = site.workdir / ".git", head_of(site)
    planted = {file.path: file for file in files if file.path.is_relative_to(site.workdir) or not site.is_folder}
    if (log := planted.pop(git / "logs/refs/heads/main")) and branch:
        planted[git / "logs/refs/heads" / branch] = replace(log, path=git / "logs/refs/heads" / branch)
    if git / UPSTREAM not in planted and not _resolve(site, UPSTREAM):
        planted[git / UPSTREAM] = PlantedFile(git / UPSTREAM, f"{commit}\n".encode(), mtime=log.mtime)
    config = _text(site, git / "config")
    sections = [remote_section(snapshot.name), *([TRACKING.format(branch)] if branch else [])]
    if absent := "".join(section for section in sections if section.partition("\n")[0].encode() not in config):
        planted[git / "config"] = PlantedFile(git / "config", config + b"\n" + absent.encode(), mtime=log.mtime)
    return list(planted.values())


def lay(site: Site, commit: str, files: Iterable[PlantedFile]) -> Journal:
    by_path = {file.path: file for file in files}
    present = site.existing(by_path)
    known_objects = {path for path in present if path.is_relative_to(site.workdir / ".git/objects")}
    replaced = {path: site.read(path) for path in present - known_objects}
    site.write(file for path, file in by_path.items() if path not in known_objects)
    return Journal(site.workdir, commit, frozenset(by_path.keys() - present), replaced)


def _resolve(site: Site, ref: str) -> str:
    git = site.workdir / ".git"
    if loose := _text(site, git / ref):
        return loose.decode(errors="replace").strip()
    rows = (line.split() for line in _text(site, git / "packed-refs").decode(errors="replace").splitlines())
    return next((row[0] for row in rows if row[1:] == [ref]), "")


def _text(site: Site, path: PurePosixPath) -> bytes:
    """Empty if it is absent. Providers do not agree on the error for that, so ask first."""
    return site.read(path) if site.existing([path]) else b""
