"""One pass over the files of a folder or an image, and then over the git objects among them.

It follows no link, and opens nothing but regular files.
"""

import io
import os
import posixpath
import re
import stat
import tarfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from leakgym.audit.contents import HEAD, ContentSearch, reason
from leakgym.audit.history import search_history
from leakgym.audit.needle import Needle
from leakgym.audit.objects import (
    LARGEST_POINTER,
    POINTER,
    GitFolders,
    GitObjects,
    ObjectStore,
    descriptor,
    open_quietly,
)
from leakgym.audit.report import INSIDE, Finding, LeakMatch, Report, Unread, UnreadableError, file_kind, git_remedy

GIT_PARTS = ("/.git", "/objects", "/objects/pack", "/objects/info/alternates", ".pack", ".idx", "/packed-refs")


class AuditSweep:
    """One pass. A place is an absolute path, here or in an image. Without a needle it only collects git folders."""

    def __init__(self, scratch: Path, needle: Needle | None = None) -> None:
        self.needle, self.stores, self.report = needle, GitFolders(scratch), Report()
        self.hits: dict[str, dict[str, set[LeakMatch]]] = {}
        """By file, then by place in it."""
        self.places: list[str] = []
        """Every file, in the order in which it was added."""
        self.root = ""
        self.locate: Callable[[str], str] = posixpath.normpath
        """Gives the place of a folder that one of git's own files names."""
        self._objects: dict[str, GitObjects] = {}

    def add(self, place: str, stream: IO[bytes], size: int, source: Path | None = None) -> None:
        """`source` is the file on this machine, if it is one."""
        self.places.append(place)
        if POINTER.search(place) and size <= LARGEST_POINTER:
            self.stores.pointers[place] = stream.read(size)
            stream = io.BytesIO(self.stores.pointers[place])

        def keep(inner: str, head: bytes, rest: IO[bytes]) -> bool:
            return self.stores.keep(inner, head, rest, source if rest is stream else None)

        if self.needle is None:
            keep(place, stream.read(HEAD), stream)
        elif found := ContentSearch(self.needle, self.report.unread, keep).file(place, stream, size):
            self.hits[place] = found

    def add_file(self, place: str) -> None:
        """Add a regular file of this machine."""
        try:
            with open_quietly(place) as stream:
                self.add(place, stream, os.fstat(stream.fileno()).st_size, Path(place))
        except OSError as error:
            self.report.unread.append(Unread(place, reason(error)))

    def add_archive(self, archive: tarfile.TarFile, skip: Callable[[str], bool] = lambda _: False) -> None:
        for member in archive:
            place = posixpath.normpath(f"/{member.name.lstrip('/')}")
            if member.islnk():
                original = posixpath.normpath(f"/{member.linkname.lstrip('/')}")
                self.places.append(place)
                self.stores.link(place, original)
                if not skip(place) and original in self.hits:
                    inside = self.hits[original].items()
                    self.hits[place] = {place + inner.removeprefix(original): found for inner, found in inside}
            elif member.isfile() and not skip(place) and (stream := archive.extractfile(member)):
                self.add(place, stream, member.size)

    def objects(self, place: str) -> GitObjects:
        """A git folder's objects, with those that it borrows."""
        if place not in self._objects:
            config = self.stores.pointers.get(f"{place}/config", b"")
            sha = "sha256" if re.search(rb"(?i)objectformat\s*=\s*sha256", config) else "sha1"
            stores, own = self.alternates(place), self._objects.get(self.report.repository)
            self._objects[place] = GitObjects(self.stores.new_path(), stores, self.report.unread, sha, own)
        return self._objects[place]

    def alternates(self, place: str) -> list[ObjectStore]:
        """The store at `place`, and those that its alternates lead to."""
        places = [place]
        for borrower in places:
            for name in self.stores.named_by(f"{borrower}/objects/info/alternates", f"{borrower}/objects"):
                alternate = self.locate(name).removesuffix("/objects")
                if alternate not in self.stores.by_place:
                    self.report.unread.append(Unread(borrower, f"it borrows objects from {name}, which has none here"))
                elif alternate not in places:
                    places.append(alternate)
        return [self.stores.by_place.get(found, ObjectStore(found)) for found in places]

    def git_folders(self) -> list[str]:
        ending = "/objects/info/alternates"
        borrowers = {place.removesuffix(ending) for place in self.stores.pointers if place.endswith(ending)}
        return sorted(self.stores.by_place.keys() | borrowers)

    def finish(self, skip: Callable[[str], bool] = lambda _: False) -> Report:
        """Search the git objects, and return all that was found."""
        report, own = self.report, self.report.repository
        report.files = len(self.places)
        done = {store.place for store in self.alternates(own)[1:]} if own else set()
        # A repository can hold a bundle, which is a store in its turn.
        while waiting := [place for place in self.git_folders() if place not in done and not skip(place)]:
            for place in sorted(waiting, key=lambda place: place != own):
                done.add(place)
                try:
                    report.findings += self._git_findings(place)
                except (UnreadableError, OSError) as error:
                    report.unread.append(Unread(place, reason(error)))
        for path, found in self.hits.items():
            if not skip(path):
                members = sorted(inner.removeprefix(f"{path}{INSIDE}/") for inner in found if inner != path)
                kind, remedy = file_kind(max(found, key=len).removeprefix(self.root))
                report.findings.append(Finding("scan", kind, path, ", ".join(members), _sorted(found.values()), remedy))
        report.findings.sort(key=lambda finding: (finding.tier, finding.path, finding.within))
        report.unread[:] = sorted({item for item in report.unread if not skip(item.place)})
        return report

    def alternate_findings(self) -> list[Finding]:
        """What the stores that the project borrows from hold by themselves. `finish` counts that as the project's."""
        alternates = self.alternates(self.report.repository)[1:] if self.report.repository else []
        return [finding for store in alternates for finding in self._git_findings(store.place)]

    def _git_findings(self, place: str) -> Iterator[Finding]:
        assert self.needle
        objects, own, store = self.objects(place), self.report.repository, self.alternates(place)[0]
        search = ContentSearch(self.needle, self.report.unread, self.stores.keep)
        holders = search_history(objects, self.stores.pointers_of(place), self.report.base, search)
        self.report.objects += len(objects.kinds)
        is_inside = INSIDE + "/" in place or ": object " in place
        if place == own and not is_inside:
            borrows = len(self.alternates(place)) > 1
            for kind, name, matches in holders:
                tier = "fut" if kind in ("ref", "past", "base") else "hid"
                remedy = git_remedy(kind, name) + (f" First: {git_remedy('alternate', '')}" if borrows else "")
                yield Finding(tier, kind, place, name, _sorted([matches]), remedy)
        elif holders:
            path = re.split(f"{INSIDE}/|: object ", place)[0]
            kind = "bundle" if store.is_file or is_inside else "repository"
            names = [holder.name for holder in holders]
            within = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
            tier = "hid" if own and f"{path}/".startswith(f"{own}/") else "scan"
            yield Finding(tier, kind, path, within, _sorted(holder.matches for holder in holders), git_remedy(kind, ""))


def _sorted(groups: Iterable[Iterable[LeakMatch]]) -> tuple[LeakMatch, ...]:
    return tuple(sorted({match for group in groups for match in group}))


def is_repository(folder: str) -> bool:
    return os.path.lexists(f"{folder}/.git") or all(os.path.lexists(f"{folder}/{name}") for name in ("HEAD", "objects"))


def add_folder(sweep: AuditSweep, root: str, skip: Callable[[str], bool]) -> None:
    """Add `root` and, if it is a repository, the git folders elsewhere that git would read for it."""
    sweep.root, is_checkout = root.rstrip("/"), is_repository(root)

    def locate(name: str) -> str:
        name = os.path.normpath(name)
        return name if is_checkout or _is_under(name, root) else sweep.root + name

    sweep.locate, tops = locate, [root]
    for top in tops:
        _walk(sweep, top, skip)
        for pointer in list(sweep.stores.pointers) if is_checkout else ():
            folder, name = os.path.split(pointer)
            if name in (".git", "commondir", "alternates"):
                start = os.path.dirname(folder) if name == "alternates" else folder
                for named in map(locate, sweep.stores.named_by(pointer, start)):
                    if _is_git_folder(named) and not any(_is_under(named, seen) for seen in tops):
                        tops.append(named)


def read_inside(root: str, path: str) -> bytes | None:
    """The content of a regular file under `root`, unless a link leads to it."""
    place = os.path.join(root, path)
    with suppress(OSError, ValueError):
        if os.path.realpath(place) == place and _is_under(place, root) and os.path.isfile(place):
            with open_quietly(place) as stream:
                return stream.read()
    return None


def _walk(sweep: AuditSweep, top: str, skip: Callable[[str], bool]) -> None:
    kernel = {os.stat(folder).st_dev for folder in ("/proc", "/sys") if os.path.ismount(folder)}
    waiting = [top]
    while waiting:
        place = waiting.pop()
        if skip(place) or place == str(sweep.stores.scratch.parent):
            continue
        try:
            details = os.lstat(place)
            if stat.S_ISDIR(details.st_mode) and details.st_dev not in kernel:
                waiting += (os.path.join(place, name) for name in _names(place))
            elif stat.S_ISREG(details.st_mode) and (sweep.needle or "/objects/" in place or POINTER.search(place)):
                sweep.add_file(place)
            elif stat.S_ISLNK(details.st_mode) and place.endswith(GIT_PARTS):
                target = os.path.join(os.path.dirname(place), os.readlink(place))
                if not _is_under(sweep.locate(target), top):
                    sweep.report.unread.append(Unread(place, "a link out of the audited folder; audit its target too"))
        except OSError as error:
            sweep.report.unread.append(Unread(place, reason(error)))


def _names(folder: str) -> list[str]:
    opened = descriptor(folder, os.O_DIRECTORY)
    try:
        return sorted(os.listdir(opened))
    finally:
        os.close(opened)


def _is_git_folder(folder: str) -> bool:
    is_objects = os.path.basename(folder) == "objects"
    return os.path.isdir(folder) and (is_objects or os.path.isfile(f"{folder}/HEAD"))


def _is_under(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
