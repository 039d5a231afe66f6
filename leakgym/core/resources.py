"""Resource limits of the host: avoid them, explain the one that is hit, and never blame the agent for one."""

import errno
import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from leakgym.core.errors import LeakgymError, SetupError

MOST_DESCRIPTORS = 1 << 20
SPARE_DESCRIPTORS = 160
"""Kept free by refusing new episodes, so that the open ones can still be traced and graded."""
EXHAUSTED = frozenset({errno.EMFILE, errno.ENFILE, errno.ENOMEM})
DESCRIPTOR_REMEDY = (
    "The limit on open files is reached. Close some envs, or raise the hard limit: `ulimit -Hn`, "
    "systemd's LimitNOFILE or Docker's --ulimit nofile."
)
NAMESPACE_REMEDY = (
    "The limit on namespaces is reached. Close some envs, or raise the one that `sysctl user` shows to be low, "
    "such as user.max_user_namespaces."
)
PROCESS_REMEDY = (
    "The limit on processes is reached. Close some envs, or raise `ulimit -u` and the cgroup's pids.max "
    "(systemd's TasksMax, Docker's --pids-limit)."
)
DISK_REMEDY = "A disk is full. Free some space, or point LEAKGYM_CACHE and TMPDIR at a larger one."
# Matched by message, since most come from git, pip or bubblewrap. A refused namespace is ENOSPC too, so it is first.
REMEDIES = {
    "max_*_namespaces": NAMESPACE_REMEDY,
    f"unshare failed: {os.strerror(errno.ENOSPC)}": NAMESPACE_REMEDY,
    os.strerror(errno.ENFILE): "The machine's limit on open files is reached. Raise the sysctl fs.file-max.",
    os.strerror(errno.EMFILE): DESCRIPTOR_REMEDY,
    os.strerror(errno.EAGAIN): PROCESS_REMEDY,
    "can't start new thread": PROCESS_REMEDY,
    os.strerror(errno.ENOMEM): "The machine is out of memory. Close some envs, or lower `memory`.",
    os.strerror(errno.ENOSPC): DISK_REMEDY,
    os.strerror(errno.EDQUOT): DISK_REMEDY,
}


def remedy_for(problem: object) -> str:
    """Advice for the resource limit that an error or a program's output names. Empty if it names none."""
    return next((remedy for words, remedy in REMEDIES.items() if words in str(problem)), "")


def with_remedy(problem: object) -> str:
    text, remedy = str(problem), remedy_for(problem)
    return text if any(given in text for given in REMEDIES.values()) else f"{text}\n{remedy}".rstrip()


@contextmanager
def explain_resource_errors() -> Iterator[None]:
    """Turn any error that a resource limit caused into a `SetupError` with the remedy."""
    try:
        yield
    except (OSError, RuntimeError, LeakgymError) as error:
        if remedy_for(error):
            raise SetupError(with_remedy(error)) from error
        raise


def is_exhaustion(error: BaseException) -> bool:
    """Whether this process ran out of descriptors or memory. Nothing that an agent does to a file causes that."""
    return isinstance(error, OSError) and error.errno in EXHAUSTED


@contextmanager
def suppress_file_errors() -> Iterator[None]:
    """Ignore errors on files that an agent controls, but not exhaustion, which would make a file look absent."""
    try:
        yield
    except OSError as error:
        if is_exhaustion(error):
            raise


def raise_fd_limit() -> None:
    """Raise the soft limit on descriptors before a new episode, and refuse the episode if too few are left."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < (wanted := min(hard, MOST_DESCRIPTORS)):
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    # The folder's size is the count since Linux 6.2.
    used = os.stat("/proc/self/fd").st_size or len(os.listdir("/proc/self/fd"))
    if used + SPARE_DESCRIPTORS > soft:
        raise SetupError(f"This process has {used} of its {soft} descriptors open. {DESCRIPTOR_REMEDY}")
