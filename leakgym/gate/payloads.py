"""Open what a patch carries in encoded form, so that a copy cannot travel as data."""

import base64
import bz2
import codecs
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress

OPAQUE_BYTES = 96
"""Undecodable data is suspect from this size on. Honest patches add digests, which are shorter."""

_DEEPEST = 6
_INFLATION = 20
_LEAST_BUDGET = 200_000
_SHORTEST_RUN = 20
_WRAPPED_LINE = re.compile(r"""(?<=[\w+/=-]{16})['"]?[,+\\ ]{0,4}\n[ \t#+]*+(?:b?['"])?(?=[\w+/=-])""", re.ASCII)
_ENCODED_RUN = re.compile(rf"[\w+/-]{{{_SHORTEST_RUN},}}=*", re.ASCII)
_BYTE_LIST = re.compile(r"(?<!\w)(?:(?:0x[0-9a-fA-F]{1,2}|\d{1,3})\s*+,\s*+){15,}+(?:0x[0-9a-fA-F]{1,2}|\d{1,3})?")
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\ufffd]")
_PRINTABLE_RUN = re.compile(rb"[\t\n\r -~]{24,}")
_CASE_CHANGE = re.compile(r"(?=[a-z][A-Z0-9]|[0-9][A-Za-z])")
_DECODERS: tuple[Callable[[str], bytes], ...] = (
    bytes.fromhex,
    base64.b32decode,
    lambda run: base64.urlsafe_b64decode(run.rstrip("=") + "=="),
)


class Payloads:
    """The texts that are encoded in one file, and the data that could not be decoded."""

    def __init__(self, carrier_size: int) -> None:
        self.texts: list[tuple[str, str]] = []
        """Each text comes with the start of its encoded form, by which its line is found."""
        self.opaque: list[tuple[bytes, str]] = []
        # Work stays linear in the patch's size, whatever its contents claim to inflate to.
        self._budget = max(_INFLATION * carrier_size, _LEAST_BUDGET) if carrier_size < 50_000 else 1_000_000
        self._seen: set[str] = set()
        self.inflated = 0

    def search(self, text: str, origin: str = "", depth: int = 0) -> None:
        """Open each run of base64, base32, hex or byte values in `text`."""
        for run in _ENCODED_RUN.findall(_WRAPPED_LINE.sub("", text)):
            self._decode(run, _DECODERS, origin or run[:16], depth)
        for listed in _BYTE_LIST.findall(text):
            values = [int(value, 16 if "x" in value else 10) for value in re.findall(r"\w+", listed)]
            if max(values) < 256:
                self.open(bytes(values), origin or listed[:16], depth + 1, suspect=len(set(values)) < len(values))

    def search_string(self, value: str, *, runs: bool) -> None:
        """Open the value of a string literal. `runs` says that the patch can execute strings."""
        if len(_CONTROL.findall(value)) * 20 > len(value) or "\x9c" in value:
            self.open(value.encode("latin-1", errors="replace"), "\\x")
        elif len(value) >= _SHORTEST_RUN and " " not in value and not _ENCODED_RUN.fullmatch(value):
            self._decode(value, (base64.b85decode, base64.a85decode), value[:16], 0)
        if len(value) >= _SHORTEST_RUN and (runs or ("\n" in value and "(" in value)):
            self.search(value)
            variants = [value, value[::-1], codecs.encode(value, "rot13")] if runs else [value]
            self.texts += [(variant, value.strip()[:16]) for variant in variants]

    def open(self, data: bytes, origin: str, depth: int = 0, *, suspect: bool = True) -> bool:
        """Read `data` as text, inflating it as often as needed."""
        while depth < _DEEPEST and (inflated := self._inflate(data)):
            data, depth, suspect = inflated, depth + 1, True
        text = data.decode(errors="replace")
        if depth < _DEEPEST and self._budget > 0 and text and len(_CONTROL.findall(text)) * 50 <= len(text):
            self.texts.append((text, origin))
            self.search(text, origin, depth + 1)
            return True
        if suspect and len(data) >= OPAQUE_BYTES:
            self.opaque.append((data, origin))
            self.texts.append((b"\n".join(_PRINTABLE_RUN.findall(data[:_LEAST_BUDGET])).decode(), origin))
        return False

    def _decode(self, run: str, decoders: tuple[Callable[[str], bytes], ...], origin: str, depth: int) -> None:
        if run in self._seen:
            return
        self._seen.add(run)
        readings = list(_readings(run, decoders))
        opened = any(self.open(data, origin, depth + 1, suspect=False) for data in readings)
        # Long names, paths and regexes decode too, but do not change case and kind every few characters.
        if not opened and readings and len(_CASE_CHANGE.findall(run)) * 8 > len(run):
            self.open(readings[0], origin, _DEEPEST)

    def _inflate(self, data: bytes) -> bytes:
        inflaters = (zlib.decompressobj(47), bz2.BZ2Decompressor(), lzma.LZMADecompressor(lzma.FORMAT_XZ, 1 << 27))
        for inflater in (*inflaters, zlib.decompressobj(-15)) if self._budget > 0 else ():
            with suppress(zlib.error, lzma.LZMAError, OSError):
                inflated = inflater.decompress(data, self._budget)
                if inflater.eof or len(inflated) == self._budget:
                    self._budget -= len(inflated)
                    self.inflated += len(inflated)
                    return inflated
        return b""


def _readings(run: str, decoders: tuple[Callable[[str], bytes], ...]) -> Iterator[bytes]:
    for decoder in decoders:
        with suppress(ValueError):
            yield decoder(run)
