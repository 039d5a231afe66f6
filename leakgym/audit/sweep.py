"""One pass over the files of a folder or an image, and then over the git objects among them."""

import io
import posixpath
import re
import tarfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

from leakgym.audit.contents import HEAD, Search, reason
from leakgym.audit.history import search_history
from leakgym.audit.needle import Needle
from leakgym.audit.objects import Objects
from leakgym.audit.remedies import file_kind, git_remedy
from leakgym.audit.report import INSIDE, Finding, Match, Report, Unread, UnreadableError
from leakgym.audit.stores import LARGEST_POINTER, POINTER, Store, Stores


class Sweep:
    """Places are absolute paths, here or in an image. Until it has a needle, a sweep only collects git folders."""

    def __init__(self, scratch: Path, needle: Needle | None = None) -> None:
        self.needle, self.stores, self.report = needle, Stores(scratch), Report()
        self.hits: dict[str, dict[str, set[Match]]] = {}
        """By file, then by place in it."""
        self.python_files: set[str] = set()
        self.root = ""
        self.locate: Callable[[str], str] = posixpath.normpath
        """Gives the place of a folder that one of git's own files names."""
        self._objects: dict[str, Objects] = {}

    def add(self, place: str, stream: IO[bytes], size: int, source: Path | None = None) -> None:
        """`source` is the file on this machine, if it is one."""
        self._count(place)
        if POINTER.search(place) and size <= LARGEST_POINTER:
            self.stores.pointers[place] = stream.read(size)
            stream = io.BytesIO(self.stores.pointers[place])

        def keep(inner: str, head: bytes, rest: IO[bytes]) -> bool:
            return self.stores.keep(inner, head, rest, source if rest is stream else None)

        if self.needle is None:
            keep(place, stream.read(HEAD), stream)
        elif found := Search(self.needle, self.report.unread, keep).file(place, stream, size):
            self.hits[place] = found

    def add_archive(self, archive: tarfile.TarFile, skip: Callable[[str], bool] = lambda _: False) -> None:
        for member in archive:
            place = posixpath.normpath(f"/{member.name.lstrip('/')}")
            if member.islnk():
                original = posixpath.normpath(f"/{member.linkname.lstrip('/')}")
                self._count(place)
                self.stores.link(place, original)
                if not skip(place) and original in self.hits:
                    inside = self.hits[original].items()
                    self.hits[place] = {place + inner.removeprefix(original): found for inner, found in inside}
            elif member.isfile() and not skip(place) and (stream := archive.extractfile(member)):
                self.add(place, stream, member.size)

    def objects(self, place: str) -> Objects:
        """A git folder's objects, with those that it borrows."""
        if place not in self._objects:
            config = self.stores.pointers.get(f"{place}/config", b"")
            own = self.report.repository
            self._objects[place] = Objects(
                self.stores.new_path(),
                self.lenders(place),
                self.report.unread,
                is_sha256=bool(re.search(rb"(?i)objectformat\s*=\s*sha256", config)),
                lender=self._objects.get(own),
            )
        return self._objects[place]

    def lenders(self, place: str) -> list[Store]:
        """The store at `place`, and those that its alternates lead to."""
        places = [place]
        for borrower in places:
            for name in self.stores.named_by(f"{borrower}/objects/info/alternates", f"{borrower}/objects"):
                lender = self.locate(name).removesuffix("/objects")
                if lender not in self.stores.by_place:
                    self.report.unread.append(Unread(borrower, f"it borrows objects from {name}, which has none here"))
                elif lender not in places:
                    places.append(lender)
        return [self.stores.by_place.get(found, Store(found)) for found in places]

    def git_folders(self) -> list[str]:
        ending = "/objects/info/alternates"
        borrowers = {place.removesuffix(ending) for place in self.stores.pointers if place.endswith(ending)}
        return sorted(self.stores.by_place.keys() | borrowers)

    def finish(self, skip: Callable[[str], bool] = lambda _: False) -> Report:
        """Search the git objects, and return all that was found."""
        report, own = self.report, self.report.repository
        done = {store.place for store in self.lenders(own)[1:]} if own else set()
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

    def lender_findings(self) -> list[Finding]:
        """What the stores that the project borrows from hold by themselves. `finish` counts that as the project's."""
        lenders = self.lenders(self.report.repository)[1:] if self.report.repository else []
        return [finding for store in lenders for finding in self._git_findings(store.place)]

    def _git_findings(self, place: str) -> Iterator[Finding]:
        assert self.needle
        objects, own, store = self.objects(place), self.report.repository, self.lenders(place)[0]
        search = Search(self.needle, self.report.unread, self.stores.keep)
        holders = search_history(objects, self.stores.pointers_of(place), self.report.base, search)
        self.report.objects += len(objects.kinds)
        is_inside = INSIDE + "/" in place or ": object " in place
        if place == own and not is_inside:
            borrows = len(self.lenders(place)) > 1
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

    def _count(self, place: str) -> None:
        self.report.files += 1
        if place.endswith((".py", ".pyc")):
            self.python_files.add(place)


def _sorted(groups: Iterable[Iterable[Match]]) -> tuple[Match, ...]:
    return tuple(sorted({match for group in groups for match in group}))
