"""The trace of a sandbox that the host cannot see, taken by a small program inside it."""

from leakgym.trace.watcher.client import Watcher

__all__ = ["Watcher"]
