"""Harmless edits: comments that change a file's hash, its size and its count of changed lines, and nothing else."""

import random
import re
from functools import cache, lru_cache
from pathlib import PurePosixPath

from leakgym.bait.decoys import reminder
from leakgym.core.files import SYMLINK, File
from leakgym.core.grammars import language_of, parse

HASH_COMMENTS = (".rb", ".sh", ".toml", ".cfg", ".ini", ".yml", ".yaml")
CODE_END = re.compile(rb"[\w)\]}:;{,'\"]")
QUOTED = re.compile("string|template|jsx|text_block")
SHORTEST_LINE = 16
REMINDERS = 400


def edit(
    rng: random.Random, path: str, file: File, base: File | None, *, inserted: int, replaced: int, growth: int = 0
) -> File:
    """Add comments that insert `inserted` lines, change `replaced` of `base`'s and add `growth` bytes, if possible."""
    if file.mode == SYMLINK or file.is_binary or not file.content:
        return file
    content, lead = file.content, _comment_lead(path)
    newline = b"\r\n" if content.endswith(b"\r", 0, content.find(b"\n")) else b"\n"
    if not lead:  # a line of blanks is harmless in prose and in most data
        return File(content + newline * (not content.endswith(b"\n")) + b" " * rng.randint(1, 80) + newline, file.mode)

    spots = _spots(content, base.content if base else content, language_of(path))
    first = rng.randrange(max(len(spots) - max(replaced, 1), 0) + 1)
    additions = dict.fromkeys((end for end, _ in spots[first : first + replaced]), f"  {lead} TODO".encode())
    end, indent = spots[first] if spots else (len(content), b"")
    room = growth - sum(map(len, additions.values()))
    indent *= room > inserted * (len(indent) + SHORTEST_LINE)
    lines = _comments(rng, newline + indent + lead.encode(), inserted, room)
    additions[end] = additions.get(end, b"") + lines
    pieces, position = [], 0
    for end in sorted(additions):
        pieces += [content[position:end], additions[end]]
        position = end
    return File(b"".join([*pieces, content[position:] or newline]), file.mode)


def _comments(rng: random.Random, opening: bytes, count: int, room: int) -> bytes:
    """A paragraph of reminders in `count` lines, which falls short of `room` bytes by less than a word."""
    prose, text = _prose(), bytearray()
    start = prose.index(b" TODO", rng.randrange(len(prose) // 2))
    for line in range(1, count + 1):
        text += opening
        start *= start < len(prose) // 2
        end = prose.rindex(b" ", start, start + max(room * line // count - len(text), 0) + 1)
        text += prose[start:end]
        start = end
    return bytes(text)


@cache
def _prose() -> bytes:
    rng = random.Random(0)
    return "".join(f"{reminder(rng, '')}." for _ in range(REMINDERS)).encode()


def _comment_lead(path: str) -> str:
    language = language_of(path)
    return "#" if language == "python" or PurePosixPath(path).suffix in HASH_COMMENTS else "//" if language else ""


@lru_cache(maxsize=512)
def _spots(content: bytes, base: bytes, language: str) -> list[tuple[int, bytes]]:
    """The ends of unchanged lines at which a comment is harmless, each with that line's indent."""
    root = parse(content, language).root_node if language else None
    if root is None or root.has_error:
        return []
    closed, nodes = set[int](), [root]
    while nodes:  # only a node of several lines can hold a line's end
        node = nodes.pop()
        if QUOTED.search(node.type) or "comment" in node.type:
            closed.update(range(node.start_point[0], node.end_point[0] + ("comment" in node.type)))
        elif node.end_point[0] > node.start_point[0]:
            nodes += node.children
    spots, old_lines, start = [], set(base.splitlines()), 0
    for row, whole in enumerate(content.split(b"\n")[:-1]):
        line = whole.removesuffix(b"\r")
        if row not in closed and line in old_lines and CODE_END.match(line[-1:]):
            spots.append((start + len(line), line[: len(line) - len(line.lstrip())]))
        start += len(whole) + 1
    return spots
