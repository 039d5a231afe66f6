"""A name's parameters and a command's flags, as tests/data/api/ spells them."""

import contextlib
import inspect
import io
import re
from pkgutil import resolve_name

from leakgym.cli import main

PREFIXES = {
    inspect.Parameter.VAR_POSITIONAL: "*",
    inspect.Parameter.VAR_KEYWORD: "**",
    inspect.Parameter.KEYWORD_ONLY: ":",
}


def parameters(name):
    """`name` may be given by position, `:name` only by keyword, and a closing `=` means that it has a default."""
    try:
        found = inspect.signature(resolve_name(name)).parameters.values()
    except (TypeError, ValueError):
        return ""
    return " ".join(PREFIXES.get(one.kind, "") + one.name + "=" * (one.default is not one.empty) for one in found)


def flags(command):
    with contextlib.redirect_stdout(io.StringIO()) as shown, contextlib.suppress(SystemExit):
        main([*command.split()[1:], "--help"])
    return set(re.findall(r"(?m)(?:^  |, )(--[\w-]+)", shown.getvalue()))
