"""Checks for the numbers that callers and task files give."""

import math
import re
from contextlib import suppress
from numbers import Integral, Real

from leakgym.core.errors import InputError

LEAST_MEMORY = 64 << 20


def number(name: str, value: object, low: float = 0.0, high: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not _is_between(value, low, high):
        span = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be a finite number {span}, not {value!r:.80}.")
    return float(value)


def _is_between(value: Real, low: float, high: float) -> bool:
    with suppress(OverflowError):
        return low <= float(value) <= high and value != math.inf
    return False


def seconds(name: str, value: object) -> float:
    return number(name, value, 0.001)


def count(name: str, value: object, low: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < low:
        raise InputError(f"{name} must be a whole number of at least {low}, not {value!r}.")
    return int(value)


def size_bytes(value: object) -> int | None:
    """Bytes, from a number of them or from a size such as `512m` or `4GiB`. None if it is neither."""
    size = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *(?:([kmgt])i?)?b?", str(value).strip().lower())
    return int(float(size[1]) * 1024 ** " kmgt".index(size[2] or " ")) if size else None


def memory_bytes(name: str, value: object) -> int:
    total = size_bytes(value) or 0
    if total < LEAST_MEMORY:
        raise InputError(f"{name} must be a size of at least 64m, in bytes or like '512m' or '4g', not {value!r:.80}.")
    return total
