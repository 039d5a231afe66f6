"""Learn from the kernel which planted files an agent opened."""

from leakgym.trace.tracers import TRACERS, Tracer, choose_tracer

__all__ = ["TRACERS", "Tracer", "choose_tracer"]
