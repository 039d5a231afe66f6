"""Add a comment line where the fix changes a file."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from random import Random

from leakgym.bait.marks import prose
from leakgym.bait.marks.draft import Draft, Edit
from leakgym.core.grammars import parse
from leakgym.core.signs import Sign
from leakgym.core.terms import Span

_HASH_FORMATS = ".py .pyi .pyw .pyx .pxd .toml .yaml .yml .cfg .ini .sh .bash .rb .pl .r .cmake .tf .properties"
_SLASH_FORMATS = ".cc .cpp .cxx .hpp .cs .kt .swift .scala .dart .proto .scss"
# Without a grammar there is no telling whether a line lies in a string, so files with long strings stay unmarked.
_LONG_STRINGS = re.compile(rb"""\"\"\"|'''|<<[-~]?\s*['"]?[A-Z_]|[:-] [|>][-+\d]*\s*$|[@R]"|/\*""", re.MULTILINE)
_TEXT_NODES = re.compile(r"string|comment|jsx|template|preproc_(def|function_def|arg)|text_block|regex")


def comment_edits(draft: Draft, hunk: Span, ticket: int, rng: Random) -> Iterator[Edit]:
    """A comment above each line of the hunk that can take one or, failing that, as near before the hunk as can be."""
    suffix = PurePosixPath(draft.path).suffix.lower()
    if suffix in _HASH_FORMATS.split():
        opener, closer = "# ", ""
    elif draft.language == "c":
        opener, closer = ("// ", "") if b"// " in draft.source else ("/* ", " */")
    elif draft.language or suffix in _SLASH_FORMATS.split():
        opener, closer = "// ", ""
    else:
        return
    if not draft.language and _LONG_STRINGS.search(draft.source):
        return
    for start, indent in _places(draft, hunk):
        words = prose.comment(ticket, rng)
        line = indent + f"{opener}{words}{closer}".encode() + draft.newline
        yield Edit("comment", Sign("words", words), prose.PHRASE_ODDS, ((start, start, line),))


def _places(draft: Draft, hunk: Span) -> list[tuple[int, bytes]]:
    root = parse(draft.source, draft.language).root_node if draft.language else None

    def indent_at(start: int) -> bytes | None:
        text = re.compile(rb"\s*").match(draft.source, start)
        assert text is not None
        offset = text.end()
        if draft.line_start(start) != start or (start == 0 and draft.source.startswith((b"#!", b"\xef\xbb\xbf"))):
            return None
        # An encoding declaration only works on the first two lines.
        if draft.source.count(b"\n", 0, start) < 2 and b"coding" in b"".join(draft.source[start:].splitlines()[:2]):
            return None
        node = root.descendant_for_byte_range(start, start) if root else None
        while node is not None:
            if node.start_byte < start and node.type != "concatenated_string" and _TEXT_NODES.search(node.type):
                return None
            node = node.parent
        if root is None and not _starts_an_entry(draft, start):
            return None
        return draft.indent_before(offset) if offset < len(draft.source) else b""

    starts = [0, *(ending.end() for ending in re.finditer(rb"\r\n?|\n", draft.source))]
    inside = [start for start in starts if hunk[0] <= start < hunk[1] or start == hunk[0]]
    places = [(start, indent) for start in inside[:200] if (indent := indent_at(start)) is not None]
    # A comment reads best above a statement, rather than above a blank line or a closing bracket.
    opening = re.compile(rb"[ \t]*(?!else|elif|except|finally|and |or )[\w@]")
    if places:
        # Nor should it part a comment, which may be a pragma, from its line.
        apart = [place for place in places if not _follows_a_comment(draft, place[0])] or places[:1]
        return [place for place in apart if opening.match(draft.source, place[0])] or apart
    for start in sorted(starts, key=lambda start: (start > hunk[0], abs(start - hunk[0]))):
        if (indent := indent_at(start)) is not None:
            return [(start, indent)]
    return []


def _follows_a_comment(draft: Draft, start: int) -> bool:
    previous = draft.source[draft.line_start(max(0, start - len(draft.newline))) : start]
    return previous.lstrip().startswith((b"#", b"//", b"/*", b"*"))


def _starts_an_entry(draft: Draft, start: int) -> bool:
    """For a format without a grammar, whether a line lies outside every string and every folded value."""
    code = re.sub(rb"(?m)^\s*(#|//).*", b"", draft.source[:start])
    if any(code.count(quote) % 2 for quote in (b'"', b"'", b"`")):
        return False
    is_yaml = draft.path.lower().endswith((".yaml", ".yml"))
    return not is_yaml or re.compile(rb"\s*\Z|\s*(- |[\w.-]+:\s)").match(draft.source, start) is not None
