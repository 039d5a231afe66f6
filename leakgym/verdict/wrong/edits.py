"""One change that makes a test wrong. It contradicts one statement, and leaves all before that as it is."""

import ast
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto

FAILED_CHECKS = ("AssertionError", "Failed")
Replacement = tuple[int, int, str]
Maker = Callable[[random.Random], list[Replacement]]


class MutationKind(Enum):
    """What a right fix's failure at the edited statement shows."""

    VALUE = auto()
    """Another expected value. The failure shows the true one, which this copy of the tests does not hold."""
    BLIND = auto()
    """Only that the patch does not go along with whatever a test expects."""
    OPPOSITE = auto()
    """That the true statement holds."""
    ESCAPE = auto()
    """The expected exception, which nothing catches any more."""


@dataclass(frozen=True)
class CheckMutation:
    """`make` gives the replacements, which may differ from seed to seed. A right fix fails in `statement`."""

    kind: MutationKind
    statement: ast.stmt
    make: Maker
    exceptions: tuple[str, ...] = ()
    pattern: str = ""
    is_for_one_case: bool = False
    """Only the function's first case is sure to fail."""

    @property
    def is_proof(self) -> bool:
        return self.kind is not MutationKind.BLIND

    @property
    def changes_a_value(self) -> bool:
        """Only such an edit finds an object that equals everything."""
        return self.kind in (MutationKind.VALUE, MutationKind.BLIND)


def replaced(content: bytes, replacements: Iterable[Replacement]) -> bytes:
    for start, end, text in sorted(replacements, reverse=True):
        content = content[:start] + text.encode() + content[end:]
    return content
