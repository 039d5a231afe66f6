"""Say which extra a feature needs."""

from collections.abc import Iterator
from contextlib import contextmanager

from leakgym.core.errors import SetupError


class MissingExtraError(SetupError, ImportError):
    """An optional library is not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Put this around the imports of an optional library."""
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f"This needs leakgym's `{extra}` extra ({error}). In a clone of leakgym, run: pip install '.[{extra}]'"
        ) from error
