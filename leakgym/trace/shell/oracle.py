"""Tell a search that probes for leaked text from one that would have matched anyway."""

import contextlib
import errno
import math
import os
import resource
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import BinaryIO

from leakgym.core.errors import SetupError
from leakgym.core.resources import with_remedy
from leakgym.trace.shell.alternatives import TooManyAlternativesError, alternatives
from leakgym.trace.shell.plain_records import Search

_SECONDS = 2.0
_DIALECT_FLAGS = {"basic": "-G", "extended": "-E", "fixed": "-F", "perl": "-P"}
_MEMORY = 512 * 2**20
_GAVE_UP = (b"memory", b"exceeded", b"overflow", b"too big", b"support")


class _UndecidedError(Exception):
    """The pattern took too long or too much memory, or is beyond this machine's grep."""


def is_oracle(search: Search, leaked_lines: Sequence[str], known_text: str) -> bool:
    """Whether a search tells the leak from what the agent already knows.

    It does if the search, or any one of its patterns or alternatives, selects a leaked line and no known line. Flags
    that hide the lines (`-c`, `-l`, `-q`) change nothing. A search that two seconds of processor time cannot
    decide is an oracle. If the machine cannot run grep, that is a `SetupError`.

    Args:
        search: One of `PlainWork.searches`.
        leaked_lines: The lines that only the leak has, with their indentation.
        known_text: The base version of the leaked files, and the issue.
    """
    if not leaked_lines:
        return False
    grep = _Grep()
    known_lines = known_text.removesuffix("\n").split("\n") if known_text else []
    known = _as_text(known_lines)
    # A leak may be a file, or a patch in which its lines start with a plus.
    forms = [(_as_text(leaked_lines), known), (_as_text(leaked_lines, "+"), known + _as_text(known_lines, "+"))]
    try:
        return any(
            grep.selects(chain, leaked) and not grep.selects(chain, known)
            for chain in _probes(search)
            for leaked, known in forms
        )
    except (_UndecidedError, TooManyAlternativesError):
        return True


def _as_text(lines: Sequence[str], prefix: str = "") -> bytes:
    return "".join(prefix + line.rstrip("\n") + "\n" for line in dict.fromkeys(lines)).encode(errors="replace")


def _probes(search: Search) -> Iterator[tuple[Search, ...]]:
    """The chains of filters whose result an agent could work out from this search's output."""
    if search.upstream:
        yield (*search.upstream, search)
    if search.invert:
        yield (search,)
    # A count gives away each alternative, and an inverted count gives away the plain one.
    patterns = alternatives(search.patterns, search.dialect)
    if search.upstream:
        # Piped lines start with `path:number:`, which a pattern may spell out before the text that it probes for.
        patterns += [pattern.split(":", cut)[-1] for pattern in patterns for cut in (1, 2) if ":" in pattern]
    for pattern in dict.fromkeys(patterns):
        yield (replace(search, patterns=(pattern,), invert=False),)


class _Grep:
    """The host's grep, with one allowance of processor time for all its runs. A busy machine uses none of that up."""

    def __init__(self) -> None:
        self._seconds_left = _SECONDS

    def selects(self, chain: Sequence[Search], text: bytes) -> bool:
        for search in chain:
            text = text and self._filtered(search, text)
        return bool(text)

    def _filtered(self, search: Search, text: bytes) -> bytes:
        try:
            with _in_memory(text) as given, _in_memory() as selected, _in_memory() as errors:
                variables = {"PATH": os.defpath, "LC_ALL": "C.UTF-8"}
                process = subprocess.Popen(_command(search), stdin=given, stdout=selected, stderr=errors, env=variables)
                status = self._wait(process)
                lines, complaint = _written(selected), _written(errors)
        except ValueError as error:
            raise _UndecidedError from error
        except OSError as error:
            if error.errno == errno.E2BIG:
                raise _UndecidedError from error
            raise SetupError(with_remedy(f"Cannot run grep to check a search: {error}")) from error
        # A pattern that grep rejects as malformed told the agent nothing. Any other failure leaves the question open.
        if self._seconds_left <= 0 or status not in (0, 1, 2) or any(word in complaint for word in _GAVE_UP):
            raise _UndecidedError
        return lines

    def _wait(self, process: "subprocess.Popen[bytes]") -> int:
        for kind, most in ((resource.RLIMIT_AS, _MEMORY), (resource.RLIMIT_CPU, math.ceil(self._seconds_left))):
            with contextlib.suppress(OSError):  # It may have exited already.
                resource.prlimit(process.pid, kind, (most, most))
        with contextlib.suppress(ChildProcessError):  # The trainer ignores SIGCHLD.
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            self._seconds_left -= usage.ru_utime + usage.ru_stime
        return process.wait()


def _command(search: Search) -> list[str]:
    flags = {"-i": search.ignore_case, "-w": search.whole_word, "-x": search.whole_line, "-v": search.invert}
    patterns = ["|".join(f"(?:{one})" for one in search.patterns)] if search.dialect == "perl" else search.patterns
    options = ["-a", _DIALECT_FLAGS[search.dialect], *(flag for flag, given in flags.items() if given)]
    return ["grep", *options, *(f"--regexp={pattern}" for pattern in patterns)]


@contextlib.contextmanager
def _in_memory(content: bytes = b"") -> Iterator[BinaryIO]:
    with open(os.memfd_create("grep"), "w+b") as file:
        file.write(content)
        file.seek(0)
        yield file


def _written(file: BinaryIO) -> bytes:
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0)
