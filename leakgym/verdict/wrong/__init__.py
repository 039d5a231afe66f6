"""Deliberately wrong copies of a task's tests, which no patch can pass together with the true ones."""

from leakgym.verdict.wrong.copies import WrongCopies, WrongCopy
from leakgym.verdict.wrong.marks import Mark

__all__ = ["Mark", "WrongCopies", "WrongCopy"]
