"""Records and helpers that every stage shares."""

from functools import partial
from typing import TYPE_CHECKING

from leakgym.lazy import submodule

if not TYPE_CHECKING:
    __getattr__ = partial(submodule, __name__)
