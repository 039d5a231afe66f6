"""Files as git sees them, and sets of changes to them."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

REGULAR = 0o100644
EXECUTABLE = 0o100755
SYMLINK = 0o120000
DIRECTORY = 0o040000
SUBMODULE = 0o160000
NOT_WORK = frozenset(
    {".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", "node_modules"}
)
"""Folders that are no part of a patch."""
SOURCE_ROOTS = ("src", "lib")
"""Folders in which Python projects commonly keep their packages."""
MACHINE_CODE = (b"\x7fELF", b"!<arch>\n", b"\xca\xfe\xba\xbe")
"""The first bytes of ELF files, of static libraries and of Java classes."""


@dataclass(frozen=True)
class File:
    """A file's bytes and git mode. A symlink's bytes are its target."""

    content: bytes
    mode: int = REGULAR

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")

    @property
    def is_binary(self) -> bool:
        return b"\0" in self.content


Changes: TypeAlias = Mapping[str, File | None]
"""New contents by path in the repository; None deletes."""


def object_id(content: bytes, kind: str = "blob") -> str:
    """The id that git gives to an object."""
    return hashlib.sha1(b"%s %d\0%s" % (kind.encode(), len(content), content), usedforsecurity=False).hexdigest()


def installed_path(path: str, pythonpath: Sequence[str]) -> str:
    """Where a file of the repository lies once the project is installed: without a leading `src/`."""
    roots = (f"{root.strip('./')}/" for root in pythonpath)
    return next((path.removeprefix(root) for root in roots if path.startswith(root)), path)


def valid_text(text: str) -> str:
    """`text` without the lone surrogates that undecodable file names leave in it."""
    return text.encode(errors="replace").decode()


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that an agent cannot drive a terminal through it."""
    return "".join(char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in text)


def without_credentials(text: str) -> str:
    """`text` without the user name and password of any URL in it."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)
