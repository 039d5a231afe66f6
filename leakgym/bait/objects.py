"""Make git objects, packs and patches in memory, so that a reset starts no process."""

import hashlib
import os
import re
import struct
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate

from rapidfuzz.distance import Postfix, Prefix

from leakgym.core.diffs import CONTEXT, unified_diff
from leakgym.core.files import DIRECTORY, Changes, File, object_id
from leakgym.core.snapshot import Snapshot, TreeEntry

HUNK = re.compile(r"^@@ -(\d+)(,\d+) \+(\d+)", re.MULTILINE)


@dataclass(frozen=True)
class GitObject:
    kind: str
    content: bytes

    @cached_property
    def id(self) -> str:
        return object_id(self.content, self.kind)

    def loose(self) -> bytes:
        """A loose object. Huffman-only compression is quicker, and makes code and comments weigh the same."""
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
    """A version 2 index, for a pack under 2 GiB. gitdb's writer, and GitPython's for trees, took a third of a reset."""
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
            rows[name] = _tree_row(name, TreeEntry(file.mode, object_id(file.content)))
        else:
            rows.pop(name, None)
    for name, inner in below.items():
        made += make_trees(snapshot, inner, f"{folder}/{name}".lstrip("/"))
        if made[-1].content:
            rows[name] = _tree_row(name, TreeEntry(DIRECTORY, made[-1].id))
        elif changes.get(name) is None:
            rows.pop(name, None)
    return [*made, GitObject("tree", b"".join([row for _, row in sorted(rows.values())]))]


@lru_cache(maxsize=1024)
def _tree_rows(snapshot: Snapshot, folder: str) -> dict[str, tuple[bytes, bytes]]:
    return {name: _tree_row(name, entry) for name, entry in snapshot.trees.get(folder, {}).items()}


def _tree_row(name: str, entry: TreeEntry) -> tuple[bytes, bytes]:
    """What git sorts an entry by, and its bytes."""
    spelled = os.fsencode(name)
    sort_key = spelled + b"/" if entry.mode == DIRECTORY else spelled
    return sort_key, b"%o %s\0%s" % (entry.mode, spelled, bytes.fromhex(entry.object_id))


def make_commit(
    tree: str, parents: Sequence[str], author: str, time: int, message: str, zone: str = "+0000"
) -> GitObject:
    lines = [f"tree {tree}", *(f"parent {parent}" for parent in parents)]
    lines += [f"{role} {author} {time} {zone}" for role in ("author", "committer")]
    return GitObject("commit", "\n".join([*lines, "", message, ""]).encode(errors="replace"))


def patch_of(changes: Changes, before: Callable[[str], File | None]) -> bytes:
    """What `unified_diff` gives, without aligning the lines at either end of a file that have not changed."""
    return "".join(_file_patch(path, before(path), changes[path]) for path in sorted(changes)).encode()


def _file_patch(path: str, old: File | None, new: File | None) -> str:
    if not (old and new and old.mode == new.mode and all(map(_is_text, (old, new)))):
        return unified_diff({path: new}, lambda _: old)
    head = Prefix.similarity(old.content, new.content)
    end = len(old.content) - Postfix.similarity(old.content[head:], new.content[head:])
    for _ in range(CONTEXT + 1):
        head = max(old.content.rfind(b"\n", 0, head), 0)
        end = old.content.find(b"\n", end) + 1 or len(old.content)
    head += bool(head)
    tail, skipped = len(old.content) - end, old.content.count(b"\n", 0, head)
    old_part, new_part = (File(file.content[head : len(file.content) - tail], file.mode) for file in (old, new))
    diff = unified_diff({path: new_part}, lambda _: old_part)
    return HUNK.sub(lambda hunk: f"@@ -{int(hunk[1]) + skipped}{hunk[2]} +{int(hunk[3]) + skipped}", diff)


def _is_text(file: File) -> bool:
    return not file.is_binary and (file.content.isascii() or file.text.encode() == file.content)
