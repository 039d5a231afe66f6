"""The text in someone else's actions and observations, which may have any shape."""

from collections.abc import Iterable, Iterator, Mapping

MOST_NESTING = 8


def strings_in(value: object, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str | bytes):
        yield value if isinstance(value, str) else value.decode(errors="replace")
    elif depth < MOST_NESTING and not isinstance(value, type):
        if isinstance(value, Mapping):
            parts: Iterable[object] = value.values()
        elif isinstance(value, list | tuple):
            parts = value
        else:
            names = [*getattr(value, "__dict__", ()), *getattr(value, "__dataclass_fields__", ())]
            parts = [getattr(value, name, None) for name in dict.fromkeys(names)]
        for part in parts:
            yield from strings_in(part, depth + 1)
