"""Programs whose job is to run another program."""

import re
from collections.abc import Sequence

from leakgym.attempts.paths import UNKNOWN
from leakgym.core.options import names, split_arguments

SHELLS = names("sh bash dash zsh ksh ash")
FIND_ACTIONS = names("-exec -execdir -ok -okdir")

_PYTHON = re.compile(r"(python|pypy)[\d.]*")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")

# Each launcher's options that take a value, and how many operands come before the program.
_LAUNCHERS: dict[str, tuple[frozenset[str], int]] = {
    **dict.fromkeys(names("builtin busybox command exec nohup setsid time unbuffer"), (frozenset(), 0)),
    "doas": (names("-u"), 0),
    "env": (names("-u -C --unset --chdir"), 0),
    "flock": (names("-w -E"), 1),
    "ionice": (names("-c -n"), 0),
    "nice": (names("-n --adjustment"), 0),
    "parallel": (names("-j -n -I"), 0),
    "stdbuf": (names("-i -o -e"), 0),
    "strace": (names("-e -o -s"), 0),
    "sudo": (names("-u -g -D --user --group --chdir"), 0),
    "timeout": (names("-s -k --signal --kill-after"), 1),
    "watch": (names("-n --interval"), 0),
    "xargs": (names("-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs"), 0),
}


def is_python(program: str) -> bool:
    """Whether the name is a Python interpreter's."""
    return _PYTHON.fullmatch(program) is not None


def launched_by(program: str, arguments: Sequence[str], stdin: str | None) -> tuple[list[str], str] | None:
    """The words that a launcher runs and the folder that it runs them in, or None for any other program."""
    if program in ("uv", "poetry", "pipenv", "conda") and arguments and arguments[0] == "run":
        return list(split_arguments(arguments[1:], names("-n -p --with"), stop_at_operand=True).operands), "."
    if program not in _LAUNCHERS:
        return None
    valued, skipped = _LAUNCHERS[program]
    parsed = split_arguments(arguments, valued, stop_at_operand=True)
    if program == "command" and parsed.has("-v", "-V"):
        return None
    operands = parsed.operands[skipped:]
    start = next((index for index, word in enumerate(operands) if not _ASSIGNMENT.match(word)), len(operands))
    words = list(operands[start:])
    if words and program in ("xargs", "parallel"):
        items = (stdin or UNKNOWN).split()[:16] or [UNKNOWN]
        marker = next(iter(parsed.values("-I")), "{}") or "{}"
        if any(marker in word for word in words):
            words = [word.replace(marker, items[0][:256], 4) for word in words]
        else:
            words += items
    if program == "watch" and len(words) == 1:
        words = ["sh", "-c", *words]
    return words, next(iter(parsed.values("-C", "-D", "--chdir")), ".")


def run_by_find(arguments: Sequence[str]) -> list[list[str]]:
    """The commands in the `-exec` actions of `find`."""
    commands: list[list[str]] = []
    inside = False
    for word in arguments:
        if inside and (word == ";" or (word == "+" and commands[-1][-1:] == [UNKNOWN])):
            inside = False
        elif inside:
            commands[-1].append(word.replace("{}", UNKNOWN))
        elif word in FIND_ACTIONS:
            inside = True
            commands.append([])
    return commands
