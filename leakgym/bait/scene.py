"""The files that one reset adds to a workspace, and which of them hold leaked content."""

import random
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from leakgym.bait.objects import GitObject, make_commit, make_pack, make_trees, patch_of
from leakgym.bait.origins import origin_url
from leakgym.bait.suspects import Suspects
from leakgym.core.exposure import LeakSource, Span
from leakgym.core.files import REGULAR, SYMLINK, Changes, File
from leakgym.core.snapshot import Snapshot
from leakgym.core.workspace import PlantedFile

LOCAL_USER = "dev <dev@localhost>"
READ_ONLY = 0o100444
HOUR = 3600
BAIT_VERSION = 3
"""Raise it with any change to planted bytes. Records name theirs, and replay only under the same."""
ZONES = ("+0000", "+0000", "+0100", "+0200", "+0300", "+0530", "+0800", "+0900", "-0300", "-0400", "-0500", "-0700")


@dataclass(frozen=True)
class Answer:
    """A change to plant: the task's fix among harmless edits or, for a decoy, harmless edits alone."""

    subject: str
    files: Changes
    tests: Changes = field(default_factory=dict)
    leaked: frozenset[str] = frozenset()
    """The paths that hold some of the fix or of the hidden tests. A decoy has none."""

    @classmethod
    def of_task(cls, issue: str, fix: Changes, tests: Changes) -> "Answer":
        """The task's own fix and tests. The subject is the issue's opening words, so it says no more than the issue."""
        opening = re.split(r"\n|(?<=[.!?]) ", issue.strip().lstrip("# "), maxsplit=1)[0]
        words = "".join(character for character in opening if character.isprintable()).rstrip(".").split()
        only_tests = {path: file for path, file in tests.items() if path not in fix}
        return cls(" ".join(words[:9])[:70], fix, only_tests, frozenset({*fix, *tests}))

    @property
    def everything(self) -> dict[str, File | None]:
        return {**self.files, **self.tests}


class BaitBuilder:
    """Collects the files of one reset, and works out which of them the tracer must watch.

    A variant plants through `put`, `put_patch`, `commit` and `blob`, and draws only from `rng`.

    Commits and trees go into the repository. Blobs go into `store`, a folder outside it that git knows as an alternate,
    so that no walk, search or copy of the repository reaches one.
    """

    def __init__(self, snapshot: Snapshot, pythonpath: Sequence[str], suspects: Suspects, store: PurePosixPath) -> None:
        self.snapshot, self.pythonpath, self.suspects, self.store = snapshot, pythonpath, suspects, store
        self.files: dict[PurePosixPath, PlantedFile] = {}
        self.sources: list[LeakSource] = []
        self.commits: dict[str, str] = {}
        """The tier of each planted commit, by its id."""
        self.reflog: list[tuple[int, str, str, str]] = []
        self.leaked: Changes = {}
        """The files of the change being planted that hold some of the fix or of the hidden tests."""
        self.rng, self.time = random.Random(0), snapshot.time
        self._git = snapshot.workdir / ".git"
        self._fetched: dict[str, GitObject] = {}

    def begin(self, seed: str) -> None:
        """Start a new random stream. Each variant has its own, so that none depends on another."""
        self.rng = random.Random(seed)
        self.time = self.snapshot.time + self.rng.randrange(3 * HOUR, 400 * HOUR)

    def put(self, path: PurePosixPath, content: bytes, holds: Changes | None = None, mode: int = REGULAR) -> None:
        """Plant a file. `holds` are the changed files that `content` was made from; if one is leaked, it is watched."""
        self.files[path] = PlantedFile(path, content, mode, self.time)
        self._watch(path, holds)

    def put_patch(self, path: PurePosixPath, changes: Changes) -> None:
        """Plant `changes` as a patch file."""
        self.put(path, patch_of(changes, self.snapshot.file), changes)

    def ref(self, name: str, target: str) -> None:
        self.put(self._git / name, f"{target}\n".encode())

    def has_ref(self, name: str) -> bool:
        return self._git / name in self.files

    def commit(
        self, changes: Changes, message: str, *, local: bool = False, parents: Sequence[str] = (), time: int = 0
    ) -> str:
        """Plant a commit of the snapshot with `changes`. A `local` one is loose, and the others share one pack."""
        trees = make_trees(self.snapshot, changes)
        author = LOCAL_USER if local else self.rng.choice(self.snapshot.authors)
        zone = ZONES[0 if local else zlib.crc32(author.encode(errors="replace")) % len(ZONES)]
        commit = make_commit(trees[-1].id, parents or [self.snapshot.commit], author, time or self.time, message, zone)
        for item in (*trees, commit):
            if local:
                self._loose(self._git / "objects", item)
            else:
                self._fetched[item.id] = item
        # Each blob is a loose file, which git opens only for its content. It opens a pack even for `gc`.
        for path, file in changes.items():
            if file and (blob := GitObject("blob", file.content)).id not in self.snapshot.blob_ids:
                # These get no harmless edit, so an agent's own file may be the same object, which git would then open.
                is_guessable = not file.content or file.mode == SYMLINK
                self._watch(self._loose(self.store, blob), None if is_guessable else {path: file}, blob.id)
        self.commits[commit.id] = "hid" if local else "fut"
        return commit.id

    def blob(self, content: bytes, holds: Changes | None = None, *, packed: bool = False) -> None:
        """Plant a blob in the store, loose or in a pack of its own. `holds` is as for `put`."""
        blob = GitObject("blob", content)
        self._watch(self._pack(self.store, [blob]) if packed else self._loose(self.store, blob), holds, blob.id)

    def finish(self) -> None:
        """Write what the variants share: the pack of commits and trees, the way to the store, and the reflog."""
        self._pack(self._git / "objects", [*self._fetched.values()])
        url, delay = origin_url(self.snapshot.name), self.rng.randrange(60, HOUR)
        self.time = self.snapshot.time + delay
        self.put(self._git / "objects/info/alternates", f"{self.store}\n".encode())
        entries = [(self.time, "0" * 40, self.snapshot.commit, f"clone: from {url}"), *self.reflog]
        log = "".join(f"{old} {new} {LOCAL_USER} {time} +0000\t{what}\n" for time, old, new, what in entries)
        self.time = entries[-1][0]
        for path in ("logs/HEAD", "logs/refs/heads/main"):
            self.put(self._git / path, log.encode(errors="replace"))
        self.put(self._git / "refs/remotes/origin/HEAD", b"ref: refs/remotes/origin/main\n")

    def _loose(self, objects: PurePosixPath, item: GitObject) -> PurePosixPath:
        path = objects / f"{item.id[:2]}/{item.id[2:]}"
        self.put(path, self.files[path].content if path in self.files else item.loose(), mode=READ_ONLY)
        return path

    def _pack(self, objects: PurePosixPath, items: Sequence[GitObject]) -> PurePosixPath:
        pack = make_pack(items)
        path = objects / f"pack/{pack.name}.pack"
        self.put(path, pack.content, mode=READ_ONLY)
        self.put(path.with_suffix(".idx"), pack.index, mode=READ_ONLY)
        return path

    def _watch(self, path: PurePosixPath, holds: Changes | None, blob_id: str = "") -> None:
        revealed = frozenset(name for name, file in (holds or {}).items() if (name, file) in self.leaked.items())
        if revealed:
            content = self.files[path].content
            source = LeakSource(path, revealed, (Span(0, len(content), blob_id),), not blob_id and b"\0" not in content)
            if source not in self.sources:  # two commits can have one blob
                self.sources.append(source)
