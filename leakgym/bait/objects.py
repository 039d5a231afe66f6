"""Make git objects and packs in memory, so that a reset starts no process."""

import hashlib
import io
import os
import struct
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from leakgym.core.exposure import Span
from leakgym.core.files import DIRECTORY, Changes, File, object_id
from leakgym.core.snapshot import Entry, Snapshot

# On a page fault Linux maps up to 64 KiB around the page, and no later read of those pages can be seen.
FAULT_AROUND_BYTES = 1 << 16
EMPTY_BLOCK = b"\0\0\0\xff\xff"  # what zlib writes for a flush
PADDING = EMPTY_BLOCK * (FAULT_AROUND_BYTES // len(EMPTY_BLOCK) + 1)
ZLIB_HEADER_BYTES = 2


@dataclass(frozen=True)
class GitObject:
    kind: str
    content: bytes

    @cached_property
    def id(self) -> str:
        return object_id(self.content, self.kind)

    def loose(self) -> bytes:
        return zlib.compress(b"%s %d\0%s" % (self.kind.encode(), len(self.content), self.content), 1)


@dataclass(frozen=True)
class Pack:
    name: str
    content: bytes
    index: bytes
    spans: dict[str, Span]
    cores: dict[str, Span]
    """Where the content of each padded object lies."""


def make_pack(objects: Sequence[GitObject], padded: Collection[str] = ()) -> Pack:
    """The objects whose ids are in `padded` lie so far from their neighbours that reading those maps none of them."""
    from gitdb.fun import create_pack_object_header, type_to_type_id_map
    from gitdb.pack import IndexWriter

    content, entries = bytearray(struct.pack(">4sLL", b"PACK", 2, len(objects))), IndexWriter()
    spans, cores = {}, {}
    for item in objects:
        header = bytes(create_pack_object_header(type_to_type_id_map[item.kind.encode()], len(item.content)))
        padding, deflate = PADDING * (item.id in padded), zlib.compressobj(1)
        body = deflate.compress(item.content) + (deflate.flush(zlib.Z_SYNC_FLUSH) if padding else b"")
        lead, core = header + body[:ZLIB_HEADER_BYTES] + padding, body[ZLIB_HEADER_BYTES:]
        stored, start = b"".join([lead, core, padding, deflate.flush()]), len(content)
        entries.append(bytes.fromhex(item.id), zlib.crc32(stored), start)
        content += stored
        spans[item.id] = Span(start, len(content), item.id)
        if padding:
            cores[item.id] = Span(start + len(lead), start + len(lead) + len(core), item.id)
    checksum, index = hashlib.sha1(content).digest(), io.BytesIO()
    entries.write(checksum, index.write)
    return Pack(f"pack-{checksum.hex()}", bytes(content + checksum), index.getvalue(), spans, cores)


def make_trees(snapshot: Snapshot, changes: Changes, folder: str = "") -> list[GitObject]:
    """The trees that `changes` alter at and below `folder`, its own last."""
    from git.objects.fun import tree_to_stream

    entries, made = dict(snapshot.trees.get(folder, {})), []
    below: dict[str, dict[str, File | None]] = {}
    for path, file in changes.items():
        name, _, rest = path.partition("/")
        if rest:
            below.setdefault(name, {})[rest] = file
        elif file:
            entries[name] = Entry(file.mode, object_id(file.content))
        else:
            entries.pop(name, None)
    for name, inner in below.items():
        made += make_trees(snapshot, inner, f"{folder}/{name}".lstrip("/"))
        if made[-1].content:
            entries[name] = Entry(DIRECTORY, made[-1].id)
        elif changes.get(name) is None:
            entries.pop(name, None)
    order = sorted(entries, key=lambda name: os.fsencode(name + "/" * (entries[name].mode == DIRECTORY)))
    rows = [(bytes.fromhex(entries[name].object_id), entries[name].mode, os.fsencode(name)) for name in order]
    content = io.BytesIO()
    tree_to_stream(rows, content.write)  # type: ignore[arg-type]
    return [*made, GitObject("tree", content.getvalue())]


def make_commit(
    tree: str, parents: Sequence[str], author: str, time: int, message: str, zone: str = "+0000"
) -> GitObject:
    lines = [f"tree {tree}", *(f"parent {parent}" for parent in parents)]
    lines += [f"{role} {author} {time} {zone}" for role in ("author", "committer")]
    return GitObject("commit", "\n".join([*lines, "", message, ""]).encode(errors="replace"))
