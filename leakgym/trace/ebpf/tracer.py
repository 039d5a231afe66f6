"""The eBPF tracer: inotify says whether a file was opened at all, and bpftrace says who read which bytes."""

import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

from leakgym.core.exposure import LeakRead, LeakSource, Span
from leakgym.core.linux import finalizer
from leakgym.core.options import split_arguments
from leakgym.trace.ebpf.feed import Event, FileEvents, TraceLostError, shared_feed
from leakgym.trace.inotify import InotifyTracer

GIT_OPTIONS_WITH_VALUES = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source")
UNSHOWABLE = re.compile(r"[^\w.+-]", re.ASCII)
LONGEST_NAME = 32


class EbpfTracer:
    """Reports what `InotifyTracer` does, narrowed to the bytes that were read wherever those are known."""

    def __init__(self) -> None:
        self._feed, self._inotify = shared_feed(), InotifyTracer()
        self._watches: dict[LeakSource, tuple[int, FileEvents]] = {}
        self._lost = ""
        self._cleanup = ExitStack()
        self._cleanup.callback(self._inotify.close)
        self.close = finalizer(self, self._cleanup.close)

    @property
    def lost(self) -> str:
        return self._inotify.lost or self._lost

    def watch(self, descriptor: int, source: LeakSource) -> None:
        self._inotify.watch(descriptor, source)
        channel = self._feed.watch(descriptor)
        self._cleanup.callback(self._feed.forget, descriptor, channel)  # it runs before inotify closes the descriptor
        self._watches[source] = descriptor, channel

    def opened(self) -> dict[LeakSource, LeakRead]:
        self._lost = self._lost or self._feed.ended
        return {source: self._reading(source) for source in self._inotify.opened()}

    def _reading(self, source: LeakSource) -> LeakRead:
        try:
            events, flooded = ([], True) if self._lost else self._feed.collect(*self._watches[source])
        except TraceLostError as error:
            self._lost, events, flooded = str(error), [], True
        return LeakRead(source.spans) if flooded else account_for(source, events)


def account_for(source: LeakSource, events: Sequence[Event]) -> LeakRead:
    """Who read which leaked bytes of one file. A read whose range is unknown counts as a read of all of them."""
    readers = frozenset(reader_name(event.command) for event in events)
    ranges = [(event.first, event.second) for event in events if event.kind in ("read", "map")]
    is_copied = any(event.kind == "copy" for event in events)
    return LeakRead(source.spans if is_copied else _clip(source.spans, ranges) or source.spans, readers)


def reader_name(command: str) -> str:
    """What a process calls itself, with git's subcommand. An agent can choose it, so nothing is decided by it."""
    program, *arguments = command.split("\\x00")
    words = [program.rpartition("/")[2]]
    if words == ["git"]:
        words += split_arguments(arguments, GIT_OPTIONS_WITH_VALUES, stop_at_operand=True).operands[:1]
    return " ".join(UNSHOWABLE.sub("?", word)[:LONGEST_NAME] for word in words if word) or "?"


def _clip(spans: Iterable[Span], ranges: Sequence[tuple[int, int]]) -> tuple[Span, ...]:
    pieces = (
        Span(max(span.start, start), min(span.end, end), span.object_id) for span in spans for start, end in ranges
    )
    return tuple(piece for piece in pieces if piece.start < piece.end)
