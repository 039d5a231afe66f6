"""Invent plausible names that no file of the fix already uses."""

import builtins
import keyword
import random
import re
from collections.abc import Iterable, Sequence

_NOUNS = ("value", "item", "entry", "part", "piece", "candidate", "result", "state", "target", "element", "chunk")
_ADJECTIVES = ("current", "next", "raw", "found", "pending", "local", "base", "final", "inner", "active", "chosen")
_VERBS = ("resolve", "compute", "check", "build", "prepare", "derive", "handle", "apply", "select", "collect")
_MODULES = ("support", "impl", "shared", "internals", "common", "extras", "routines", "details")


class NameSupply:
    """A seeded supply of names. `in` says whether the given files already have a name."""

    def __init__(self, contents: Iterable[bytes], rng: random.Random) -> None:
        self._taken = {word.decode() for content in contents for word in re.findall(rb"\w+", content)}
        self._rng = rng

    def __contains__(self, name: str) -> bool:
        return name in self._taken or not name.isascii()

    def variable(self) -> str:
        return self._invent("{}", _NOUNS) if self._rng.random() < 0.3 else self._invent("{}_{}", _ADJECTIVES, _NOUNS)

    def function(self) -> str:
        return self._invent("_{}_{}", _VERBS, _NOUNS)

    def attribute(self) -> str:
        return self._invent("_{}_{}", _ADJECTIVES, _NOUNS)

    def constant(self) -> str:
        return self._invent("_{}_{}", [word.upper() for word in _ADJECTIVES], [word.upper() for word in _NOUNS])

    def module(self, stem: str) -> str:
        # The rest of the repository is unknown here, so the name must be one that it is unlikely to have.
        return self._invent("_{}_{}", [stem.strip("_")], _MODULES)

    def _invent(self, pattern: str, *choices: Sequence[str]) -> str:
        tries = 0
        while True:
            number = str(self._rng.randrange(2, tries)) if tries >= 8 else ""
            name = pattern.format(*map(self._rng.choice, choices)) + number
            if name not in self._taken and not keyword.iskeyword(name) and not hasattr(builtins, name):
                self._taken.add(name)
                return name
            tries += 1
