"""Make verified tasks by putting bugs into a Python project that has tests."""

from leakgym.synth.synthesis import Synthesised, synthesise

__all__ = ["Synthesised", "synthesise"]
