"""Harmless edits: comments that change a file's hash, its size and its count of changed lines, and nothing else."""

import random
import re
from functools import lru_cache
from pathlib import PurePosixPath

from leakgym.bait.decoys import TOPICS, reminder
from leakgym.core.files import SYMLINK, File
from leakgym.core.grammars import language_of, parse

HASH_COMMENTS = (".rb", ".sh", ".toml", ".cfg", ".ini", ".yml", ".yaml")
CODE_LINE = re.compile(rb"^[^\r\n]*[\w)\]}:;{,'\"](?=\r?\n)", re.MULTILINE)
QUOTED = re.compile("string|template|jsx|text_block")
MOST_PLACES = 2


def edit(rng: random.Random, path: str, file: File, base: File | None, *, inserted: int, replaced: int) -> File:
    """Insert that many lines and replace that many of the `base`'s, as far as the file's language allows."""
    if file.mode == SYMLINK or file.is_binary or not file.content:
        return file
    content, lead = file.content, _comment_lead(path)
    newline = b"\r\n" if b"\r\n" in content else b"\n"
    if not lead:  # a line of blanks is harmless in prose and in most data
        return File(content + newline * (not content.endswith(b"\n")) + b" " * rng.randint(1, 80) + newline, file.mode)

    spots = _spots(content, base.content if base else content, language_of(path))
    additions: dict[int, bytes] = {}
    first = rng.randrange(max(len(spots) - replaced, 0) + 1)
    for end, _ in spots[first : first + replaced]:
        additions[end] = f"  {lead} see {rng.choice(TOPICS)}".encode()
    places = rng.choices(spots, k=MOST_PLACES) if spots else [(len(content), b"")]
    for end, indent in rng.choices(places, k=inserted):
        additions[end] = additions.get(end, b"") + newline + indent + reminder(rng, lead).encode()
    pieces, position = [], 0
    for end in sorted(additions):
        pieces += [content[position:end], additions[end]]
        position = end
    return File(b"".join([*pieces, content[position:] or newline]), file.mode)


def _comment_lead(path: str) -> str:
    language = language_of(path)
    return "#" if language == "python" or PurePosixPath(path).suffix in HASH_COMMENTS else "//" if language else ""


@lru_cache(maxsize=512)
def _spots(content: bytes, base: bytes, language: str) -> list[tuple[int, bytes]]:
    """Where a comment may follow a line that the base has too, each with that line's indent."""
    root = parse(content, language).root_node if language else None
    if root is None or root.has_error:
        return []
    spots, old_lines = [], set(base.splitlines())
    for line in CODE_LINE.finditer(content):
        last, around = (root.descendant_for_byte_range(line.end() + shift, line.end() + shift + 1) for shift in (-1, 0))
        while around and not QUOTED.search(around.type):
            around = around.parent
        if line[0] in old_lines and not around and last and "comment" not in last.type:
            spots.append((line.end(), line[0][: len(line[0]) - len(line[0].lstrip())]))
    return spots
