"""The cores and memory that this process may use."""

import os
import re
from contextlib import suppress
from pathlib import Path


def cores() -> int:
    return len(os.sched_getaffinity(0))


def free_memory(root: Path = Path("/")) -> int:
    """In bytes, and no more than a container's limit, which /proc/meminfo does not show."""
    available = re.search(r"MemAvailable: *(\d+) kB", (root / "proc/meminfo").read_text())
    limits = [int(available[1]) << 10] if available else []
    own = re.search(r"^0::/(.*)", (root / "proc/self/cgroup").read_text(), re.MULTILINE)
    group = Path(own[1] if own else "")
    for name in [f"{folder}/memory.max" for folder in (group, *group.parents)] + ["memory/memory.limit_in_bytes"]:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int((root / "sys/fs/cgroup" / name).read_text()))
    return min(limits)
