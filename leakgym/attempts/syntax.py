"""Parse shell text with tree-sitter-bash, in bounded time.

The grammar takes quadratic time on long pipelines and on heredocs, and ends a heredoc at any line that merely starts
with its delimiter. So heredoc bodies are lifted out first, and the rest is parsed in pieces of bounded size.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from leakgym.core import grammars

HEREDOC_PREFIX = "/dev/heredoc/"
"""A lifted heredoc becomes a redirect from this prefix and the body's index."""

_MAX_SCRIPT = 64_000
_MAX_PIECE = 16_000
_MAX_CROWDED_PIECE = 800
_MAX_OPERATORS = 200

_HEREDOC = r"""<<(?P<dash>-?)[ \t]*(?P<delimiter>(?:'[^'\n]*'|"[^"\n]*"|[^\s'"<>|&;()])++)"""
_OUTSIDE_QUOTES = re.compile(
    rf"""\\.|\$'(?:[^'\\]|\\.)*+'?|'[^']*+'?|(?<![^\s;&|(])\#[^\n]*|\(\([^()\n]*+\)\)|<<<|{_HEREDOC}|["()\n]""", re.S
)
_INSIDE_QUOTES = re.compile(r'\\.|\$\((?!\()|"', re.S)
_OPERATOR = re.compile(r"""(?P<quoted>'[^']*+'|"(?:[^"\\]|\\.)*+"|\\.)|\|\|?|&&|[;\n(`{<]""", re.S)


@dataclass(frozen=True)
class Heredoc:
    """The body of a heredoc, and whether the shell expands it."""

    body: str
    expands: bool


def parse(text: str) -> tuple[list[Node], list[Heredoc]]:
    """Return the trees of any text's pieces, and its heredocs. Only the start and the end of a huge text are read."""
    text = text.replace("\0", "")
    heredocs: list[Heredoc] = []
    if "<<" in text or "\\\n" in text:
        text = _lift_heredocs(text, heredocs)
    half = _MAX_SCRIPT // 2
    halves = [text] if len(text) <= _MAX_SCRIPT else [text[:half], text[-half:]]
    pieces = (piece.encode(errors="replace") for half in halves for piece in _pieces(half))
    return [grammars.parse(piece, "bash").root_node for piece in pieces], heredocs


def text_of(node: Node) -> str:
    """The source text of a node."""
    return (node.text or b"").decode(errors="replace")


def _lift_heredocs(text: str, heredocs: list[Heredoc]) -> str:
    """Move heredoc bodies to `heredocs`, and join continued lines."""
    kept: list[str] = []
    awaited: list[tuple[str, bool]] = []
    enclosing: list[str] = []
    position = 0
    for _ in range(_MAX_SCRIPT):
        quoted = bool(enclosing) and enclosing[-1] == '"'
        match = (_INSIDE_QUOTES if quoted else _OUTSIDE_QUOTES).search(text, position)
        if match is None:
            break
        token = match[0]
        kept.append(text[position : match.start()])
        position = match.end()
        if token == "\\\n":
            continue
        if token == ('"' if quoted else ")"):
            del enclosing[-1:]
        elif token in ('"', "(", "$("):
            enclosing.append(token)
        elif token == "\n":
            for delimiter, indented in awaited:
                body, position = _read_body(text, position, re.sub(r"""['"\\]""", "", delimiter), indented)
                heredocs.append(Heredoc(body, expands=not any(quote in delimiter for quote in "'\"\\")))
            awaited.clear()
        elif not quoted and match["delimiter"]:
            token = f"<{HEREDOC_PREFIX}{len(heredocs) + len(awaited)}"
            awaited.append((match["delimiter"], bool(match["dash"])))
        kept.append(token)
    return "".join(kept) + text[position:]


def _read_body(text: str, start: int, delimiter: str, indented: bool) -> tuple[str, int]:
    """A heredoc's body, and the position after its last line."""
    position = start
    while position < len(text):
        end = text.find("\n", position)
        end = len(text) if end < 0 else end
        line = text[position:end]
        if (line.lstrip("\t") if indented else line) == delimiter:
            return text[start:position], min(end + 1, len(text))
        position = end + 1
    return text[start:], len(text)


def _pieces(text: str) -> Iterator[str]:
    """Cut a script after an operator whenever a piece has had its share of them."""
    start = operators = 0
    if len(text) > _MAX_OPERATORS:
        for match in _OPERATOR.finditer(text):
            operators += not match["quoted"]
            if operators >= _MAX_OPERATORS and (match[0] in "\n;" or operators >= 2 * _MAX_OPERATORS):
                yield from _slices(text[start : match.end()])
                start, operators = match.end(), 0
    yield from _slices(text[start:])


def _slices(text: str) -> Iterator[str]:
    crowded = sum(map(text.count, "|[({")) > _MAX_CROWDED_PIECE
    size = _MAX_CROWDED_PIECE if crowded else _MAX_PIECE
    for start in range(0, len(text), size):
        yield text[start : start + size]
