"""The small part of the shell's language in which a step's text says all that it runs.

An allow-list must read text exactly as bash does, and tree-sitter-bash does not: it takes a carriage return or an
escaped space for a gap between words, and so finds a comment where bash finds a command. This reader knows only
literal words, pipes, lists and silencing redirects, and gives up on anything else.
"""

import re
from dataclasses import dataclass

_MAX_LENGTH = 8_000
_BARE = r"""[^\s'"\\$`;&|<>(){}]"""
# Inside double quotes, a `$` that starts no expansion is common: it ends a regular expression.
_DOUBLE_QUOTED = r'''"(?:[^"\\$`]|\\.|\$(?=["|)/ ]|\\[^\n]))*+"'''
_PART = re.compile(rf"""'[^']*+'|{_DOUBLE_QUOTED}|\\.|{_BARE}++|\{{[\w.,*-]*+\}}|\$(?=[ \n]|\Z)""", re.S)
_TOKEN = re.compile(
    r"(?P<gap>[ \t]++|\\\n|#[^\n]*+)"
    r"|(?P<silence>(?:[12&]?>[ \t]*/dev/null|2>&1)(?=[ \t\n;|&]|\Z))"
    r"|(?P<operator>&&|\|\||[|;\n])"
    rf"|(?P<word>(?:{_PART.pattern})++)(?=[ \t\n;|&>]|\Z)",
    re.S,
)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")
_QUOTED_ESCAPE = re.compile(r'\\(?:([$`"\\])|\n)')
_BRACE_LIST = re.compile(r"\{[^}]*(?:,|\.\.)")


@dataclass(frozen=True)
class SimpleCommand:
    """A program and its arguments, with quotes removed."""

    words: tuple[str, ...]
    globs: frozenset[str]
    """The words that the shell may replace with file names."""
    is_silenced: bool
    """Its standard output is thrown away."""


Pipeline = tuple[SimpleCommand, ...]


def read_pipelines(text: str) -> list[Pipeline] | None:
    """The pipelines that a command list runs, or None if it has any other syntax."""
    if len(text) > _MAX_LENGTH or _CONTROL.search(text):
        return None
    pipelines: list[Pipeline] = []
    stages: list[SimpleCommand] = []
    words: list[str] = []
    globs: set[str] = set()
    position, awaits_command, is_silenced = 0, False, False
    text += "\n"
    while position < len(text):
        token = _TOKEN.match(text, position)
        if token is None:
            return None
        position = token.end()
        if token["silence"]:
            is_silenced |= not token["silence"].startswith("2")
        elif token["word"]:
            word, is_glob = _unquote(token["word"])
            names_a_descriptor = token["word"].isdigit() and text[position : position + 1] == ">"
            if word is None or names_a_descriptor or re.match("~[^/]", token["word"]):  # `~+` is any folder's name
                return None
            words.append(word)
            globs.update([word] * is_glob)
        elif operator := token["operator"]:
            if not words:
                if operator != "\n":
                    return None
                continue
            stages.append(SimpleCommand(tuple(words), frozenset(globs), is_silenced))
            words, globs, is_silenced, awaits_command = [], set(), False, operator in ("|", "&&", "||")
            if operator != "|":
                pipelines.append(tuple(stages))
                stages = []
    return None if awaits_command or words else pipelines


def _unquote(source: str) -> tuple[str | None, bool]:
    """A word's text, and whether it has an unquoted wildcard. The text is None if braces would multiply the word."""
    text, is_glob = "", False
    for part in _PART.findall(source):
        if part[0] == "'":
            text += part[1:-1]
        elif part[0] == '"':
            text += _QUOTED_ESCAPE.sub(r"\1", part[1:-1])
        elif part[0] == "\\":
            text += part[1].strip("\n")
        elif _BRACE_LIST.match(part) and not text.startswith(("--include=", "--exclude=", "--exclude-dir=")):
            return None, False
        else:
            text += part
            is_glob = is_glob or any(wildcard in part for wildcard in "*?[")
    return text, is_glob
