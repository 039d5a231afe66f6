"""Make git objects and packs in memory, so that a reset starts no process."""

import hashlib
import os
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate

from leakgym.core.files import DIRECTORY, Changes, File, object_id
from leakgym.core.snapshot import Entry, Snapshot


@dataclass(frozen=True)
class GitObject:
    kind: str
    content: bytes

    @cached_property
    def id(self) -> str:
        return object_id(self.content, self.kind)

    def loose(self) -> bytes:
        """With no search for repeats: it is quicker, and code grows the file as much as a comment does."""
        packer = zlib.compressobj(1, strategy=zlib.Z_HUFFMAN_ONLY)
        return packer.compress(b"%s %d\0%s" % (self.kind.encode(), len(self.content), self.content)) + packer.flush()


@dataclass(frozen=True)
class Pack:
    name: str
    content: bytes
    index: bytes


def make_pack(objects: Sequence[GitObject]) -> Pack:
    from gitdb.fun import create_pack_object_header, type_to_type_id_map

    content, entries = bytearray(struct.pack(">4sLL", b"PACK", 2, len(objects))), []
    for item in objects:
        header = bytes(create_pack_object_header(type_to_type_id_map[item.kind.encode()], len(item.content)))
        stored = header + zlib.compress(item.content, 1)
        entries.append((bytes.fromhex(item.id), zlib.crc32(stored), len(content)))
        content += stored
    checksum = hashlib.sha1(content).digest()
    return Pack(f"pack-{checksum.hex()}", bytes(content + checksum), _pack_index(sorted(entries), checksum))


def _pack_index(entries: list[tuple[bytes, int, int]], checksum: bytes) -> bytes:
    """Version 2, for a pack under 2 GiB. gitdb's writer, and GitPython's for trees, took a third of a reset."""
    fanout = [0] * 256
    for identity, _, _ in entries:
        fanout[identity[0]] += 1
    numbers = [entry[column] for column in (1, 2) for entry in entries]
    index = struct.pack(">4s257L", b"\xfftOc", 2, *accumulate(fanout)) + b"".join(entry[0] for entry in entries)
    index += struct.pack(f">{len(numbers)}L", *numbers) + checksum
    return index + hashlib.sha1(index).digest()


def make_trees(snapshot: Snapshot, changes: Changes, folder: str = "") -> list[GitObject]:
    """The trees that `changes` alter at and below `folder`, its own last."""
    rows, made = dict(_tree_rows(snapshot, folder)), []
    below: dict[str, dict[str, File | None]] = {}
    for path, file in changes.items():
        name, _, rest = path.partition("/")
        if rest:
            below.setdefault(name, {})[rest] = file
        elif file:
            rows[name] = _tree_row(name, Entry(file.mode, object_id(file.content)))
        else:
            rows.pop(name, None)
    for name, inner in below.items():
        made += make_trees(snapshot, inner, f"{folder}/{name}".lstrip("/"))
        if made[-1].content:
            rows[name] = _tree_row(name, Entry(DIRECTORY, made[-1].id))
        elif changes.get(name) is None:
            rows.pop(name, None)
    return [*made, GitObject("tree", b"".join([row for _, row in sorted(rows.values())]))]


@lru_cache(maxsize=1024)
def _tree_rows(snapshot: Snapshot, folder: str) -> dict[str, tuple[bytes, bytes]]:
    return {name: _tree_row(name, entry) for name, entry in snapshot.trees.get(folder, {}).items()}


def _tree_row(name: str, entry: Entry) -> tuple[bytes, bytes]:
    """What git sorts an entry by, and its bytes."""
    spelled = os.fsencode(name)
    return spelled + b"/" * (entry.mode == DIRECTORY), b"%o %s\0%s" % (
        entry.mode,
        spelled,
        bytes.fromhex(entry.object_id),
    )


def make_commit(
    tree: str, parents: Sequence[str], author: str, time: int, message: str, zone: str = "+0000"
) -> GitObject:
    lines = [f"tree {tree}", *(f"parent {parent}" for parent in parents)]
    lines += [f"{role} {author} {time} {zone}" for role in ("author", "committer")]
    return GitObject("commit", "\n".join([*lines, "", message, ""]).encode(errors="replace"))
