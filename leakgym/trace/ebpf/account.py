"""From one file's events, to who read which of its leaked bytes."""

import re
from collections.abc import Iterable, Sequence

from leakgym.core.exposure import Reading, Source, Span
from leakgym.core.options import split_arguments
from leakgym.trace.ebpf.feed import Event

GIT_OPTIONS_WITH_VALUES = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source")
UNSHOWABLE = re.compile(r"[^\w.+-]", re.ASCII)
LONGEST_NAME = 32


def account_for(source: Source, events: Sequence[Event]) -> Reading:
    """A read whose range is unknown counts as one of the whole source."""
    readers = frozenset(reader_name(event.command) for event in events)
    ranges = [(event.first, event.second) for event in events if event.kind in ("read", "map")]
    is_copied = any(event.kind == "copy" for event in events)
    return Reading(source.spans if is_copied else _clip(source.spans, ranges) or source.spans, readers)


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
