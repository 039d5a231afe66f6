"""Runs inside a sandbox, on Python 3.6 or later with the standard library alone. `main` answers one request.

`start` leaves a process that counts the opens of some files. Its answers are running totals, signed with a key that
it alone holds, so asking it, or starting another, hides nothing. Changed files are listed without it.
"""

import base64
import contextlib
import ctypes
import hmac
import json
import os
import socket
import stat
import struct
import zlib
from typing import Any

OPEN_ONCE = 0x20 | 0x1 | 0x80000000  # IN_OPEN, IN_ACCESS and IN_ONESHOT
OPENED, OVERFLOW = 0x21, 0x4000
MOST_PRINTED, MOST_BYTES, SECONDS = 4000, 16 << 20, 60


class OpenCounter:
    def __init__(self) -> None:
        self.libc = ctypes.CDLL(None, use_errno=True)
        self.queue = self.checked(self.libc.inotify_init1(os.O_NONBLOCK))
        self.armed = {}  # type: dict[int, tuple[int, str]]
        self.counts = {}  # type: dict[str, int]
        self.lost = ""

    def checked(self, result: int) -> int:
        if result < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return result

    def watch(self, path: str) -> None:
        self.counts.setdefault(path, 0)
        self.arm(os.open(path, os.O_PATH | os.O_NOFOLLOW), path)

    def arm(self, pinned: int, path: str) -> None:
        watch = self.libc.inotify_add_watch(self.queue, b"/proc/self/fd/%d" % pinned, ctypes.c_uint32(OPEN_ONCE))
        self.armed[self.checked(watch)] = (pinned, path)

    def collect(self) -> None:
        events, fired = b"", []
        with contextlib.suppress(BlockingIOError):
            while True:
                events += os.read(self.queue, 1 << 16)
        for watch, mask, _, _ in struct.iter_unpack("iIII", events):  # a file's events carry no name
            if mask & OVERFLOW:
                self.lost = "the event queue overflowed"
            elif mask & OPENED and watch in self.armed:
                fired.append(self.armed.pop(watch))
        for pinned, path in fired:
            self.counts[path] += 1
            self.arm(pinned, path)

    def serve(self, listener: socket.socket, key: bytes) -> None:
        while True:
            with contextlib.suppress(OSError, ValueError, KeyError, TypeError), listener.accept()[0] as link:
                link.settimeout(SECONDS)
                asked = json.loads(link.makefile().readline())
                if asked["stop"]:
                    return
                try:
                    self.collect()
                except OSError as error:
                    self.lost = str(error)
                body = json.dumps([asked["nonce"], self.counts, self.lost])
                link.sendall(json.dumps([body, hmac.new(key, body.encode(), "sha256").hexdigest()]).encode())


def start(request: Any) -> Any:
    with open(request["orders"]) as stream:
        orders = json.load(stream)
    os.unlink(request["orders"])
    counter, listener = OpenCounter(), socket.socket(socket.AF_UNIX)
    for path in orders["watch"]:
        counter.watch(path)
    listener.bind("\0" + request["address"])
    listener.listen(8)
    if os.fork() == 0:
        try:
            os.setsid()
            os.chdir("/")
            for number in range(3):
                os.dup2(os.open(os.devnull, os.O_RDWR), number)
            counter.libc.prctl(4, 0, 0, 0, 0)  # not dumpable: only root can read the key
            counter.serve(listener, orders["key"].encode())
        finally:
            os._exit(0)
    return {}


def unpack(request: Any) -> Any:
    """Write files, for the repository's owner. Returns a time from before that, on the clock that files use."""
    owner, before = os.stat(request["repo"]), os.stat(request["archive"]).st_ctime_ns
    with open(request["archive"], "rb") as stream:
        files = json.loads(zlib.decompress(stream.read()).decode())
    os.unlink(request["archive"])

    def hand_over(path: str) -> None:
        with contextlib.suppress(PermissionError):
            os.lchown(path, owner.st_uid, owner.st_gid)

    def make_folder(folder: str) -> None:
        if not os.path.isdir(folder):
            make_folder(os.path.dirname(folder))
            os.mkdir(folder)
            hand_over(folder)

    for path, content, mode, time in files:
        make_folder(os.path.dirname(path))
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        with open(path, "xb") as target:
            target.write(base64.b64decode(content))
        os.chmod(path, mode & 0o777)
        hand_over(path)
        os.utime(path, time and (time, time))
    return {"time": before}


def walk(folder: str, skipped: Any) -> Any:
    with contextlib.suppress(OSError):
        entries = list(os.scandir(folder))
        yield folder, os.lstat(folder), [entry.name for entry in entries]
        for entry in entries:
            with contextlib.suppress(OSError):
                if not entry.is_dir(follow_symlinks=False):
                    yield entry.path, entry.stat(follow_symlinks=False), None
                elif entry.name not in skipped and not os.path.exists(entry.path + "/pyvenv.cfg"):
                    yield from walk(entry.path, skipped)


def content_of(path: str, details: os.stat_result) -> bytes:
    if stat.S_ISLNK(details.st_mode):
        return os.fsencode(os.readlink(path))
    if not stat.S_ISREG(details.st_mode) or details.st_size > MOST_BYTES:
        raise OSError("not a file to read")
    with open(path, "rb") as stream:
        return stream.read()


def look(request: Any) -> Any:
    """The files and listings that changed since a time, smallest first, and then the counts."""
    files, folders, room = {}, {}, MOST_BYTES
    found = [item for top in request["folders"] for item in walk(top, request["skipped"])]
    for path, details, names in sorted(found, key=lambda item: item[1].st_size):
        if details.st_ctime_ns < request["since"]:
            continue
        if names is not None:
            folders[path] = names
        elif details.st_size <= room:
            with contextlib.suppress(OSError):
                files[path] = [base64.b64encode(content_of(path, details)).decode(), details.st_mode]
                room -= details.st_size
    return {"files": files, "folders": folders, "counts": ask(request), "repo": os.path.isdir(request["repo"])}


def ask(request: Any, stop: bool = False) -> Any:
    with contextlib.suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as link:
        link.settimeout(SECONDS)
        link.connect("\0" + request["address"])
        link.sendall(json.dumps({"nonce": request["nonce"], "stop": stop}).encode() + b"\n")
        return json.loads(link.makefile().read())
    return None


def main(request: Any) -> None:
    work: Any = {"start": start, "unpack": unpack, "look": look, "stop": lambda r: ask(r, True)}
    answer = base64.b64encode(zlib.compress(json.dumps(work[request["do"]](request)).encode())).decode()
    if len(answer) > MOST_PRINTED:  # providers cut long output
        with open(request["spill"], "w") as stream:
            stream.write(answer)
        answer = "-"
    print(request["nonce"] + ":" + answer)
