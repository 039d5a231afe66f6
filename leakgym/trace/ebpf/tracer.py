"""The eBPF tracer: inotify says whether a file was opened at all, and bpftrace by whom and where."""

import os
import weakref
from contextlib import ExitStack

from leakgym.core.exposure import Reading, Source
from leakgym.trace.ebpf.account import account_for
from leakgym.trace.ebpf.feed import Channel, TraceLostError, shared_feed
from leakgym.trace.inotify import InotifyTracer


class EbpfTracer:
    """Reports what `InotifyTracer` does, narrowed to the bytes that were read wherever those are known."""

    def __init__(self) -> None:
        self._feed, self._inotify = shared_feed(), InotifyTracer()
        self._watches: dict[Source, tuple[int, Channel]] = {}
        self._lost = ""
        self._cleanup = ExitStack()
        self._cleanup.callback(self._inotify.close)
        self.close = weakref.finalize(self, _release, self._cleanup, os.getpid())

    @property
    def lost(self) -> str:
        return self._inotify.lost or self._lost

    def watch(self, descriptor: int, source: Source) -> None:
        self._inotify.watch(descriptor, source)
        channel = self._feed.watch(descriptor)
        self._cleanup.callback(self._feed.forget, descriptor, channel)  # it runs before inotify closes the descriptor
        self._watches[source] = descriptor, channel

    def opened(self) -> dict[Source, Reading]:
        self._lost = self._lost or self._feed.ended
        return {source: self._reading(source) for source in self._inotify.opened()}

    def _reading(self, source: Source) -> Reading:
        try:
            events, flooded = ([], True) if self._lost else self._feed.collect(*self._watches[source])
        except TraceLostError as error:
            self._lost, events, flooded = str(error), [], True
        return Reading(source.spans) if flooded else account_for(source, events)


def _release(cleanup: ExitStack, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # a forked worker must not end its parent's watches
        cleanup.close()
