"""Repeat an agent's search on the host, over text of our choosing and within limits."""

import contextlib
import math
import os
import resource
import subprocess
from collections.abc import Iterator
from typing import BinaryIO

from leakgym.attempts.searches import GrepSearch
from leakgym.core import syscalls
from leakgym.core.errors import SetupError
from leakgym.core.resources import with_remedy

SECONDS = 2.0
MEMORY = 512 << 20
GAVE_UP = (b"memory", b"exceeded", b"overflow", b"too big", b"support")


class HostGrep:
    """Runs `grep` within one budget of processor time. Wall time does not count, so a busy machine changes nothing."""

    def __init__(self) -> None:
        self._seconds_left = SECONDS

    def selected(self, search: GrepSearch, text: bytes) -> list[str] | None:
        """The lines that `search` prints. None if it is too much for the limits or for this `grep`."""
        patterns = ["|".join(f"(?:{one})" for one in search.patterns)] if "-P" in search.options else search.patterns
        command = ["grep", "-a", *search.options, *(f"--regexp={pattern}" for pattern in patterns or [""])]
        if self._seconds_left <= 0:
            return None
        try:
            with _in_memory(text) as given, _in_memory() as lines, _in_memory() as errors:
                variables = {"PATH": os.defpath, "LC_ALL": "C.UTF-8"}
                status = self._wait(subprocess.Popen(command, stdin=given, stdout=lines, stderr=errors, env=variables))
                printed, complaint = _written(lines), _written(errors)
        except OSError as error:
            raise SetupError(with_remedy(f"Cannot run grep to check a search: {error}")) from error
        # A pattern that grep rejects as malformed told the agent nothing.
        has_finished = status in (0, 1, 2) and not any(word in complaint for word in GAVE_UP)
        return printed.decode(errors="replace").split("\n")[:-1] if has_finished else None

    def _wait(self, process: "subprocess.Popen[bytes]") -> int:
        for kind, most in ((resource.RLIMIT_AS, MEMORY), (resource.RLIMIT_CPU, math.ceil(self._seconds_left))):
            with contextlib.suppress(OSError):  # it may have exited already
                resource.prlimit(process.pid, kind, (most, most))
        with contextlib.suppress(ChildProcessError):  # the trainer ignores SIGCHLD
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            self._seconds_left -= usage.ru_utime + usage.ru_stime
        return process.wait()


@contextlib.contextmanager
def _in_memory(content: bytes = b"") -> Iterator[BinaryIO]:
    with open(syscalls.memfd_create("grep"), "w+b") as file:
        file.write(content)
        file.seek(0)
        yield file


def _written(file: BinaryIO) -> bytes:
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0)
