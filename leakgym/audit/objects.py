"""Collect the git folders that a sweep comes across, and read their objects.

Git is never pointed at an audited folder. It reads the objects through an empty repository of ours, so that no audited
config, hook or filter has a say.
"""

import os
import posixpath
import re
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import IO, NamedTuple

from leakgym.audit.report import Unread, UnreadableError
from leakgym.core.gitcmd import NO_USER_CONFIG, git, tree_entries

OBJECT = re.compile(r"(.*?)(?:/objects)?(?:/[^/]*incoming[^/]*)?/([0-9a-f]{2}/(?:[0-9a-f]{38}|[0-9a-f]{62}))", re.S)
PACKED = re.compile(r"(.*?)(?:/objects)?/pack/([^/]+\.(?:pack|idx))", re.S)
POINTER = re.compile(
    r"/([A-Z_]*HEAD|AUTO_MERGE|packed-refs|index|sharedindex\.\w+|config|commondir|info/alternates|\.git)$"
    r"|/(refs|reftable|rebase-merge|rebase-apply|sequencer|lost-found)/"
)
BUNDLE = (b"# v2 git bundle\n", b"# v3 git bundle\n")
PACK = (b"PACK\0\0\0\2", b"PACK\0\0\0\3")
LARGEST_POINTER = 64 << 20
LARGEST_OBJECT = 256 << 20
GIT_SECONDS = 1800


@dataclass
class ObjectStore:
    """One folder of git objects, or one bundle or stray pack. Its values are files that are safe to open."""

    place: str
    loose: dict[str, Path] = field(default_factory=dict)
    packs: dict[str, Path] = field(default_factory=dict)
    """Packs and their indexes, by name."""
    is_file: bool = False


class GitFolders:
    """The git files that a sweep came across. Files on this machine are linked, and streamed ones are copied."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.by_place: dict[str, ObjectStore] = {}
        self.pointers: dict[str, bytes] = {}
        """The files that may name objects or other git folders."""
        self._kept: dict[str, Path] = {}
        self._made = 0

    def new_path(self) -> Path:
        self._made += 1
        return self.scratch / str(self._made)

    def keep(self, place: str, head: bytes, rest: IO[bytes], source: Path | None = None) -> bool:
        """Take the file if it holds git objects."""
        is_loose = head[:1] == b"x" and int.from_bytes(head[:2]) % 31 == 0 and OBJECT.fullmatch(place)
        if not (is_loose or head.startswith(BUNDLE + PACK) or (place.endswith(".idx") and PACKED.fullmatch(place))):
            return False
        if source is None:
            source = self.new_path()
            with source.open("wb") as copy:
                copy.write(head)
                shutil.copyfileobj(rest, copy)
        self._file(place, source)
        return True

    def link(self, place: str, original: str) -> None:
        """Note a hard link, such as `git clone` makes of a local repository's objects."""
        if original in self._kept:
            self._file(place, self._kept[original])
        elif original in self.pointers:
            self.pointers[place] = self.pointers[original]

    def places_in(self, folder: str) -> set[str]:
        """The files that hold a store's objects."""
        store = self.by_place.get(folder, ObjectStore(folder))
        sources = {*store.loose.values(), *store.packs.values()}
        return {place for place, source in self._kept.items() if source in sources and place.startswith(f"{folder}/")}

    def pointers_of(self, folder: str) -> Iterator[tuple[str, bytes]]:
        """A git folder's pointer files by their names in it, without those of its submodules."""
        for place, content in self.pointers.items():
            if place.startswith(f"{folder}/") and not place.startswith(f"{folder}/modules/"):
                yield place[len(folder) + 1 :], content

    def named_by(self, pointer: str, start: str) -> list[str]:
        """The folders that an alternates, commondir or .git file names; relative ones count from `start`."""
        lines = os.fsdecode(self.pointers.get(pointer, b"")).splitlines()
        names = (line.removeprefix("gitdir:").strip() for line in lines if line.strip() and line[0] != "#")
        return [name if name.startswith("/") else posixpath.join(start, name) for name in names]

    def _file(self, place: str, source: Path) -> None:
        self._kept[place] = source
        if match := OBJECT.fullmatch(place):
            self.by_place.setdefault(match[1], ObjectStore(match[1])).loose[match[2]] = source
        elif match := PACKED.fullmatch(place):
            self.by_place.setdefault(match[1], ObjectStore(match[1])).packs[match[2]] = source
        else:
            self.by_place[place] = ObjectStore(place, packs={"stray.pack": source}, is_file=True)


class CommitLinks(NamedTuple):
    tree: str
    parents: list[str]


class GitObjects:
    """The objects of some stores. `alternate` completes thin packs, such as a bundle's, and is not listed."""

    def __init__(
        self,
        folder: Path,
        stores: Sequence[ObjectStore],
        unread: list[Unread],
        sha: str,
        alternate: "GitObjects | None",
    ) -> None:
        self.folder, self.place, self.unread = folder, stores[0].place, unread
        self._env = {"PATH": os.environ.get("PATH", os.defpath), "GIT_DIR": str(folder), **NO_USER_CONFIG}
        git(folder.parent, "init", "--bare", "--template=", f"--object-format={sha}", folder.name)
        for name, source in {name: source for store in stores for name, source in store.loose.items()}.items():
            (folder / "objects" / name[:2]).mkdir(exist_ok=True)
            (folder / "objects" / name).symlink_to(source)
        packs = [(store, name) for store in stores for name in store.packs if name.endswith(".pack")]
        for number, (store, name) in enumerate(packs):
            if index := store.packs.get(f"{name[:-4]}idx"):
                (folder / f"objects/pack/pack-{number}.pack").symlink_to(store.packs[name])
                (folder / f"objects/pack/pack-{number}.idx").symlink_to(index)
            else:
                self._index(store.place, store.packs[name], alternate)

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Every object's type, in the order that is quickest to read."""
        kinds = {}
        for row in self.git("cat-file", "--batch-all-objects", "--unordered", "--batch-check").splitlines():
            identity, kind, *size = row.decode().split()
            if size and int(size[0]) <= LARGEST_OBJECT:
                kinds[identity] = kind
            else:
                self.unread.append(Unread(f"{self.place}: object {identity}", "too large" if size else "damaged"))
        return kinds

    @cached_property
    def commits(self) -> dict[str, CommitLinks]:
        commits = {}
        for identity, content in self.read(self.of_kind("commit")):
            fields = [line.partition(" ") for line in content.partition(b"\n\n")[0].decode("latin-1").split("\n")]
            commits[identity] = CommitLinks(fields[0][2], [value for key, _, value in fields if key == "parent"])
        return commits

    def of_kind(self, kind: str) -> list[str]:
        return [identity for identity, found in self.kinds.items() if found == kind]

    def ancestors(self, commit: str) -> list[str]:
        """`commit` and its past, nearest first, as far as it is here."""
        found = [commit] if commit in self.commits else []
        seen = set(found)
        for identity in found:
            parents = [parent for parent in self.commits[identity].parents if parent in self.commits]
            found += [parent for parent in parents if parent not in seen]
            seen.update(parents)
        return found

    def names(self, trees: Iterable[str]) -> dict[str, str]:
        """A path for each object in `trees`."""
        given = "".join(f"{tree}\n" for tree in trees if tree in self.kinds).encode()
        rows = self.git("rev-list", "--objects", "--missing=allow-any", "--stdin", given=given) if given else b""
        return {identity: path for identity, _, path in (row.partition(" ") for row in os.fsdecode(rows).split("\n"))}

    def files(self, commit: str) -> dict[str, str]:
        """The id of each regular file in a commit, by path."""
        entries = tree_entries(os.fsdecode(self.git("ls-tree", "-r", "-z", commit)))
        return {path: entry.object_id for path, entry in entries.items() if stat.S_ISREG(entry.mode)}

    def read(self, identities: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """Git gives up at a damaged object, so start it again after each."""
        done = 0
        while done < len(identities):
            with tempfile.TemporaryFile() as wanted:
                wanted.write("".join(f"{identity}\n" for identity in identities[done:]).encode())
                wanted.seek(0)
                command = ["git", "cat-file", "--batch", "--buffer"]
                with Popen(command, stdin=wanted, stdout=PIPE, stderr=DEVNULL, env=self._env, cwd="/") as process:
                    assert process.stdout
                    while len(header := process.stdout.readline().split()) == 3:
                        content = process.stdout.read(int(header[2]))
                        if process.stdout.read(1) != b"\n":
                            break
                        yield identities[done], content
                        done += 1
            if done < len(identities):
                self.unread.append(Unread(f"{self.place}: object {identities[done]}", "damaged or absent"))
                done += 1

    def git(self, *arguments: str, given: bytes = b"") -> bytes:
        """Git's output. If it complains, the store is also listed as not read."""
        try:
            ended = subprocess.run(
                ["git", *arguments], input=given, capture_output=True, env=self._env, cwd="/", timeout=GIT_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise UnreadableError(f"git {arguments[0]} took more than {GIT_SECONDS} seconds") from None
        if ended.returncode or b"error: " in ended.stderr:  # a damaged pack is an error with the status 0
            words = ended.stderr.decode(errors="replace").replace(str(self.folder), "").strip().partition("\n")[0]
            self.unread.append(Unread(self.place, f"git {arguments[0]} says: {words}"))
        return ended.stdout

    def _index(self, place: str, source: Path, alternate: "GitObjects | None") -> None:
        """Take in a bundle, or a pack that has no index."""
        borrowing = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{alternate.folder}/objects"'} if alternate else {}
        with open_quietly(source) as stream:
            start = 0
            if stream.readline(len(BUNDLE[0])) in BUNDLE:
                while stream.readline().strip():  # the pack follows the first empty line
                    pass
                start = stream.tell()
            os.lseek(stream.fileno(), start, os.SEEK_SET)
            command = ["git", "index-pack", "--stdin", "--fix-thin"]
            ended = subprocess.run(command, stdin=stream, capture_output=True, env=self._env | borrowing, cwd="/")
        if ended.returncode:
            self.unread.append(Unread(place, f"git index-pack says: {ended.stderr.decode(errors='replace').strip()}"))


def open_quietly(path: str | Path) -> IO[bytes]:
    return open(descriptor(path, 0), "rb")


def descriptor(path: str | Path, flags: int) -> int:
    """Open without following a link, waiting for a pipe or, where the kernel lets us, setting the access time."""
    flags |= os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        return os.open(path, flags | os.O_NOATIME)
    except PermissionError:
        return os.open(path, flags)
