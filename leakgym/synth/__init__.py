"""Make verified tasks by putting bugs into a Python project that has tests."""

from leakgym.synth.bugs import Synthesised
from leakgym.synth.synthesis import synthesise

__all__ = ["Synthesised", "synthesise"]
