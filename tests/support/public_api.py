"""What programs can be written against. `python -m tests.support.public_api` prints it, for a release's record."""

import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import pkgutil
import re

import gymnasium as gym

import leakgym
from leakgym.cli import main

VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def parameters(function):
    """`name` may be given by position, `:name` only by keyword, and a closing `=` means that it has a default."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    prefixes = {VARIADIC[0]: "*", VARIADIC[1]: "**", inspect.Parameter.KEYWORD_ONLY: ":"}
    return [prefixes.get(one.kind, "") + one.name + "=" * (one.default is not one.empty) for one in found]


def members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("leakgym")]
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    return sorted(name for name in {*fields, *(name for base in ours for name in vars(base))} if name[0] != "_")


def exported():
    """Each name in a package's `__all__`, and each member of such a class, with its parameters."""
    found = {}
    inner = [one.name for one in pkgutil.walk_packages(leakgym.__path__, "leakgym.", lambda _: None) if one.ispkg]
    for package in ["leakgym", *(name for name in inner if not name.startswith("leakgym.integrations"))]:
        module = importlib.import_module(package)
        for name in getattr(module, "__all__", []):
            value = getattr(module, name)
            found[f"{package}.{name}"] = parameters(value)
            for member in members(value) if inspect.isclass(value) else []:
                method = getattr(value, member, None)
                found[f"{package}.{name}.{member}"] = parameters(method) if inspect.isroutine(method) else []
    return {name: " ".join(given) for name, given in sorted(found.items())}


def usage(*words):
    with contextlib.redirect_stdout(io.StringIO()) as shown, contextlib.suppress(SystemExit):
        main([*words, "--help"])
    return shown.getvalue()


def flags(*words):
    """The flags of a command and of those below it."""
    text = usage(*words)
    found = {" ".join(["leakgym", *words]): " ".join(sorted(set(re.findall(r"(?m)(?:^  |, )(--[\w-]+)", text))))}
    for name in re.findall(r"(?m)^    ([a-z][\w-]*)(?:  |$)", text):
        found |= flags(*words, name)
    return found


def describe():
    ids = sorted(name for name in gym.registry if name.startswith("leakgym/"))
    return {"version": 1, "ids": ids, "names": exported(), "commands": flags()}


if __name__ == "__main__":
    print(json.dumps(describe(), indent=1))
