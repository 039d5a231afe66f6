"""Where leaked content lies, and which of it an agent read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

TIERS = ("fut", "hid", "scan")
"""The kinds of leak, from the least to the most deliberate dig."""
MOST_NAMED = 12


class Span(NamedTuple):
    """The bytes of a file that hold leaked content, and the git object that they are, if any."""

    start: int
    end: int
    object_id: str = ""


@dataclass(frozen=True)
class LeakSource:
    """A file in the workspace that holds leaked content and nothing that ordinary work needs."""

    path: PurePosixPath
    reveals: frozenset[str]
    """The repository files whose change it gives away."""
    spans: tuple[Span, ...]
    is_text: bool


@dataclass(frozen=True)
class LeakRead:
    """The leaked bytes of a source that may have been read."""

    spans: tuple[Span, ...] = ()
    readers: frozenset[str] = frozenset()
    """The programs that did it, such as `git cat-file`, if the tracer can tell."""

    def __or__(self, other: "LeakRead") -> "LeakRead":
        joined: list[Span] = []
        for span in sorted(self.spans + other.spans):
            if joined and span.start <= joined[-1].end and span.object_id == joined[-1].object_id:
                joined[-1] = joined[-1]._replace(end=max(span.end, joined[-1].end))
            else:
                joined.append(span)
        return LeakRead(tuple(joined), self.readers | other.readers)


@dataclass(frozen=True)
class Taint:
    """A source that was seen, at its first read."""

    step: int
    source: LeakSource
    reason: str
    reading: LeakRead = LeakRead()
    """Everything that was read of the source, in that step and in others."""

    def describe(self) -> str:
        spans = [
            f"bytes {span.start}-{span.end}" + (f" of object {span.object_id}" if span.object_id else "")
            for span in self.reading.spans or self.source.spans
        ]
        readers = [f"`{reader}`" for reader in sorted(self.reading.readers)]
        by = f", with {listed(readers)}" if readers else ""
        held = listed(sorted(self.source.reveals))
        return f"step {self.step} read {self.source.path} ({listed(spans)}{by}), which leaks {held}: {self.reason}."


@dataclass(frozen=True)
class Exposure:
    """What an agent has read so far."""

    level: str = "none"
    pool: tuple[Taint, ...] = ()
    lost: str = ""
    """Why the trace is incomplete, if it is."""
    dug: bool = False
    """Some read was not in passing."""
    shown: bool = False
    """Some read printed a leaked line."""

    @property
    def revealed(self) -> frozenset[str]:
        return frozenset(path for taint in self.pool for path in taint.source.reveals)


def listed(items: Sequence[str]) -> str:
    more = len(items) - MOST_NAMED
    return ", ".join(items[:MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
