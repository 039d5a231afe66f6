"""Measure the memory and the waiting time of a sandbox's processes, given their folders in /proc."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

BLOCK_BYTES = 512


def seconds_starved(processes: Sequence[Path]) -> float:
    """How long the busiest process waited for a processor, less the time that the sandbox's others used."""
    times = [(0, 0)]
    for process in processes:
        with suppress(OSError, ValueError):
            running, waiting, _ = map(int, (process / "schedstat").read_text().split())
            times.append((running, waiting))
    running, waiting = max(times)
    return max(waiting - (sum(own for own, _ in times) - running), 0) / 1e9


def holds_more_than(limit: int, processes: Sequence[Path]) -> bool:
    """It counts memfds too. Files that have a name count against the limit on disk instead."""
    nameless = sum({file: size for process in processes for file, size in _memory_files(process)}.values())
    if sum(map(_resident_bytes, processes)) + nameless <= limit:
        return False
    shares = [_own_shares(process) for process in processes]
    # A memfd that is mapped counts as shared memory too.
    return sum(private for private, _ in shares) + max(sum(shared for _, shared in shares), nameless) > limit


def _resident_bytes(process: Path) -> int:
    """Quick to read, but it counts libraries, and in a forked process its parent's pages again."""
    try:
        _, resident, *_ = (process / "statm").read_text().split()
    except (OSError, ValueError):
        return 0
    return int(resident) * os.sysconf("SC_PAGE_SIZE")


def _own_shares(process: Path) -> tuple[int, int]:
    """The process's proportional share (PSS) of private memory, and of shared memory."""
    with suppress(OSError, ValueError):
        private, shared = re.findall(r"Pss_(?:Anon|Shmem): *(\d+) kB", (process / "smaps_rollup").read_text())
        return int(private) << 10, int(shared) << 10
    return _resident_bytes(process), 0


def _memory_files(process: Path) -> list[tuple[int, int]]:
    """The inode and size of each memfd that it holds open."""
    files = []
    with suppress(OSError):
        for descriptor in (process / "fd").iterdir():
            with suppress(OSError):
                if os.readlink(descriptor).startswith("/memfd:"):
                    details = descriptor.stat()
                    files.append((details.st_ino, details.st_blocks * BLOCK_BYTES))
    return files
