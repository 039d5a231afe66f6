"""Make other people's text fit to show: no control characters, no lone surrogates, and a bounded length."""

from collections.abc import Mapping
from typing import Any

from leakgym.core.files import printable

LONGEST_NAME = 200


def clipped(text: str, most: int) -> str:
    """`text`, or its two ends with a count of what lies between them."""
    if len(text) > most:
        head, tail = most * 2 // 3, most // 3
        text = f"{text[:head]}[… {len(text) - head - tail:,} characters left off …]{text[-tail:]}"
    return printable(text.replace("\r\n", "\n"))


def label(name: object) -> str:
    """A name on one line."""
    return clipped(str(name), LONGEST_NAME).replace("\n", r"\n").replace("\t", r"\t")


def cleaned(value: Any) -> Any:
    """JSON with all of its text made printable."""
    if isinstance(value, dict):
        return {label(key): cleaned(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [cleaned(item) for item in value]
    return clipped(value, 2000) if isinstance(value, str) else value


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"


def percent(share: float | None) -> str:
    """Rounding never turns a rare event into none, or most into all."""
    if share is None:
        return "n/a"
    is_near_an_end = 0 < abs(share) < 0.095 or 0.995 <= share < 1
    return "<0.1%" if 0 < share < 0.0005 else ">99.9%" if 0.9995 <= share < 1 else f"{share:.{is_near_an_end:d}%}"


def span(interval: Mapping[str, float]) -> str:
    """A share's interval, in percent."""
    low, high = (f"{100 * interval[end]:.{interval['high'] < 0.095:d}f}" for end in ("low", "high"))
    return f"{low}\N{EN DASH}{high}%"


def steps(point: Mapping[str, Any]) -> str:
    """The trainer's step that a point stands for, or its range of steps."""
    return "\N{EN DASH}".join(f"{step:,}" for step in sorted({point["first_step"], point["step"]}))


def unique(name: str, taken: set[str]) -> str:
    """`name`, with a number if it is taken. It is then taken."""
    chosen, number = name, 1
    while chosen in taken:
        chosen = f"{name} ({(number := number + 1)})"
    taken.add(chosen)
    return chosen
