"""Refuse the system calls that namespaces do not confine. Under Docker, the daemon's profile has this job.

The session keyring is inherited from the trainer, and vsock reaches a virtual machine's host from any network
namespace. io_uring could open such a socket past this filter.
"""

import errno
import platform
import struct
from functools import cache
from typing import NamedTuple


class SyscallNumbers(NamedTuple):
    """One architecture's numbers."""

    architecture: int
    socket: int
    refused: tuple[int, ...]
    """add_key, request_key and keyctl; on i386 also socketcall, whose arguments a filter cannot read."""


MACHINES = {
    "x86_64": (SyscallNumbers(0xC000003E, 41, (248, 249, 250)), SyscallNumbers(0x40000003, 359, (286, 287, 288, 102))),
    "aarch64": (SyscallNumbers(0xC00000B7, 198, (217, 218, 219)), SyscallNumbers(0x40000028, 281, (309, 310, 311))),
}
IO_URING_SETUP, AF_VSOCK, X32_CALLS = 425, 40, 0x40000000
LOAD, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x15, 0x35, 0x06
NUMBER, ARCHITECTURE, FIRST_ARGUMENT = 0, 4, 16  # offsets in `struct seccomp_data`
ALLOW, REFUSE = 0x7FFF0000, 0x00050000 | errno.ENOSYS


@cache
def seccomp_program() -> bytes:
    """In classic BPF, for bubblewrap's `--seccomp`. Empty on a machine whose numbers are not listed."""
    program = b""
    for calls in MACHINES.get(platform.machine(), ()):
        checks = [_op(LOAD, NUMBER), *_refuse(IF_AT_LEAST, X32_CALLS)]
        for number in (*calls.refused, IO_URING_SETUP):
            checks += _refuse(IF_EQUAL, number)
        vsock = [_op(LOAD, FIRST_ARGUMENT), *_refuse(IF_EQUAL, AF_VSOCK)]
        checks += [_op(IF_EQUAL, calls.socket, len(vsock)), *vsock, _op(RETURN, ALLOW)]
        program += b"".join([_op(LOAD, ARCHITECTURE), _op(IF_EQUAL, calls.architecture, len(checks)), *checks])
    return program and program + _op(RETURN, REFUSE)


def _refuse(test: int, value: int) -> list[bytes]:
    return [_op(test, value, 1), _op(RETURN, REFUSE)]


def _op(code: int, value: int, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", code, 0, skip_if_false, value)
