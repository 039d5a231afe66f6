"""Store each file of the cached environments once, by hard links.

A repository's files are never shared between commits: a file's count of links would tell which ones a fix changes.
"""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from leakgym.core.cache import Cache


def regular_files(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        yield from (path for name in names if not (path := Path(parent, name)).is_symlink() and path.is_file())


def open_to_all(folder: Path) -> None:
    """Give the usual permissions, whatever the umask was or a build has set."""
    for path in [folder, *folder.rglob("*")]:
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)


def share(folder: Path, cache: Cache) -> None:
    """Replace each file by a link to an equal one that the cache already has."""
    store = cache.folder("files", None, lambda _: None)
    for path in regular_files(folder):
        content, mode = path.read_bytes(), path.stat().st_mode
        stored, draft = store / f"{hashlib.sha256(content).hexdigest()[:32]}-{mode:o}", store / secrets.token_hex(8)
        with suppress(OSError):  # a file system limits the links to one file
            is_stored = stored.exists() and stored.stat().st_mode == mode and stored.read_bytes() == content
            source, place = (stored, path) if is_stored else (path, stored)
            draft.hardlink_to(source)
            draft.replace(place)
