"""What this process may do on this kernel, and clean-up that is safe across a fork."""

import os
import platform
import re
import weakref
from collections.abc import Callable
from pathlib import Path

CAP_SYS_ADMIN = 21


def kernel_version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", platform.release())[:2]))


def has_sys_admin() -> bool:
    status = dict(line.split(b":", 1) for line in Path("/proc/self/status").read_bytes().splitlines())
    return bool(int(status[b"CapEff"], 16) >> CAP_SYS_ADMIN & 1)


def finalizer(owner: object, release: Callable[[], object]) -> "weakref.finalize[[], object]":
    """Like `weakref.finalize`, but a forked worker does not release what belongs to its parent."""
    pid = os.getpid()
    return weakref.finalize(owner, lambda: os.getpid() == pid and release())
