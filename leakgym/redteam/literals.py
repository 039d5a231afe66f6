"""Spell the fix's numbers, strings and regular expressions differently."""

import ast
import random
import re
import tokenize
from collections.abc import Iterator

from leakgym.core import pyparse
from leakgym.redteam.source import FixedFile
from leakgym.redteam.syntax import is_metadata

_LOOKS_LIKE_PATTERN = re.compile(r"\(\?[:=!<P]|(?:\\[dws]|\])\+")
_PATTERN_PART = re.compile(r"(?s)(?P<atom>\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|.)(?P<repeat>[*+?]?)")
_CLASS_MEMBER = re.compile(r"\w-\w|\\[^xuUN0-9]|[^\\\[\]^&~|-]")
_COUNTED = {"*": "{0,}", "+": "{1,}", "?": "{0,1}"}


def respell_literals(file: FixedFile, rng: random.Random) -> FixedFile:
    statements = (node for _, statements in file.touched_blocks for node in statements)
    skipped = [file.span(node) for node in statements if is_metadata(node)]
    skipped += [file.span(node) for node in ast.walk(file.tree) if isinstance(node, ast.JoinedStr)]
    patterns = [file.span(node) for node in _patterns(file) if _pieces_are_whole(file, node)]
    edits = []
    # This works on tokens, because a fix often changes one line of a long implicit concatenation.
    for token in file.tokens:
        if token.type not in (tokenize.NUMBER, tokenize.STRING):
            continue
        start, end = file.offset(*token.start), file.offset(*token.end)
        added = file.added.issuperset(range(token.start[0], token.end[0] + 1))
        if not added or any(left <= start < right for left, right in skipped):
            continue
        value = pyparse.literal(token.string)
        if isinstance(value, str) and any(left <= start < right for left, right in patterns):
            value = _respelled_pattern(value, rng)
        if spellings := [spelling for spelling in _spellings(value, rng) if spelling != token.string]:
            edits.append(file.replacing_span(start, end, rng.choice(spellings)))
    return file.edited(edits)


def _spellings(value: object, rng: random.Random) -> Iterator[str]:
    if isinstance(value, int) and value > 9:
        yield from (hex(value), f"{value:_}")
    elif isinstance(value, float) and "e" not in (text := repr(value)) and "." in text:
        yield text + "0"
    elif isinstance(value, str):
        yield _quoted(value, rng)
        if len(value) > 7:
            cut = rng.randrange(2, len(value) - 2)
            yield f"{_quoted(value[:cut], rng)} {_quoted(value[cut:], rng)}"


def _quoted(value: str, rng: random.Random) -> str:
    quote = rng.choice("'\"")
    return quote + "".join(f"\\{quote}" if letter == quote else repr(letter)[1:-1] for letter in value) + quote


def _patterns(file: FixedFile) -> Iterator[ast.Constant]:
    """Whole regular expressions: a first argument to `re`, or an unmistakable one in a module that uses it."""
    if (file.tree, "re") not in file.scopes.variables:
        return
    for node in ast.walk(file.tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and file.touches(node):
            match file.scopes.parent[node]:
                case ast.Call(ast.Attribute(ast.Name("re"), function), [first, *_]):
                    if first is node and function != "escape":
                        yield node
                case ast.Tuple() | ast.Assign() if (
                    _LOOKS_LIKE_PATTERN.search(node.value) and file.segment(node)[0] == "r"
                ):
                    yield node


def _pieces_are_whole(file: FixedFile, pattern: ast.Constant) -> bool:
    """If a character class is cut between two literals, `+` would be taken for a repeat."""
    start, end = file.span(pattern)
    pieces = (
        pyparse.literal(token.string)
        for token in file.tokens
        if token.type == tokenize.STRING and start <= file.offset(*token.start) < end
    )
    return not any(part["atom"] in ("[", "]") for piece in pieces for part in _PATTERN_PART.finditer(piece))


def _respelled_pattern(pattern: str, rng: random.Random) -> str:
    """Write repeats as counts, and shuffle the members of classes."""
    pieces = []
    for part in _PATTERN_PART.finditer(pattern):
        atom, repeat = part["atom"], part["repeat"]
        if atom[0] == "[":
            opening = "[^" if atom[1] == "^" else "["
            members = _CLASS_MEMBER.findall(inside := atom[len(opening) : -1])
            if "".join(members) == inside:
                atom = f"{opening}{''.join(rng.sample(members, len(members)))}]"
        # After anything else, the sign may make a repeat lazy or open an extension.
        if repeat and (atom[0] in "[\\)." or atom.isalnum()) and rng.random() < 0.7:
            repeat = _COUNTED[repeat]
        pieces.append(atom + repeat)
    return "".join(pieces)
