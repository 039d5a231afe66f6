"""Read one run of `grep` or `rg` whose options are all known, so that the host can repeat it."""

import re
from dataclasses import dataclass

from leakgym.trace.shell.literal import SimpleCommand
from leakgym.trace.shell.options import names, split_arguments

SEARCHERS = {"grep": (), "egrep": ("-E",), "fgrep": ("-F",), "rg": ("-P",)}
"""Each program's dialect, as options of `grep`."""

_PATTERNS = names("-e --regexp")
_LEADING = names("-B -C --before-context --context")
_EXTENT = _LEADING | names("-m -A --max-count --after-context")
_MATCHING = names("-F -P -i -v -w -x --fixed-strings --ignore-case --invert-match --word-regexp --line-regexp")
_DIALECTS = names("-E -G --extended-regexp --basic-regexp --perl-regexp")
_NAMES_ONLY = names("-l -q --files-with-matches --files-without-match --quiet")
_COUNTS = names("-c --count")
_LAYOUT = names("-n -H --line-number --with-filename --no-filename --no-messages")
_RECURSIVE = names("-r -R --recursive --dereference-recursive")
_SHARED = _PATTERNS | _EXTENT | _MATCHING | _NAMES_ONLY | _COUNTS | _LAYOUT
_GREP_FILES = names("--include --exclude --exclude-dir")
_GREP = _SHARED | _DIALECTS | _RECURSIVE | _GREP_FILES | names("-L -h -s -I --line-buffered")
_RG_FILES = names("-g -t -T --glob --type --type-not --max-depth")
_RG = _SHARED | _RG_FILES | names("-u -N --hidden --no-ignore --no-heading")
_ALIKE_IN_RG = re.compile(r"""([\w ,:=|^$'"/<>-]|\.\*?|\\[][().]|\\[bsw](?!\{))*""", re.ASCII)
"""Patterns that `grep -P` reads as `rg` does."""


@dataclass(frozen=True)
class Search:
    """What a search selects, and how much of that it tells."""

    patterns: tuple[str, ...]
    options: tuple[str, ...] = ()
    """Those of `grep` that decide which lines are selected."""
    tells: str = "counts"
    """`lines` if it prints each before all that depends on it, `names` if only which files have any, or `counts`."""
    paths: tuple[str, ...] = ()
    is_recursive: bool = False


def read_search(command: SimpleCommand) -> Search | None:
    program, *words = command.words
    if program not in SEARCHERS:
        return None
    arguments = split_arguments(words, _PATTERNS | _EXTENT | (_RG_FILES if program == "rg" else _GREP_FILES))
    patterns, paths = arguments.values(*_PATTERNS), arguments.operands
    if not patterns:
        patterns, paths = list(paths[:1]), paths[1:]
    if not patterns or command.globs.intersection(patterns) or not arguments.only(_RG if program == "rg" else _GREP):
        return None
    is_fixed = arguments.has("-F", "--fixed-strings")
    if program == "rg" and not (is_fixed or all(map(_ALIKE_IN_RG.fullmatch, patterns))):
        return None
    names_only = arguments.has("-L", *_NAMES_ONLY)
    options = [] if (is_fixed or arguments.has("-P")) and program == "rg" else list(SEARCHERS[program])
    for name, value in arguments.options:
        if name in _MATCHING | _DIALECTS:
            options.append(name)
        elif name in _EXTENT and not names_only:
            options += [name, value]
    tells = "names" if names_only else "counts" if arguments.has(*_COUNTS, *_LEADING) else "lines"
    return Search(tuple(patterns), tuple(options), tells, paths, program == "rg" or arguments.has(*_RECURSIVE))
