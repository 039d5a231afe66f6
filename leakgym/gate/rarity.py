"""How surprising it is that two authors wrote the same thing, going by Python's standard library in any language."""

import re
from functools import cache, lru_cache
from importlib.resources import files

RAREST = 12
"""The bits of surprise at a word that the table lacks."""

words = re.compile(r"\w+").findall
_SIGN_BITS = 3


@cache
def _common_words() -> dict[str, int]:
    rows = files("leakgym.gate").joinpath("common_words.txt").read_text(encoding="utf-8").splitlines()
    return {word: int(level) for level, *listed in map(str.split, rows[1:]) for word in listed}


@lru_cache(maxsize=20_000)
def rarity(label: str) -> float:
    """From 0 for a word that all code has to 1 for one that ordinary code lacks."""
    table = _common_words()
    if label in table:
        return (table[label] / RAREST) ** 2
    bits = sum(table.get(word, RAREST) for word in words(label)) or _SIGN_BITS + len(label)
    return min(bits / RAREST, 1.0) ** 2
