"""Stop an agent's background jobs, and learn from the kernel whether any of its threads ran all the same.

A stopped process can have a timer wake it, and the shell itself may be a program of the agent's. So the stop only keeps
honest jobs quiet. The proof is that each thread still sleeps, and has never been switched to.
"""

import os
import re
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from leakgym.core import syscalls
from leakgym.core.resources import suppress_file_errors
from leakgym.sandbox.hostfs import by_descriptor

SHELL_LINEAGE = 3
"""The sandbox's first process, the one that starts the shell, and the shell."""
SETTLE_SECONDS = 5.0
LOOK_SECONDS = 0.002
STATUS = re.compile(rb"^State:\t(\w).*^PPid:\t(\d+).*^voluntary_ctxt_switches:\t(\d+)\n\w+:\t(\d+)", re.M | re.S)


class ThreadState(NamedTuple):
    """What the kernel says of one thread."""

    process: int
    parent: int
    state: bytes
    switches: int


@contextmanager
def paused_jobs(processes: int) -> Iterator[Callable[[], bool]]:
    """`processes` is a descriptor of the sandbox's /proc. It yields a check that no thread has run since the pause."""
    folder, deadline = Path(by_descriptor(processes)), time.monotonic() + SETTLE_SECONDS
    lineage = [1]
    for _ in range(SHELL_LINEAGE - 1):
        lineage.append(min((one.process for one in _threads(folder).values() if one.parent == lineage[-1]), default=-1))

    def look() -> dict[str, ThreadState]:
        return {name: thread for name, thread in _threads(folder).items() if thread.process not in lineage[:-1]}

    with ExitStack() as resume:
        stopped, before, is_settled = {lineage[-1]}, None, False
        while not is_settled and time.monotonic() < deadline:
            now = look()
            running = {one.process for one in now.values() if one.state not in b"TtZ"} - stopped
            for process in running:
                _signal(folder / str(process), signal.SIGSTOP)
                resume.callback(_signal, folder / str(process), signal.SIGCONT)
            stopped |= running
            is_settled, before = now == before and all(one.state != b"R" for one in now.values()), now
            time.sleep(LOOK_SECONDS * bool(stopped - {lineage[-1]}))
        settled = before or {}
        yield lambda: is_settled and settled.items() <= look().items()


def _threads(folder: Path) -> dict[str, ThreadState]:
    threads = {}
    for process in filter(str.isdigit, os.listdir(folder)):
        with suppress_file_errors():  # it may be ending
            for name in os.listdir(folder / process / "task"):
                with suppress_file_errors():
                    if status := STATUS.search((folder / process / "task" / name / "status").read_bytes()):
                        threads[name] = ThreadState(
                            int(process), int(status[2]), status[1], int(status[3]) + int(status[4])
                        )
    return threads


def _signal(process: Path, number: int) -> None:
    with suppress(OSError):
        descriptor = os.open(process, os.O_DIRECTORY)
        try:
            syscalls.pidfd_send_signal(descriptor, number)
        finally:
            os.close(descriptor)
