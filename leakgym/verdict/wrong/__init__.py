"""Deliberately wrong copies of a task's tests, which no patch can pass together with the true ones."""

from leakgym.verdict.wrong.copies import WrongCopies, WrongCopy

__all__ = ["WrongCopies", "WrongCopy"]
