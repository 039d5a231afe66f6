"""A folder of things that are built once and shared between processes."""

import hashlib
import json
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock, Timeout

from leakgym.core.claims import claim
from leakgym.core.errors import SetupError
from leakgym.core.resources import explain_resource_errors, remedy_for, suppress_file_errors
from leakgym.core.seals import Seal

FORMAT = "v2"
PARTS = ("partial", "seals", "locks")
ENTRY_NAME = re.compile(r"[\w-]+-[0-9a-f]{24}")
ADVICE = "Set cache_dir or LEAKGYM_CACHE to a folder that you can write to."


@dataclass(frozen=True)
class Cache:
    """Entries appear whole or not at all, and one that is damaged is built again.

    An entry that a process has asked for is not pruned while that process lives.
    """

    root: Path

    @classmethod
    def at(cls, folder: str | os.PathLike[str] | None = None) -> "Cache":
        """Name a cache without creating or cleaning anything in it."""
        chosen = folder or os.environ.get("LEAKGYM_CACHE") or platformdirs.user_cache_dir("leakgym")
        return cls(Path(chosen).expanduser().resolve() / FORMAT)

    @classmethod
    def open(cls, folder: str | os.PathLike[str] | None = None) -> "Cache":
        cache = cls.at(folder)
        cache._make_folders()
        cache._remove_partial_builds()
        return cache

    def folder(self, kind: str, key: object, build: Callable[[Path], None]) -> Path:
        """The folder for `key`. `build` fills it if it is absent or damaged."""
        name = f"{kind}-{digest(key)}"
        seal, partial = self._use(name), self.root / "partial" / name
        if not seal.holds():
            with explain_resource_errors(), self.lock(name):
                if not seal.holds():
                    for stale in (seal.path, partial):
                        _remove(stale)
                    partial.mkdir()
                    try:
                        build(partial)
                        _remove(seal.folder)
                        partial.rename(seal.folder)
                    finally:
                        _remove(partial)
                    seal.write(partial)
        return seal.folder

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder that the next user of the cache removes if this process is killed."""
        folder = self.root / "partial" / f"scratch-{secrets.token_hex(12)}"
        with explain_resource_errors(), self.lock(folder.name) as lock:
            try:
                folder.mkdir()
                yield folder
            finally:
                _remove(folder)
                _remove(Path(lock.lock_file))

    @contextmanager
    def changing(self, folder: Path) -> Iterator[None]:
        """Let the caller change this entry under its lock, and record its new checksums afterwards."""
        with explain_resource_errors(), self.lock(folder.name):
            yield
            self._seal(folder.name).write(self.root / "partial" / folder.name)

    def receipt(self, path: Path) -> "Receipt":
        """A receipt for the current build of the entry that contains `path`."""
        seal = self._use(path.relative_to(self.root).parts[0])
        return Receipt(self, seal, seal.edition())

    def lock(self, name: str) -> FileLock:
        self._make_folders()  # the cache may have been deleted since it was opened
        return FileLock(self.root / "locks" / name)

    def recall(self, kind: str, key: object) -> Any:
        """What `remember` stored, or None."""
        name = f"{kind}-{digest(key)}"
        if not self._seal(name).edition():
            return None
        seal = self._use(name)
        with suppress_file_errors(), suppress(ValueError):
            return json.loads((seal.folder / "value.json").read_bytes()) if seal.holds() else None
        return None

    def remember(self, kind: str, key: object, value: object) -> Any:
        """Store `value` unless another process got there first, and return the stored value."""

        def store(folder: Path) -> None:
            (folder / "value.json").write_text(json.dumps(value))

        with suppress(OSError, SetupError):  # on a full disk the value is simply computed again next time
            self.folder(kind, key, store)
        return value if (stored := self.recall(kind, key)) is None else stored

    @property
    def claims(self) -> Path:
        return self.root / "locks" / "claims"

    def stamp(self, name: str) -> Path:
        """An empty file whose time is that of the entry's last use."""
        return self.root / "locks" / f"{name}.used"

    def _use(self, name: str) -> Seal:
        """Claim the entry before looking at it, so that it cannot be pruned between the look and the use."""
        with suppress_file_errors():  # a cache that is read-only or has no locks cannot be pruned
            try:
                claim(self.claims, name)
            except FileNotFoundError:
                self._make_folders()
                claim(self.claims, name)
            self.stamp(name).touch()
        return self._seal(name)

    def _seal(self, name: str) -> Seal:
        return Seal(self.root / "seals" / name, self.root / name)

    def _make_folders(self) -> None:
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            for name in PARTS:
                (self.root / name).mkdir(exist_ok=True)
        except OSError as error:
            advice = remedy_for(error) or ADVICE
            raise SetupError(f"Cannot use {self.root} as the cache: {error.strerror}. {advice}") from error

    def _remove_partial_builds(self) -> None:
        """A killed process leaves its build half done."""
        for partial in (self.root / "partial").iterdir():
            if ENTRY_NAME.fullmatch(partial.name):
                with suppress(Timeout), self.lock(partial.name).acquire(timeout=0):
                    _remove(partial)


@dataclass(frozen=True)
class Receipt:
    """Lets a long-lived user of an entry check that the build it relies on is still there."""

    cache: Cache
    seal: Seal
    edition: object

    def is_current(self) -> bool:
        """Whether the entry has not been removed or rebuilt. This is quick, since it reads no file of the entry."""
        return self.edition is not None and self.seal.edition() == self.edition

    def is_sound(self) -> bool:
        """Whether the build is also undamaged. A damaged one is invalidated for every process."""
        if self.seal.holds() and self.is_current():
            self.cache._use(self.seal.folder.name)  # a long run asks for its folders only once
            return True
        with suppress(OSError, SetupError), self.cache.lock(self.seal.folder.name):
            if self.is_current():
                _remove(self.seal.path)
        return False


def digest(key: object) -> str:
    return hashlib.sha256(ascii(key).encode()).hexdigest()[:24]


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
