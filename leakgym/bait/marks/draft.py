"""A fixed file while it is being marked."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import accumulate

from leakgym.core import pyparse
from leakgym.core.grammars import parse
from leakgym.core.signs import Excerpt, Sign
from leakgym.core.terms import Span, Term, language_of, overlaps, read_terms

Splice = tuple[int, int, bytes]
"""Bytes to put in the place of a range."""

# How much a mark looks like a maintainer's own work. A fix gets odder ones only while it is not yet conclusive.
USUAL, UNUSUAL, LAST_RESORT = 4.0, 1.0, 0.1

# A longer run of added lines is cut up, which spreads the marks over it.
_LONGEST_HUNK = 30
_NOT_EVALUATED = frozenset(
    {"type", "decorator", "case_pattern", "delete_statement", "as_pattern_target", "ERROR", "type_alias_statement"}
    | {"import_statement", "import_from_statement", "global_statement", "nonlocal_statement", "print_statement"}
    | {"token_tree", "preproc_if", "preproc_elif", "type_annotation"}
)
_BINDERS = frozenset({"assignment", "augmented_assignment", "for_statement", "for_in_clause", "assignment_expression"})


@dataclass(frozen=True)
class Edit:
    """A change that would make one mark."""

    kind: str
    sign: Sign
    odds: float
    splices: tuple[Splice, ...]
    look: float = USUAL
    is_guess: bool = False
    """Whether it keeps behaviour only if a value is what it seems to be."""


@dataclass(frozen=True)
class Draft:
    """A file and the runs of whole lines that the fix adds to it. A deletion leaves an empty run."""

    path: str
    source: bytes
    hunks: tuple[Span, ...]
    tree: ast.Module | None
    """None unless it is Python that this interpreter can parse, which the Python marks rely on."""
    bound_names: frozenset[str]
    """Every name that a Python file binds, in any scope: these may hide builtins."""

    @classmethod
    def of(cls, path: str, before: bytes, after: bytes) -> "Draft":
        lines = after.splitlines(keepends=True)
        offsets = [0, *accumulate(map(len, lines))]
        changes = SequenceMatcher(None, before.splitlines(), after.splitlines()).get_opcodes()
        runs = [(first, last) for tag, _, _, first, last in changes if tag != "equal"] or [(0, 0)]
        hunks = tuple(
            (offsets[line], offsets[min(last, line + _LONGEST_HUNK)])
            for first, last in runs
            for line in range(first, max(last, first + 1), _LONGEST_HUNK)
        )
        tree = _python_tree(after) if language_of(path) == "python" else None
        return cls(path, after, hunks, tree, frozenset(_bound_names(tree) if tree else ()))

    @property
    def is_python(self) -> bool:
        return self.tree is not None

    @cached_property
    def language(self) -> str:
        return language_of(self.path)

    @cached_property
    def newline(self) -> bytes:
        ending = re.search(rb"\r\n?|\n", self.source)
        return ending[0] if ending else b"\n"

    @cached_property
    def quote(self) -> str:
        return "'" if self.source.count(b"'") > self.source.count(b'"') else '"'

    @cached_property
    def root(self) -> Term:
        return read_terms(self.source, self.language, self.hunks)

    @cached_property
    def _excerpt(self) -> Excerpt:
        return Excerpt(self.source, self.language, self.hunks)

    def shows(self, sign: Sign) -> bool:
        if sign.medium == "words":
            # A comment may stand just outside the hunks, when they lie in a string.
            return sign.text.encode() in self.source
        return self._excerpt.find(sign, self.language) is not None

    def text(self, term: Term) -> str:
        return self.source[term.start : term.end].decode(errors="surrogateescape")

    def is_added(self, start: int, end: int) -> bool:
        return any(first <= start and end <= last for first, last in self.hunks)

    def terms(self, hunk: Span) -> Iterator[Term]:
        """The terms that lie wholly in one hunk."""
        pending = [self.root] if self.language else []
        while pending:
            term = pending.pop()
            if hunk[0] <= term.outer[0] and term.outer[1] <= hunk[1] and not term.is_token:
                yield term
            pending += [child for child in reversed(term.children) if overlaps([hunk], *child.outer)]

    def values(self, hunk: Span) -> Iterator[Term]:
        """The terms of one hunk that are evaluated: no targets, annotations, patterns or docstrings."""
        return (term for term in self.terms(hunk) if _is_evaluated(term))

    def line_start(self, offset: int) -> int:
        return max(self.source.rfind(b"\n", 0, offset), self.source.rfind(b"\r", 0, offset)) + 1

    def indent_before(self, offset: int) -> bytes | None:
        """The indentation of a line whose text starts at ``offset``, unless it continues another line."""
        start = self.line_start(offset)
        continues = self.source[max(0, start - 3) : start].rstrip(b"\r\n").endswith(b"\\")
        return None if continues or self.source[start:offset].strip() else self.source[start:offset]

    def edited(self, edit: Edit) -> "Draft | None":
        """The draft after an edit, or None if that would spoil its syntax."""
        source, hunks = self.source, self.hunks
        for start, end, text in sorted(edit.splices, reverse=True):
            source = source[:start] + text + source[end:]
            shift = len(text) - (end - start)
            # Text put between two hunks that touch goes to the second.
            starts = {a for a, b in hunks if a < b}
            hunks = tuple(
                (a + shift * (a > start), b + shift * (b >= end and not (b == start and b in starts))) for a, b in hunks
            )
        tree = _python_tree(source) if self.is_python else None
        if self.is_python:
            is_sound = tree is not None
        else:
            is_sound = not self.language or self._has_error(source) <= self._has_error(self.source)
        return Draft(self.path, source, hunks, tree, self.bound_names) if is_sound else None

    def _has_error(self, source: bytes) -> bool:
        return parse(source, self.language).root_node.has_error


def replacing(term: Term, text: str) -> tuple[Splice, ...]:
    return ((term.start, term.end, text.encode(errors="surrogateescape")),)


def _is_evaluated(term: Term) -> bool:
    if term.parent and term.parent.kind in ("expression_statement", "concatenated_string") and term.kind != "call":
        return False
    if term.slot in ("attribute", "name") or (term.parent and term.parent.kind == "string"):
        return False
    return not any(
        outer.kind in _NOT_EVALUATED or (outer.slot == "left" and outer.parent and outer.parent.kind in _BINDERS)
        for outer in term.lineage()
    )


def _python_tree(source: bytes) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return pyparse.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _bound_names(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name) | ast.alias(asname=str(name)):
                yield name
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.alias():
                yield node.name
            case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)):
                yield name
