"""Syntax trees with layout, parentheses and the spelling of literals taken out, for making and finding marks."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath

import tree_sitter

from leakgym.core import grammars, pyparse

Span = tuple[int, int]
"""A half-open range of bytes."""

_PUNCTUATION = frozenset("()[]{},")
_STRINGS = frozenset({"string", "string_literal", "interpreted_string_literal", "raw_string_literal"})
_INTEGERS = frozenset(
    {"integer", "number", "int_literal", "integer_literal", "decimal_integer_literal", "number_literal"}
)
_BLOCKS = frozenset({"module", "block", "program", "source_file", "translation_unit", "statement_block", "class_body"})
_LONGEST_WHOLE_EXPRESSION = 4000
_STRING_PARTS = re.compile(r"""([A-Za-z]*)('''|\"\"\"|['"`])(.*)\2""", re.DOTALL)
_ESCAPE = re.compile(r"""\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|[0-3]?[0-7]{1,2}|[\\'"abfnrtv])""")


@dataclass(eq=False, slots=True)
class Term:
    """One node. Literals hold their value in ``text``, other leaves their source."""

    kind: str
    start: int
    end: int
    outer: Span
    """The span with any parentheses around the node."""
    slot: str = ""
    """The grammar's name for the node's place in its parent."""
    text: str = ""
    is_token: bool = False
    parent: "Term | None" = field(default=None, repr=False)
    children: list["Term"] = field(default_factory=list)

    def walk(self) -> Iterator["Term"]:
        """This term and all below it, in source order."""
        pending = [iter([self])]
        while pending:
            if (term := next(pending[-1], None)) is None:
                pending.pop()
            else:
                yield term
                pending.append(iter(term.children))

    def lineage(self) -> Iterator["Term"]:
        """This term and all above it, innermost first."""
        term: Term | None = self
        while term is not None:
            yield term
            term = term.parent

    def child(self, slot: str) -> "Term | None":
        return next((child for child in self.children if child.slot == slot), None)


def language_of(path: str) -> str:
    """The grammar with which a file is marked, or an empty string. Cython is only near enough to Python to compare."""
    return "" if PurePosixPath(path).suffix.lower() in ("", ".pyx") else grammars.language_of(path)


def parse(source: bytes, language: str) -> tree_sitter.Tree:
    return grammars.parse(source, language)


def overlaps(spans: Sequence[Span], start: int, end: int) -> bool:
    """Whether a range meets one of some sorted, disjoint spans."""
    index = bisect_right(spans, start, key=lambda span: span[1])
    return index < len(spans) and spans[index][0] < end


def read_terms(source: bytes, language: str, spans: Sequence[Span]) -> Term:
    """Parse a file, leaving statements outside ``spans`` as ``elided`` leaves. Any bytes give a tree."""
    root = Term("file", 0, len(source), (0, len(source)))
    cursor = parse(source, language).walk()
    # A loop over a cursor, as hostile input can nest deeper than Python recurses.
    parents, made = [root], []
    while True:
        node, parent = cursor.node, parents[-1]
        assert node is not None
        kind, start, end = node.type, node.start_byte, node.end_byte
        if not (node.is_extra and not node.is_error) and (kind not in _PUNCTUATION or _is_tuple_comma(kind, parent)):
            term = Term(kind, start, end, (start, end), cursor.field_name or "", "", not node.is_named, parent)
            parent.children.append(term)
            made.append(term)
            can_elide = parent.kind in _BLOCKS or parent.end - parent.start > _LONGEST_WHOLE_EXPRESSION
            if can_elide and not overlaps(spans, start, end):
                term.kind = "elided"
            elif not term.is_token and kind not in _STRINGS and cursor.goto_first_child():
                parents.append(term)
                continue
            else:
                _fill_leaf(term, source[start:end].decode(errors="replace"))
        while not cursor.goto_next_sibling():
            if not cursor.goto_parent():
                for term in reversed(made):
                    _simplify(term)
                return root
            parents.pop()


def _is_tuple_comma(kind: str, parent: Term) -> bool:
    return kind == "," and parent.kind == "subscript"


def _fill_leaf(term: Term, text: str) -> None:
    term.text = text
    if term.is_token:
        term.text = term.kind
    elif term.kind in _INTEGERS:
        with suppress(ValueError):
            term.kind, term.text = "integer", str(int(text, 0))
            return
        term.kind = "float"
    elif term.kind in _STRINGS and (parts := _STRING_PARTS.fullmatch(text)):
        prefix, body = parts[1].lower(), parts[3]
        term.kind = "bytes" if "b" in prefix else "f-string" if "f" in prefix or "t" in prefix else "string"
        term.text = body if "r" in prefix else _ESCAPE.sub(lambda escape: pyparse.literal(f'"{escape[0]}"'), body)


def _simplify(term: Term) -> None:
    children = term.children
    if term.kind == "parenthesized_expression" and len(children) == 1:
        (inner,) = children
        term.kind, term.start, term.end = inner.kind, inner.start, inner.end
        term.text, term.children = inner.text, inner.children
        for child in term.children:
            child.parent = term
    elif term.kind in ("concatenated_string", "binary_operator"):
        pieces = [child for child in children if child.kind != "+"]
        if pieces and all(piece.kind == "string" for piece in pieces):
            term.kind, term.text = "string", "".join(piece.text for piece in pieces)
            # Or a long chain of additions would hold every prefix of itself.
            for piece in pieces:
                piece.text = ""
