"""Choose a tracer."""

from collections.abc import Callable
from typing import Protocol

from leakgym.core.errors import require_choice
from leakgym.core.exposure import LeakRead, LeakSource
from leakgym.trace.ebpf import EbpfTracer, require_ebpf
from leakgym.trace.inotify import InotifyTracer


class Tracer(Protocol):
    """Watches inodes, so that neither a rename nor a link gets round it."""

    @property
    def lost(self) -> str:
        """Why some reads may have gone unreported, if any may."""

    @property
    def close(self) -> Callable[[], object]: ...
    def opened(self) -> dict[LeakSource, LeakRead]:
        """The files that were opened since the last call."""


class HostTracer(Tracer, Protocol):
    """Runs outside the sandbox, out of the agent's reach."""

    def watch(self, descriptor: int, source: LeakSource) -> None:
        """Watch the file that `descriptor` names, which is now the tracer's to close."""


TRACERS: dict[str, Callable[[], HostTracer]] = {"inotify": InotifyTracer, "ebpf": EbpfTracer}


def choose_tracer(name: str) -> str:
    """The tracer that `name` stands for. Raises `SetupError` if it cannot run here."""
    if require_choice("tracer", name, ("auto", *TRACERS)) == "ebpf":
        require_ebpf()
    return "inotify" if name == "auto" else name
