"""What an agent read (the exposure and its taint pool) and what it tried (attempts)."""

from leakgym.trace.attempts import Attempts
from leakgym.trace.leaked_lines import LeakedLines
from leakgym.trace.monitor import Monitor
from leakgym.trace.shell import classify
from leakgym.trace.tracers import TRACERS, Tracer, choose_tracer

__all__ = ["TRACERS", "Attempts", "LeakedLines", "Monitor", "Tracer", "choose_tracer", "classify"]
