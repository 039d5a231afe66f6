"""System calls that conda-forge's Python leaves out of `os` and `signal`, since it is built for older kernels."""

import ctypes
import os

PIDFD_SEND_SIGNAL, PIDFD_OPEN = 424, 434  # the same on x86-64 and ARM
MFD_CLOEXEC = 1

_libc = ctypes.CDLL(None, use_errno=True)


def memfd_create(name: str) -> int:
    return _checked(_libc.memfd_create(name.encode(), MFD_CLOEXEC))


def pidfd_open(pid: int) -> int:
    return _checked(_libc.syscall(*map(ctypes.c_long, (PIDFD_OPEN, pid, 0))))


def pidfd_send_signal(descriptor: int, number: int) -> None:
    _checked(_libc.syscall(*map(ctypes.c_long, (PIDFD_SEND_SIGNAL, descriptor, number, 0, 0))))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
