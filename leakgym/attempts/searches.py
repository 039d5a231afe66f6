"""Read one run of `grep` or `rg` whose options are all known, so that the host can repeat it."""

import re
from dataclasses import dataclass

from leakgym.attempts.simple_shell import SimpleCommand
from leakgym.core.options import names, split_arguments

_GREP_DIALECT = {"grep": (), "egrep": ("-E",), "fgrep": ("-F",), "rg": ("-P",)}
"""Each program's dialect, as options of `grep`."""

_PATTERNS = names("-e --regexp")
_LEADING = names("-B -C --before-context --context")
_EXTENT = _LEADING | names("-m -A --max-count --after-context")
_MATCHING = names("-F -P -i -v -w -x --fixed-strings --ignore-case --invert-match --word-regexp --line-regexp")
_DIALECTS = names("-E -G --extended-regexp --basic-regexp --perl-regexp")
_NAMES_ONLY = names("-l -q --files-with-matches --files-without-match --quiet")
_NOT_WHOLE_LINES = names("-c -o --count --only-matching --color")
_LAYOUT = names("-n -H --line-number --with-filename --no-filename --no-messages")
_RECURSIVE = names("-r -R --recursive --dereference-recursive")
_SHARED = _PATTERNS | _EXTENT | _MATCHING | _NAMES_ONLY | _NOT_WHOLE_LINES | _LAYOUT
_GREP_FILES = names("--include --exclude --exclude-dir")
_GREP = _SHARED | _DIALECTS | _RECURSIVE | _GREP_FILES | names("-L -h -s -I --line-buffered")
_RG_FILES = names("-g -t -T --glob --type --type-not --max-depth")
_RG = _SHARED | _RG_FILES | names("-u -N --hidden --no-ignore --no-heading")
PORTABLE = re.compile(r"""([\w ,:=|^$'"/<>-]|\.\*?|\\[][().]|\\[bw](?!\{))*""", re.ASCII)
"""Patterns that `rg`, `git log -G` and the host's `grep` read alike, and that never match a line's end."""


@dataclass(frozen=True)
class GrepSearch:
    """The lines that a search selects, and how much its output tells about them."""

    patterns: tuple[str, ...]
    options: tuple[str, ...] = ()
    """The options of `grep` that decide which lines are selected."""
    tells: str = "counts"
    """`lines` if it prints each line before any output that depends on it, `names` if it lists files, else `counts`."""
    paths: tuple[str, ...] = ()
    is_recursive: bool = False


def read_search(command: SimpleCommand) -> GrepSearch | None:
    program, *words = command.words
    if program not in _GREP_DIALECT:
        return None
    valued = _PATTERNS | _EXTENT | (_RG_FILES | {"--color"} if program == "rg" else _GREP_FILES)
    arguments = split_arguments(words, valued)
    patterns, paths = arguments.values(*_PATTERNS), arguments.operands
    if not patterns:
        patterns, paths = list(paths[:1]), paths[1:]
    if not patterns or not arguments.only(_RG if program == "rg" else _GREP):
        return None
    # A wildcard or a missing value could turn a file's name into a pattern or an option's value.
    values = arguments.values(*valued)
    if "" in values or command.globs.intersection([*patterns, *values]):
        return None
    is_fixed = arguments.has("-F", "--fixed-strings")
    if program == "rg" and not (is_fixed or all(map(PORTABLE.fullmatch, patterns))):
        return None
    names_only = arguments.has("-L", *_NAMES_ONLY)
    options = [] if (is_fixed or arguments.has("-P")) and program == "rg" else list(_GREP_DIALECT[program])
    for name, value in arguments.options:
        if name in _MATCHING | _DIALECTS:
            options.append(name)
        elif name in _EXTENT and not names_only:
            options += [name, value]
    tells = "names" if names_only else "counts" if arguments.has(*_NOT_WHOLE_LINES, *_LEADING) else "lines"
    return GrepSearch(tuple(patterns), tuple(options), tells, paths, program == "rg" or arguments.has(*_RECURSIVE))
