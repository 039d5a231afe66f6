"""One bpftrace for each trainer process, whose events are sorted by the file that they concern."""

import itertools
import os
import re
import secrets
import subprocess
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from leakgym.core.errors import SetupError
from leakgym.trace.ebpf.program import BpfOrder, program
from leakgym.trace.ebpf.requirements import FALLBACK, require_ebpf

START_SECONDS = 120.0
REPORT_SECONDS = 20.0
GREETING_SECONDS = 0.02
SETTINGS = {"BPFTRACE_STRLEN": "128", "BPFTRACE_MAP_KEYS_MAX": "32768", "BPFTRACE_PERF_RB_PAGES": "256"}
# The kernel kills bpftrace with the thread that started it. `$1` covers a trainer that died before that was set up.
LAUNCH = (
    *("setpriv", "--pdeathsig", "KILL", "unshare", "--mount", "--propagation", "slave", "sh", "-ec"),
    '[ "$PPID" = "$1" ]; [ -d /sys/kernel/tracing/events ] || mount -t tracefs tracefs /sys/kernel/tracing; '
    "exec bpftrace -q --no-warnings -B line -",
    "sh",
)
LINE = re.compile(r"(\d+) ([a-z]+) (\d+) (\d+) (\d+) ?(.*)")


class TraceLostError(Exception):
    """Some events may never arrive."""


class Event(NamedTuple):
    kind: str
    pid: int
    first: int
    second: int
    command: str
    """The start of the process's arguments, with `\\x00` between them."""


@dataclass
class FileEvents:
    """The events of one watched file."""

    key: int
    events: list[Event] = field(default_factory=list)
    received: int = 0
    report: Event | None = None


class Feed:
    """Starts bpftrace, which ends with this process."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[str]
        self.ended = ""
        """Why no more events will come."""
        self._secret, self._keys = secrets.randbits(62), itertools.count(1)
        self._channels = {0: FileEvents(0)}
        self._news = threading.Condition()
        self._said: deque[str] = deque(maxlen=8)
        threading.Thread(target=self._serve, name="bpftrace-reader", daemon=True).start()
        self._await_start()

    def watch(self, descriptor: int) -> FileEvents:
        channel = FileEvents(next(self._keys))
        self._channels[channel.key] = channel
        self.order(BpfOrder.WATCH, descriptor, channel)
        return channel

    def forget(self, descriptor: int, channel: FileEvents) -> None:
        self.order(BpfOrder.FORGET, descriptor, channel)
        self._channels.pop(channel.key, None)

    def order(self, order: BpfOrder, descriptor: int, channel: FileEvents) -> None:
        with suppress(OSError):
            os.posix_fadvise(descriptor, self._secret, channel.key, order)

    def collect(self, descriptor: int, channel: FileEvents) -> tuple[list[Event], bool]:
        """The events since the last call, and whether they used up their allowance.

        Each processor has its own buffer, so a report can overtake events. It says how many to wait for.
        """

        def is_complete() -> bool:
            return channel.report is not None and channel.received >= channel.report.first

        with self._news:
            channel.report = None
            self.order(BpfOrder.REPORT, descriptor, channel)
            self._news.wait_for(lambda: is_complete() or self.ended, REPORT_SECONDS)
            report = channel.report
            if report is None or not is_complete():
                raise TraceLostError(self.ended or f"bpftrace dropped events, or was silent for {REPORT_SECONDS:g} s")
            events, channel.events = channel.events, []
        return events, report.first >= report.second

    def has_ended(self) -> bool:
        """It asks for an answer, since a bpftrace that was killed takes a while to close its output."""
        self._greet(REPORT_SECONDS)
        return bool(self.ended)

    def _greet(self, seconds: float) -> Event | None:
        channel, deadline = self._channels[0], time.monotonic() + seconds
        descriptor = os.open("/", os.O_PATH)
        try:
            with self._news:
                channel.events.clear()
                while not channel.events and not self.ended and time.monotonic() < deadline:
                    self.order(BpfOrder.GREET, descriptor, channel)
                    self._news.wait(GREETING_SECONDS)
                return next(iter(channel.events), None)
        finally:
            os.close(descriptor)

    def _await_start(self) -> None:
        """bpftrace prints nothing until every probe is attached."""
        try:
            answer = self._greet(START_SECONDS)
            if not answer or answer.pid != os.getpid():
                problem = "it misreads this kernel's records" if answer else self.ended or "it gave no answer"
                said = "".join(f"\n  {line:.200}" for line in self._said)
                raise SetupError(
                    f"The eBPF tracer did not start: {problem}.{said}\n"
                    f"It needs bpftrace 0.17 or later, and a kernel that allows BPF tracepoints. {FALLBACK}"
                )
        except BaseException:
            with suppress(AttributeError):
                self.process.kill()
            raise

    def _serve(self) -> None:
        reason = "its events could not be read"
        try:
            self.process = subprocess.Popen(
                [*LAUNCH, str(os.getpid())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={"PATH": os.environ.get("PATH", os.defpath), **SETTINGS},
                cwd="/",
                start_new_session=True,  # Ctrl-C is for the trainer to handle
                encoding="ascii",
                errors="replace",
            )
            assert self.process.stdin and self.process.stdout
            with suppress(BrokenPipeError), self.process.stdin as script:
                script.write(program(self._secret))
            # Unbuffered, since a buffer's lock would stay taken in a forked worker.
            with self.process.stdout as output:
                rest = b""
                while chunk := os.read(output.fileno(), 1 << 16):
                    *lines, rest = (rest + chunk).split(b"\n")
                    self._deliver(lines)
            reason = f"bpftrace ended with status {self.process.wait()}"
        except OSError as error:
            reason = f"bpftrace cannot be run ({error})"
        finally:
            with self._news:
                self.ended = reason
                self._news.notify_all()

    def _deliver(self, lines: list[bytes]) -> None:
        with self._news:
            for line in (line.decode("ascii", "replace") for line in lines):
                if not (match := LINE.fullmatch(line)):
                    self._said.append(line)
                elif channel := self._channels.get(int(match[1])):
                    event = Event(match[2], int(match[3]), int(match[4]), int(match[5]), match[6])
                    if event.kind == "report":
                        channel.report = event
                    else:
                        channel.events.append(event)
                        channel.received += 1
            self._news.notify_all()


_locks: dict[int, threading.Lock] = {}
_feeds: dict[int, Feed] = {}


def shared_feed() -> Feed:
    """This process's feed, started again if it has ended. A forked worker has no reader thread, and gets its own."""
    pid = os.getpid()
    with _locks.setdefault(pid, threading.Lock()):
        if pid not in _feeds or _feeds[pid].has_ended():
            require_ebpf()
            _feeds[pid] = Feed()
        return _feeds[pid]
