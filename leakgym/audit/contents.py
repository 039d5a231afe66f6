"""Search one file or blob, whatever its form: text, compiled code, or archives within archives.

Archives are recognised by their first bytes, since caches store them under names that say nothing.
"""

import bz2
import gzip
import io
import lzma
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, TypeAlias, cast

import zstandard

from leakgym.audit.needle import Needle, is_compiled
from leakgym.audit.patches import BYTE_ORDER_MARKS, as_utf8
from leakgym.audit.report import INSIDE, LeakMatch, Unread, UnreadableError

Opener: TypeAlias = Callable[[], IO[bytes]]
ZIP, GZIP, ZSTD, PIP_CACHE, DEB = b"PK\x03\x04", b"\x1f\x8b\x08", b"\x28\xb5\x2f\xfd", b"cc=4,", b"!<arch>\ndebian"
CLOSED_FORMATS = {b"7z\xbc\xaf\x27\x1c": "7z", b"Rar!\x1a\x07": "RAR", b"\xed\xab\xee\xdb": "RPM", b"hsqs": "SquashFS"}
DAMAGE = (
    *(OSError, EOFError, ValueError, RuntimeError),
    *(zlib.error, lzma.LZMAError, zstandard.ZstdError, tarfile.TarError, zipfile.BadZipFile),
)
DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    GZIP: gzip.open,
    rb"BZh.1AY&SY": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    re.escape(ZSTD): lambda raw: zstandard.ZstdDecompressor().stream_reader(
        raw, read_across_frames=True, closefd=False
    ),
}
IN_MEMORY = 32 << 20
LEAST_BUDGET = 128 << 20
MOST_GROWTH = 100
MEMBER_COST = 2048
HEAD = 4096
PIECE = 16 << 20
OVERLAP = 1 << 20
DEEPEST = 8
VIM_SWAP = b"b0VIM"
MARKS = tuple(BYTE_ORDER_MARKS)
TEXT_NAME = re.compile(r"\.(patch|diff|log|txt|out|orig|rej)$")


class BombError(UnreadableError):
    """An archive unpacks to far more than any ordinary one does."""


@dataclass
class UnpackBudget:
    """How many more bytes may come out of one file, through all the archives nested in it."""

    left: int

    @classmethod
    def for_size(cls, size: int) -> "UnpackBudget":
        return cls(LEAST_BUDGET + MOST_GROWTH * size)

    def spend(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise BombError(f"it unpacks to more than {MOST_GROWTH} times its size")


class _Metered(io.RawIOBase):
    """A stream that replays bytes already read from it, and charges all that it gives to a budget."""

    def __init__(self, head: bytes, rest: IO[bytes], budget: UnpackBudget) -> None:
        self._head, self._rest, self._allowance = head, rest, budget

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, self._head = self._head[: len(buffer)], self._head[len(buffer) :]
        data = data or self._rest.read(min(len(buffer), 1 << 20))
        self._allowance.spend(len(data))
        buffer[: len(data)] = data
        return len(data)


def metered(head: bytes, rest: IO[bytes], budget: UnpackBudget) -> IO[bytes]:
    return io.BufferedReader(_Metered(head, rest, budget))


def unpacker(head: bytes) -> Callable[[IO[bytes]], Iterator[tuple[str, Opener]]] | None:
    """A function that yields the members of a file starting with `head`. A compressed stream has one, unnamed."""
    if head.startswith(ZIP) or (head.startswith((b"#!", PIP_CACHE)) and ZIP + b"\x14\0" in head[:256]):
        return _zip_members
    if head.startswith(PIP_CACHE) and GZIP in head[:64]:
        return partial(_cached_gzip, head.index(GZIP))
    if head[257:262] == b"ustar" and b"\0" in head[:512]:
        return _tar_members
    if head.startswith(DEB):
        return _deb_members
    for magic, decompress in DECOMPRESSORS.items():
        if re.match(magic, head):
            return partial(_decompressed, decompress)
    for magic, name in CLOSED_FORMATS.items():
        if head.startswith(magic) and b"\0" in head:
            raise UnreadableError(f"{name} archives are not opened; unpack it and audit the result")
    return None


def _decompressed(open_stream: Callable[[IO[bytes]], Any], stream: IO[bytes]) -> Iterator[tuple[str, Opener]]:
    yield "", partial(open_stream, stream)


def _cached_gzip(start: int, stream: IO[bytes]) -> Iterator[tuple[str, Opener]]:
    """Older pips store a download between a header and the response's fields."""
    size = stream.read(start)[-4:]
    width = 2 if size[1:2] == b"\xc5" else 1 if size[2:3] == b"\xc4" else 4  # MessagePack's bin 16, 8 and 32
    yield "", partial(io.BytesIO, stream.read(min(int.from_bytes(size[-width:]), LEAST_BUDGET)))


def _zip_members(stream: IO[bytes]) -> Iterator[tuple[str, Opener]]:
    with tempfile.SpooledTemporaryFile(IN_MEMORY) as seekable:
        shutil.copyfileobj(stream, seekable)
        with zipfile.ZipFile(seekable) as archive:
            for member in archive.infolist():
                if member.file_size:
                    yield member.filename, partial(archive.open, member)


def _tar_members(stream: IO[bytes]) -> Iterator[tuple[str, Opener]]:
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            if member.isfile():
                yield member.name, cast(Opener, partial(archive.extractfile, member))


def _deb_members(stream: IO[bytes]) -> Iterator[tuple[str, Opener]]:
    stream.read(8)
    while header := stream.read(60):
        size = int(header[48:58])
        if not 0 <= size <= LEAST_BUDGET:
            raise UnreadableError("the package is too large; unpack it and audit the result")
        yield header[:16].decode(errors="replace").strip(" /"), partial(io.BytesIO, stream.read(size))
        stream.read(size % 2)


@dataclass
class ContentSearch:
    """Searches content for the needle. `keep` sees every file first, and takes those that only git can read."""

    needle: Needle
    unread: list[Unread]
    keep: Callable[[str, bytes, IO[bytes]], bool]

    def file(self, place: str, stream: IO[bytes], size: int, *, is_past: bool = False) -> dict[str, set[LeakMatch]]:
        """The matches by place: the file's own, or its members'."""
        found: dict[str, set[LeakMatch]] = {}
        try:
            for inner, matches in self._search(place, stream, UnpackBudget.for_size(size), 0, is_past):
                if matches:
                    found.setdefault(inner, set()).update(matches)
        except (UnreadableError, *DAMAGE) as error:
            self.unread.append(Unread(place, reason(error)))
        return found

    def _search(
        self, place: str, stream: IO[bytes], budget: UnpackBudget, depth: int, is_past: bool
    ) -> Iterator[tuple[str, set[LeakMatch]]]:
        head, name = stream.read(HEAD), place.rpartition("/")[2]
        if self.keep(place, head, stream):
            return
        members = unpacker(head)
        is_text = b"\0" not in head or head.startswith(MARKS) or bool(TEXT_NAME.search(name))
        if self.needle.binaries and (members or not is_text):
            head += stream.read(PIECE)
            yield place, self.needle.in_binary(head)
        if members:
            if depth == DEEPEST:
                raise BombError(f"it nests archives more than {DEEPEST} deep")
            for member, open_member in members(metered(head, stream, budget)):
                inner = f"{place}{INSIDE}/{member.removeprefix('./')}" if member else place
                budget.spend(MEMBER_COST)
                try:
                    yield from self._search(inner, metered(b"", open_member(), budget), budget, depth + 1, is_past)
                except BombError:
                    raise
                except (UnreadableError, *DAMAGE) as error:
                    self.unread.append(Unread(inner, reason(error)))
        elif is_compiled(head):
            yield place, self.needle.in_compiled(head + stream.read(PIECE))
        elif head.startswith(VIM_SWAP):
            yield place, self.needle.in_text(_swapped_text(head + stream.read(PIECE)), name)
        elif is_text:
            piece = as_utf8(head + stream.read(PIECE) if len(head) >= HEAD else head)
            yield place, self.needle.in_text(piece, name, is_past=is_past)
            while len(head) >= HEAD and (more := stream.read(PIECE)):
                piece = piece[-OVERLAP:] + more
                yield place, self.needle.in_text(piece, name, is_past=is_past)


def reason(error: BaseException) -> str:
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _swapped_text(content: bytes) -> bytes:
    """Vim fills each block of a swap file from its end, and ends each line with a zero."""
    blocks = []
    for start in range(HEAD, len(content), HEAD):
        if content[start : start + 2] == b"ad":
            first, last = (int.from_bytes(content[at : at + 4], "little") for at in (start + 8, start + 12))
            blocks.append(b"\n".join(reversed(content[start + first : start + min(last, 16 * HEAD)].split(b"\0"))))
    return b"\n".join(blocks)
