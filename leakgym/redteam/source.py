"""A Python file as text that remembers which of its lines the fix added."""

import ast
import difflib
import io
import re
import tokenize
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, takewhile
from textwrap import indent
from typing import NamedTuple

from leakgym.core import pyparse
from leakgym.redteam.scopes import Scopes
from leakgym.redteam.syntax import blocks_of, is_docstring, is_metadata, is_printable, is_value, operands

Located = ast.stmt | ast.expr | ast.arg | ast.keyword | ast.ExceptHandler


class TextEdit(NamedTuple):
    """New text, with "\\n" line ends, for the characters from `start` up to `end`."""

    start: int
    end: int
    text: str


@dataclass(frozen=True)
class FixedFile:
    """A file that parses. `added` numbers, from 1, the lines that may be reworded."""

    path: str
    text: str
    added: frozenset[int]
    encoding: str = "utf-8"
    newline: str = "\n"

    @classmethod
    def load(cls, path: str, before: bytes, after: bytes) -> "FixedFile | None":
        """Return None for anything but valid Python that can be written back byte for byte."""
        if not path.endswith(".py") or re.search(rb"\r(?!\n)", after):
            return None
        try:
            encoding, _ = tokenize.detect_encoding(io.BytesIO(after).readline)
            text = after.decode(encoding)
            compile(after, path, "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError):
            return None
        diff = difflib.SequenceMatcher(None, before.splitlines(), after.splitlines(), autojunk=False).get_opcodes()
        added = frozenset(row + 1 for tag, _, _, start, end in diff if tag != "equal" for row in range(start, end))
        newline = "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"
        return cls(path, text, added, encoding, newline) if text.encode(encoding) == after else None

    @cached_property
    def lines(self) -> list[str]:
        return io.StringIO(self.text, newline="\n").readlines()

    @cached_property
    def tree(self) -> ast.Module:
        return pyparse.parse(self.text)

    @cached_property
    def scopes(self) -> Scopes:
        return Scopes(self.tree)

    @cached_property
    def tokens(self) -> list[tokenize.TokenInfo]:
        return list(tokenize.generate_tokens(iter(self.lines).__next__))

    @cached_property
    def preamble(self) -> int:
        """The number of statements that are the module's docstring and its opening imports."""
        start = bool(self.tree.body) and is_docstring(self.tree.body[0])
        imports = takewhile(lambda node: isinstance(node, ast.Import | ast.ImportFrom), self.tree.body[start:])
        return start + len(list(imports))

    @cached_property
    def touched_blocks(self) -> list[tuple[int, list[ast.stmt]]]:
        """Each block that may hold an added line, with its depth, outer blocks first."""
        blocks: list[tuple[int, list[ast.stmt]]] = []
        pending: list[tuple[int, ast.AST]] = [(0, self.tree)]
        for depth, node in pending:
            for statements in blocks_of(node):
                blocks.append((depth, statements))
                pending += [(depth + 1, statement) for statement in statements if self.touches(statement)]
            pending += [(depth, clause) for clause in [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]]
        return blocks

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(map(len, self.lines))]

    def offset(self, line: int, column: int = 0) -> int:
        return self._starts[line - 1] + column

    def line_at(self, offset: int) -> int:
        return bisect_right(self._starts, offset)

    def span(self, node: Located) -> tuple[int, int]:
        def locate(line: int, byte: int) -> int:
            return self.offset(line, len(self.lines[line - 1].encode()[:byte].decode(errors="ignore")))

        assert node.end_lineno is not None and node.end_col_offset is not None
        return locate(node.lineno, node.col_offset), locate(node.end_lineno, node.end_col_offset)

    def segment(self, node: Located) -> str:
        return self.text[slice(*self.span(node))]

    def rows(self, node: Located) -> range:
        """The numbers of a node's lines, decorators included."""
        first = node.lineno
        if decorators := getattr(node, "decorator_list", None):
            first = decorators[0].lineno
            while not self.lines[first - 1].lstrip().startswith("@"):
                first -= 1
        return range(first, (node.end_lineno or first) + 1)

    def touches(self, node: Located) -> bool:
        return not self.added.isdisjoint(self.rows(node))

    def is_added(self, part: Located | range) -> bool:
        # A diff pairs blank lines at random, so they do not make a statement old.
        rows = part if isinstance(part, range) else self.rows(part)
        return all(row in self.added or not self.lines[row - 1].strip() for row in rows)

    def stands_alone(self, statement: ast.stmt) -> bool:
        """Whether whole lines can replace or precede the statement: it is no `elif`, `;` or one-line body."""
        start, end = self.span(statement)
        before = self.text[self.offset(statement.lineno) : start].strip()
        after = self.text[end : self.offset(self.rows(statement).stop)].strip()
        continued = statement.lineno > 1 and self.lines[statement.lineno - 2].rstrip().endswith("\\")
        is_elif = isinstance(statement, ast.If) and self.text.startswith("elif", start)
        return not (before or continued or is_elif) and after[:1] in ("", "#")

    def added_runs(self, statements: list[ast.stmt]) -> list[list[ast.stmt]]:
        """The stretches of a block that can be replaced whole. An old statement or comment ends a stretch."""
        runs: list[list[ast.stmt]] = []
        for previous, node in zip([None, *statements], statements, strict=False):
            if self.is_added(node) and self.stands_alone(node) and not is_metadata(node) and is_printable(node):
                if not (runs and runs[-1][-1] is previous and self.is_added(range(previous.lineno, node.lineno))):
                    runs.append([])
                runs[-1].append(node)
        return runs

    def added_expressions(self, node: ast.AST) -> Iterator[ast.expr]:
        """The largest expressions below `node` that lie wholly on added lines."""
        for child in operands(node):
            if isinstance(child, ast.stmt | ast.expr) and not self.touches(child):
                continue
            if isinstance(child, ast.expr) and is_value(child) and self.is_added(child) and is_printable(child):
                yield child
            else:
                yield from self.added_expressions(child)

    def replacing(self, run: Sequence[ast.stmt], code: str) -> TextEdit:
        """Put unindented `code` in the place of statements that stand alone."""
        start, end = self.offset(self.rows(run[0]).start), self.offset(self.rows(run[-1]).stop)
        line = self.lines[run[0].lineno - 1]
        return TextEdit(start, end, indent(code, line.removesuffix(line.lstrip())) + "\n")

    def replacing_expression(self, old: ast.expr, new: ast.AST) -> TextEdit:
        text = ast.unparse(new)
        binds_loosely = isinstance(new, ast.BoolOp | ast.BinOp | ast.UnaryOp | ast.Compare | ast.IfExp | ast.Lambda)
        has_room = isinstance(self.scopes.parent[old], ast.stmt | ast.keyword | ast.List | ast.Tuple)
        # A generator that is a call's only argument shares the call's brackets.
        if (binds_loosely and not has_room) or (isinstance(old, ast.GeneratorExp) and not isinstance(new, type(old))):
            text = f"({text})"
        return self.replacing_span(*self.span(old), text)

    def replacing_span(self, start: int, end: int, text: str) -> TextEdit:
        """Keep `text` apart from a word on either side, as in `return"a"`."""
        before, after = self.text[start - 1 : start], self.text[end : end + 1]
        return TextEdit(start, end, " " * before.isalnum() + text + " " * after.isalnum())

    def removing(self, statement: ast.stmt) -> TextEdit:
        """Delete a statement that stands alone, with the fix's blank lines above it."""
        first = self.rows(statement).start
        while first - 1 in self.added and not self.lines[first - 2].strip():
            first -= 1
        return TextEdit(self.offset(first), self.offset(self.rows(statement).stop), "")

    def preceding(self, statement: ast.stmt, code: str) -> TextEdit:
        start, _, text = self.replacing([statement], code)
        return TextEdit(start, start, text)

    def defining(self, index: int, code: str, gap: str = "\n\n") -> TextEdit:
        """Add top-level `code` after the first `index` statements, leaving comments with the statement below them."""
        body = self.tree.body
        while 0 < index < len(body) and body[index].lineno == body[index - 1].end_lineno:
            index += 1
        if index:
            at, code = self.offset(self.rows(body[index - 1]).stop), f"{gap}{code}\n"
        else:
            at, code = self.offset(self.rows(body[0]).start) if body else len(self.text), f"{code}\n\n\n"
        return TextEdit(at, at, code if self.text[at - 1 : at] in ("", "\n") else f"\n{code}")

    def edited(self, edits: Iterable[TextEdit]) -> "FixedFile":
        """Apply edits that do not overlap. Every line that they write counts as added."""
        # The mask has a "+" under each added character, and is spliced along with the text.
        text, mask = self.text, "".join(" +"[row in self.added] * len(line) for row, line in enumerate(self.lines, 1))
        for start, end, code in sorted(edits, key=lambda edit: edit[:2])[::-1]:
            new = code.replace("\n", self.newline)
            text, mask = text[:start] + new + text[end:], mask[:start] + "+" * len(new) + mask[end:]
        starts = (line.start() for line in re.finditer(r"(?m)^(?!\Z)", text))
        added = frozenset(row for row, start in enumerate(starts, 1) if mask[start] == "+")
        return self if text == self.text else replace(self, text=text, added=added)
