"""A folder of things that are built once and shared between processes."""

import hashlib
import json
import os
import re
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
from leakgym.core.resources import naming_limits, remedy_for, suppress_file_errors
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
        """Unlike `open`, it makes and removes nothing."""
        chosen = folder or os.environ.get("LEAKGYM_CACHE") or platformdirs.user_cache_dir("leakgym")
        return cls(Path(chosen).expanduser().resolve() / FORMAT)

    @classmethod
    def open(cls, folder: str | os.PathLike[str] | None = None) -> "Cache":
        cache = cls.at(folder)
        cache._lay_out()
        cache._sweep()
        return cache

    def folder(self, kind: str, key: object, build: Callable[[Path], None]) -> Path:
        """The folder for `key`, which `build` fills unless it stands undamaged."""
        name = f"{kind}-{digest(key)}"
        seal, partial = self._use(name), self.root / "partial" / name
        if not seal.holds():
            with naming_limits(), self.lock(name):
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
    def changing(self, folder: Path) -> Iterator[None]:
        """Meanwhile the caller may change this entry, and then it is sealed as it stands."""
        with naming_limits(), self.lock(folder.name):
            yield
            self._seal(folder.name).write(self.root / "partial" / folder.name)

    def receipt(self, path: Path) -> "Receipt":
        """For the entry that holds `path`, as it stands now."""
        seal = self._use(path.relative_to(self.root).parts[0])
        return Receipt(self, seal, seal.edition())

    def lock(self, name: str) -> FileLock:
        self._lay_out()  # the cache may have been deleted since it was opened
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
        """Store `value` unless another process got there first, and return what now stands."""

        def store(folder: Path) -> None:
            (folder / "value.json").write_text(json.dumps(value))

        with suppress(OSError, SetupError):  # on a full disk the value is as good, and is found again next time
            self.folder(kind, key, store)
        return value if (stored := self.recall(kind, key)) is None else stored

    @property
    def claims(self) -> Path:
        return self.root / "locks" / "claims"

    def stamp(self, name: str) -> Path:
        """An empty file whose time is that of the entry's last use."""
        return self.root / "locks" / f"{name}.used"

    def _use(self, name: str) -> Seal:
        """The claim comes before any look at the entry, which is then either removed already or there to stay."""
        with suppress_file_errors():  # a cache that is read-only or has no locks cannot be pruned
            try:
                claim(self.claims, name)
            except FileNotFoundError:
                self._lay_out()
                claim(self.claims, name)
            self.stamp(name).touch()
        return self._seal(name)

    def _seal(self, name: str) -> Seal:
        return Seal(self.root / "seals" / name, self.root / name)

    def _lay_out(self) -> None:
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            for name in PARTS:
                (self.root / name).mkdir(exist_ok=True)
        except OSError as error:
            advice = remedy_for(error) or ADVICE
            raise SetupError(f"Cannot use {self.root} as the cache: {error.strerror}. {advice}") from error

    def _sweep(self) -> None:
        """Remove what a killed process left half built."""
        for partial in (self.root / "partial").iterdir():
            if ENTRY_NAME.fullmatch(partial.name):
                with suppress(Timeout), self.lock(partial.name).acquire(timeout=0):
                    _remove(partial)


@dataclass(frozen=True)
class Receipt:
    """One build of an entry, which something in use relies on."""

    cache: Cache
    seal: Seal
    edition: object

    def is_current(self) -> bool:
        """Quick, since it looks at none of the entry's files."""
        return self.edition is not None and self.seal.edition() == self.edition

    def is_sound(self) -> bool:
        """Whether that build still stands undamaged. If not, no process takes it for current any more."""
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
