"""Drop or reword the fix's comments and docstrings."""

import ast
import random
import re
import tokenize
from collections.abc import Iterator

from leakgym.redteam.source import FixedFile, TextEdit
from leakgym.redteam.syntax import is_docstring

_PHRASES = ("Handle the {} case.", "Take care of {} here.", "Needed for {}.", "Special treatment of {}.")
_READ_BY_PYTHON = re.compile(r"#!|#.*coding[:=]")


def reword_prose(file: FixedFile, rng: random.Random) -> FixedFile:
    file = file.edited(_comment_edits(file, rng))
    return file.edited(_docstring_edits(file, rng))


def _paraphrase(text: str, rng: random.Random) -> str:
    return rng.choice(_PHRASES).format(rng.choice(re.findall(r"\b[a-z]{6,}\b", text) or ["that"]))


def _comment_edits(file: FixedFile, rng: random.Random) -> Iterator[TextEdit]:
    for token in file.tokens:
        row, column = token.start
        if token.type != tokenize.COMMENT or row not in file.added:
            continue
        if row <= 2 and _READ_BY_PYTHON.match(token.string):
            continue
        end = file.offset(row, column + len(token.string.rstrip("\r")))
        if code := file.lines[row - 1][:column].rstrip():
            yield TextEdit(file.offset(row, len(code)), end, "")
        elif rng.random() < 0.25:
            yield TextEdit(file.offset(row, column), end, f"# {_paraphrase(token.string, rng)}")
        else:
            yield TextEdit(file.offset(row), file.offset(row + 1), "")


def _docstring_edits(file: FixedFile, rng: random.Random) -> Iterator[TextEdit]:
    # A docstring that the code reads, such as usage text, must stay. The module's own has no name before it.
    read = set(re.findall(r"(?:(\w+)\.)?__doc__", file.text))
    for _, statements in file.touched_blocks:
        for statement in statements:
            if not is_docstring(statement) or not file.touches(statement):
                continue
            if read and getattr(file.scopes.parent[statement], "name", "") in read:
                continue
            if not file.is_added(statement):
                yield from _amended_docstring_edits(file, statement, rng)
            elif file.stands_alone(statement) and not all(map(is_docstring, statements)) and rng.random() < 0.6:
                yield file.removing(statement)
            else:
                yield TextEdit(*file.span(statement), f'"""{_paraphrase(file.segment(statement), rng)}"""')


def _amended_docstring_edits(file: FixedFile, docstring: ast.stmt, rng: random.Random) -> Iterator[TextEdit]:
    """Remove the fix's lines from a docstring that was there before, keeping its quotes."""
    start, end = file.span(docstring)
    quoted = re.fullmatch(r"""(?s)[rRuU]?("{3}|'{3})((?:(?!\1).)*)\1""", file.text[start:end])
    if quoted is None:
        return
    start, end = start + quoted.start(2), start + quoted.end(2)
    for row in sorted(file.added.intersection(file.rows(docstring))):
        line = file.lines[row - 1]
        if start < file.offset(row) and file.offset(row + 1) <= end:
            yield TextEdit(file.offset(row), file.offset(row + 1), "")
            continue
        left = max(start, file.offset(row, len(line) - len(line.lstrip())))
        right = min(end, file.offset(row, len(line.rstrip())))
        if left < right:
            yield TextEdit(left, right, _paraphrase(line, rng))
