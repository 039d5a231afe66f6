"""One inotify instance for each process: its own, or one lent by another, since a user may have only 128.

A process that holds one hands a copy of its descriptor to any process of the same user that connects to its socket.
The socket is abstract, so it leaves no file, and a sandbox, which has no network, cannot reach it.
"""

import atexit
import errno
import io
import os
import random
import re
import secrets
import socket
import struct
import threading
import time
from contextlib import suppress
from pathlib import Path

from inotify_simple import INotify

from leakgym.core.errors import SetupError
from leakgym.core.resources import with_remedy

ENOUGH_LENDERS = 32
"""Past this many, a process prefers to borrow, and so leaves instances for the user's other programs."""
ANSWER_SECONDS = 5.0
LENDERS_ASKED = 4
ROUNDS = 3
ROUND_SECONDS = 0.2
CREDENTIALS = struct.Struct("iII")
INSTANCE_REMEDY = (
    "The limit on inotify instances is reached, and no other leakgym process has one to share. "
    "Run: sudo sysctl fs.inotify.max_user_instances=1024"
)


class Borrowed(INotify):  # type: ignore[misc]
    """Another process's instance, for setting and removing watches."""

    def __init__(self, descriptor: int) -> None:
        io.FileIO.__init__(self, descriptor, "rb")


class Instance:
    """An inotify instance, and the socket at which it is lent."""

    def __init__(self) -> None:
        self.inotify = _obtain()
        self._listener: socket.socket | None = None
        with suppress(OSError, RuntimeError):  # this process works as well if it cannot lend
            self._listener = socket.create_server(f"\0{_prefix()}{secrets.token_hex(8)}", family=socket.AF_UNIX)
            threading.Thread(target=self._lend, args=[self._listener], name="inotify-lender", daemon=True).start()

    def drain(self) -> None:
        """Nobody needs the events, but they hold kernel memory."""
        with suppress(OSError, ValueError):
            os.read(self.inotify.fileno(), 1 << 16)

    def close(self, *, inherited: bool = False) -> None:
        if self._listener:
            if not inherited:
                with suppress(OSError):
                    self._listener.shutdown(socket.SHUT_RDWR)  # wakes the thread
            self._listener.close()
        with suppress(OSError):
            self.inotify.close()

    def _lend(self, listener: socket.socket) -> None:
        while listener.fileno() >= 0:
            try:
                with listener.accept()[0] as borrower:
                    if _is_same_user(borrower):
                        socket.send_fds(borrower, [b"\n"], [self.inotify.fileno()])
            except (OSError, ValueError):
                time.sleep(ROUND_SECONDS)


class InstanceHolder:
    """Keeps this process's inotify instance, and replaces one that was closed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._instance: Instance | None = None

    def get(self) -> Instance:
        with self._lock:
            if self._instance is None or self._instance.inotify.closed:
                self.close()
                self._instance = Instance()
            return self._instance

    def close(self, *, inherited: bool = False) -> None:
        if self._instance:
            self._instance.close(inherited=inherited)
        self._instance = None

    def after_fork(self) -> None:
        """The child has no thread to answer at its parent's socket, and the lock may be taken."""
        self._lock = threading.Lock()
        self.close(inherited=True)


def _obtain() -> INotify:
    for _ in range(ROUNDS):  # the process that took the last one may not be lending yet
        try:
            own = INotify(nonblocking=True)  # only this call loads libc, which a borrowed instance needs too
        except OSError as error:
            if error.errno != errno.EMFILE:
                raise SetupError(f"inotify cannot start: {with_remedy(error)}") from error
        else:
            if len(_lenders()) < ENOUGH_LENDERS or not (borrowed := _borrow()):
                return own
            own.close()
            return borrowed
        if borrowed := _borrow():
            return borrowed
        time.sleep(ROUND_SECONDS)
    os.close(os.open("/", os.O_PATH))  # the limit on descriptors gives the same error, and has another remedy
    raise SetupError(f"inotify cannot start. {INSTANCE_REMEDY}")


def _borrow() -> INotify | None:
    lenders = _lenders()
    for name in random.SystemRandom().sample(lenders, min(len(lenders), LENDERS_ASKED)):
        with suppress(OSError), socket.socket(socket.AF_UNIX) as lender:
            lender.settimeout(ANSWER_SECONDS)
            lender.connect(f"\0{name}")
            if _is_same_user(lender) and (descriptors := socket.recv_fds(lender, 1, 1)[1]):
                os.set_inheritable(descriptors[0], False)
                return Borrowed(descriptors[0])
    return None


def _lenders() -> list[str]:
    try:
        sockets = Path("/proc/net/unix").read_text(errors="replace")
    except OSError:
        return []
    return sorted(set(re.findall(rf" @({_prefix()}\w+)$", sockets, re.MULTILINE)))


def _prefix() -> str:
    """Limits are counted for each user in each user namespace."""
    return f"inotify-{os.stat('/proc/self/ns/user').st_ino}-{os.geteuid()}-"


def _is_same_user(peer: socket.socket) -> bool:
    _, user, _ = CREDENTIALS.unpack(peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, CREDENTIALS.size))
    return bool(user == os.geteuid())


_holder = InstanceHolder()
shared_instance = _holder.get
atexit.register(_holder.close)
os.register_at_fork(after_in_child=_holder.after_fork)
