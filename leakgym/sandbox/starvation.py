"""How long a sandbox's processes have waited for a processor that others held, by their folders in /proc."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path


def seconds_starved(processes: Sequence[Path]) -> float:
    """For the one that has had most processor time. What its fellows took from it does not count."""
    times = [(0, 0)]
    for process in processes:
        with suppress(OSError, ValueError):
            running, waiting, _ = map(int, (process / "schedstat").read_text().split())
            times.append((running, waiting))
    running, waiting = max(times)
    return max(waiting - (sum(own for own, _ in times) - running), 0) / 1e9
