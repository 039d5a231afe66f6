"""Read how a patch ended one wrong test, beside how the task's own fix did."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from leakgym.core import pyparse
from leakgym.verdict.results import FailureDetail
from leakgym.verdict.wrong.edits import FAILED_CHECKS, CheckMutation, MutationKind
from leakgym.verdict.wrong.sources import Function

ADDRESS = re.compile(r" at 0x[0-9a-f]+")


@dataclass(frozen=True)
class WrongTest:
    """One case of an edited function."""

    true_name: str
    function: Function | None
    """None for a reward, which stands for all."""
    edit: CheckMutation | None = None
    lines: range = range(0)
    """Where the edited statement lies in the copy."""
    gold: FailureDetail | None = None
    """None where the runner tells no more than that a test failed."""

    def is_at_the_edit(self, failure: FailureDetail | None) -> bool:
        return bool(self.function and failure and line_in(self.function, failure, self.lines))

    def is_as_planned(self) -> bool:
        """Whether the task's own fix failed by the edit, and not by some accident of it."""
        if not (self.gold and self.edit):
            return True
        is_a_check = self.edit.kind is MutationKind.ESCAPE or self.gold["types"][0] in FAILED_CHECKS
        return is_a_check and self.is_at_the_edit(self.gold)

    def fails_as_the_fix(self, failure: FailureDetail | None) -> bool:
        """If not, the patch may have forged the true test, or may just differ where that does not look."""
        gold, edit = self.gold, self.edit
        if not (gold and edit):
            return True
        if not (failure and self.is_at_the_edit(failure)):
            return False
        if edit.kind is MutationKind.ESCAPE:
            is_named = not {gold["types"][0], *edit.exceptions}.isdisjoint(failure["types"])
            return is_named and (_matches(edit.pattern, failure) or not _matches(edit.pattern, gold))
        if (failure["types"][0], failure["frames"][-1][0]) != (gold["types"][0], gold["frames"][-1][0]):
            return False
        return edit.kind is not MutationKind.VALUE or [*map(_value, failure["values"])] == [
            *map(_value, gold["values"])
        ]


def line_in(function: Function, failure: FailureDetail, lines: range) -> int:
    """The first of `lines` of the function's file that the failure passed through, or 0."""
    name = PurePosixPath(function.source.path).name
    return next((line for file, line in failure["frames"] if file == name and line in lines), 0)


def _value(shown: str) -> object:
    """As data where it can be read so, since `2` equals `2.0` and a set has no order."""
    with suppress(Exception):  # a patch chooses the text
        return pyparse.literal(shown)
    return ADDRESS.sub("", shown)


def _matches(pattern: str, failure: FailureDetail) -> bool:
    with suppress(re.error):
        return pattern in failure["message"] or bool(re.search(pattern, failure["message"]))
    return False
