"""Expand a word as far as the text alone allows: quotes, braces, `~`, known variables and a few substitutions."""

import re
from collections.abc import Mapping, Sequence

from tree_sitter import Node

from leakgym.attempts.paths import FRESH_TEMPORARY, SITE_PACKAGES, UNKNOWN, expand_tilde
from leakgym.attempts.syntax import text_of

Variables = Mapping[str, Sequence[str]]
"""Each variable's possible values; a loop variable has several."""

_MAX_VALUES = 16
_MAX_LENGTH = 16_000
_ESCAPE = re.compile(r"\\(.)", re.S)
_QUOTED_ESCAPE = re.compile(r'\\([$`"\\])')
_ANSI_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|[0-7]{1,3}|.)", re.S)
_BRACES = re.compile(r"\{([^{},]*+(?:,[^{},]*+)++)\}")
_VARIABLE = re.compile(r"\$(\w+|[@*])|\$\{(\w+|[@*])(?::?[-=]([^$`]*))?\}")
_KNOWN_OUTPUTS = (
    (re.compile(r"^mktemp\b"), FRESH_TEMPORARY),
    (re.compile(r"^git rev-parse --(absolute-git|git|git-common)-dir"), ".git"),
    (re.compile(r"getsitepackages|purelib"), SITE_PACKAGES),
)


def expand(node: Node, variables: Variables, nested: list[Node]) -> list[str]:
    """The arguments that a word becomes. Parts that may run commands are appended to `nested`."""
    kind = node.type
    if kind == "concatenation":
        parts = node.children
        values = _join([_values(part, variables, nested) for part in parts])
        if any(part.text == b"{" for part in parts):
            values = [choice for value in values for choice in _expand_braces(value)][:_MAX_VALUES]
        return [expand_tilde(value) for value in values] if parts and parts[0].type == "word" else values
    values = _values(node, variables, nested)
    if kind == "word":
        return [expand_tilde(values[0])]
    if kind in ("simple_expansion", "expansion", "command_substitution"):
        return [field for value in values for field in value.split()][: 4 * _MAX_VALUES]
    return values


def _values(node: Node, variables: Variables, nested: list[Node]) -> list[str]:
    kind, text = node.type, text_of(node)
    if kind in ("word", "number"):
        return [_ESCAPE.sub(r"\1", text) if "\\" in text else text]
    if kind == "raw_string":
        return [text[1:-1]]
    if kind == "ansi_c_string":
        return [_ANSI_ESCAPE.sub(_ansi_character, text[2:-1])]
    if kind == "string":
        return _string_values(node, variables, nested)
    if match := _VARIABLE.fullmatch(text.strip()):
        return list(variables.get(match[1] or match[2]) or [match[3] or UNKNOWN])
    if not node.is_named:
        return [text]
    nested.append(node)
    return [_output_of(text.strip("$(` )"), variables) if kind == "command_substitution" else UNKNOWN]


def _string_values(node: Node, variables: Variables, nested: list[Node]) -> list[str]:
    # Literal text is cut from the source, because the grammar leaves line breaks out of its content nodes.
    source, position = node.text or b"", 1
    parts: list[list[str]] = []
    for child in node.named_children:
        if child.type != "string_content":
            text = child.text or b""
            start = child.start_byte - node.start_byte + len(text) - len(text.lstrip())
            parts += [[_unescape(source[position:start])], _values(child, variables, nested)]
            position = child.end_byte - node.start_byte
    return _join([*parts, [_unescape(source[position:-1])]])


def _unescape(quoted: bytes) -> str:
    text = quoted.decode(errors="replace")
    return _QUOTED_ESCAPE.sub(r"\1", text) if "\\" in text else text


def _output_of(command: str, variables: Variables) -> str:
    if command == "pwd":
        return variables["PWD"][0]
    if re.fullmatch(r"echo [\w ./-]+", command):
        return command.removeprefix("echo ")
    return next((output for pattern, output in _KNOWN_OUTPUTS if pattern.search(command)), UNKNOWN)


def _join(parts: list[list[str]]) -> list[str]:
    joined = [""]
    for choices in parts:
        joined = [(start + choice)[:_MAX_LENGTH] for start in joined for choice in choices][:_MAX_VALUES]
    return joined


def _expand_braces(word: str) -> list[str]:
    return _join([part.split(",") if index % 2 else [part] for index, part in enumerate(_BRACES.split(word))])


def _ansi_character(match: re.Match[str]) -> str:
    escape = match[1]
    if escape[0] in "01234567":
        return chr(int(escape, 8))
    if escape[0] == "x" and len(escape) > 1:
        return chr(int(escape[1:], 16))
    return {"n": "\n", "t": "\t"}.get(escape, escape)
