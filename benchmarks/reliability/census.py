"""Count what this process holds, and limit what it may."""

import ctypes
import os
import tempfile
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from leakgym.trace.inotify import standing_watches
from leakgym.trace.instances import shared_instance

PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """From now on a process whose parent dies stays a descendant, and so is still counted."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def limited(**limits: int) -> list[str]:
    """The start of a command that runs in a new user namespace, where these settings of /proc/sys/user are its own."""
    script = "".join(f"echo {value} >/proc/sys/user/{name}; " for name, value in limits.items())
    return ["unshare", "--user", "--map-root-user", "sh", "-ec", f'{script}exec "$@"', "sh"]


def descendants() -> dict[psutil.Process, list[str]]:
    """Each with its arguments. A zombie has none."""
    found = {}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found[process] = [] if process.status() == psutil.STATUS_ZOMBIE else process.cmdline()
    return found


def census(cache: Path) -> dict[str, int]:
    _reap_orphans()
    return {
        "processes": len(descendants()),
        "threads": threading.active_count(),
        "watches": len(standing_watches(shared_instance())),
        "descriptors": psutil.Process().num_fds(),
        "scratch files": len([*Path(tempfile.gettempdir()).iterdir(), *cache.glob("*/partial/*")]),
    }


def disk_bytes(*folders: Path) -> int:
    return sum(path.lstat().st_blocks * 512 for folder in folders for path in folder.rglob("*"))


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _reap_orphans() -> None:
    """As the machine's first process would. A sandbox that leakgym started and forgot is left to be counted."""
    for child in psutil.Process().children():
        with suppress(psutil.Error, OSError):
            is_nested = _namespace_depth(child.pid) > _namespace_depth("self")
            if child.status() == psutil.STATUS_ZOMBIE and (is_nested or child.name() != "bwrap"):
                os.waitpid(child.pid, os.WNOHANG)


def _namespace_depth(pid: int | str) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return len(status.partition("NSpid:")[2].partition("\n")[0].split())
