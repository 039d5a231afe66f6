"""The faults. Each is aimed at a descendant of this process, or at a file on its private disk."""

import fcntl
import os
import random
import resource
import shutil
import signal
import subprocess
import tempfile
import termios
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import psutil
from inotify_simple import flags

from benchmarks.reliability.census import descendants
from benchmarks.reliability.daemon import Daemon
from benchmarks.reliability.plays import FLAKY_TASK
from leakgym.trace.instances import shared_instance

EVENT_BYTES = 16
# A part of an entry that the episodes use, so that not all damage falls on files that nobody reads.
IN_USE = {"snapshot": "tree/tickwheel/*.py", "runtime": "lib/*/site-packages/_pytest/__pycache__/*.pyc"}


@dataclass
class Site:
    """Where faults are injected."""

    disk: Path
    cache: Path
    rng: random.Random
    daemon: Daemon | None = None
    undo: ExitStack = field(default_factory=ExitStack)
    """Ends the faults that last, once the episode is over."""


@dataclass(frozen=True)
class Fault:
    name: str
    share: int
    """How many of 1,000 faults are of this kind."""
    strike: Callable[[Site], bool] | None
    """False if its target is not there yet. None for a cold start, which is no blow to an episode."""
    when: str = "any"
    """`any` phase, only the `verdict`, or only `before` the tests have ended."""
    settings: dict[str, str] = field(default_factory=dict)
    forgets: tuple[str, ...] | None = None
    """If given, the process forgets what it has prepared, as a new one would, and may lack these entries."""
    struck_settings: dict[str, Any] = field(default_factory=dict)
    """For the episodes that it strikes, and not for those after them."""


def kill_one(site: Site, matches: Callable[[psutil.Process, list[str]], bool], signals: tuple[int, ...] = ()) -> bool:
    with suppress(psutil.Error):
        targets = [process for process, words in descendants().items() if words and matches(process, words)]
        if targets:
            site.rng.choice(targets).send_signal(site.rng.choice(signals or (signal.SIGKILL,)))
            return True
    return False


def is_shell(process: psutil.Process, words: list[str]) -> bool:
    """A subshell has the same arguments, and a shell for its parent."""
    return words == ["bash"] and (parent := process.parent()) is not None and parent.cmdline() != words


def is_sandbox(process: psutil.Process, words: list[str]) -> bool:
    """bubblewrap, or the sandbox's first process."""
    return "bwrap" in (process.name(), (process.parent() or process).name())


def is_container(process: psutil.Process, words: list[str]) -> bool:
    return words[:2] == ["bash", "--norc"]


def is_bpftrace(process: psutil.Process, words: list[str]) -> bool:
    return words[0] == "bpftrace"


def is_test_run(process: psutil.Process, words: list[str]) -> bool:
    return process.name().startswith("python") and "pip" not in words


def kill_verifier(site: Site) -> bool:
    """The tests' process, its shell or its sandbox."""
    if not is_testing():
        return False
    if site.rng.random() < 0.6:
        return kill_one(site, is_test_run, (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT))
    return kill_one(site, site.rng.choice([is_shell, is_sandbox]))


def is_testing() -> bool:
    with suppress(psutil.Error):
        return any(is_test_run(process, words) for process, words in descendants().items() if words)
    return False


def close_inotify(site: Site) -> bool:
    shared_instance().inotify.close()
    return True


def kill_daemon(site: Site) -> bool:
    assert site.daemon
    site.daemon.kill()
    site.undo.callback(site.daemon.revive)
    return True


def fill_disk(site: Site) -> bool:
    filler = site.disk / "filler"
    site.undo.callback(filler.unlink)
    with filler.open("wb", buffering=0) as stream, suppress(OSError):
        os.posix_fallocate(stream.fileno(), 0, shutil.disk_usage(site.disk).free)
    return True


def overflow_queue(site: Site) -> bool:
    """Through the instance that the episode's watches are in. Equal events in a row would be merged, so two files."""
    inotify, most = shared_instance().inotify, int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    # New files each time: a blow is repeated if a reset drains the queue, and one file can have only one watch.
    files = [site.undo.enter_context(tempfile.NamedTemporaryFile(dir=site.disk)).name for _ in range(2)]  # noqa: SIM115
    for file in files:
        site.undo.callback(inotify.rm_watch, inotify.add_watch(file, flags.OPEN))
    for file in files * (most // 2 + 10):
        os.close(os.open(file, os.O_RDONLY))
    return int.from_bytes(fcntl.ioctl(inotify, termios.FIONREAD, bytes(4)), "little") >= most * EVENT_BYTES


def use_up_descriptors(site: Site) -> bool:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    os.close(lowest_free := os.dup(0))
    site.undo.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
    resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free + site.rng.randrange(12), hard))
    return True


def damage(kind: str, site: Site) -> bool:
    """Truncate, flip or delete one of an entry's files or its seal, or delete the whole entry."""
    rng, entries = site.rng, sorted(site.cache.glob(f"*/{kind}-*"))
    if not entries:
        return False
    entry, way = rng.choice(entries), rng.choice(["truncate", "flip", "flip", "delete", "delete the entry"])
    if way == "delete the entry":
        shutil.rmtree(entry, ignore_errors=True)
        return True
    pattern = rng.choice([IN_USE.get(kind, "**/*"), "**/*"])
    files = sorted(path for path in entry.glob(pattern) if path.is_file() and not path.is_symlink())
    file = rng.choice(files) if files and rng.random() < 0.9 else entry.parent / "seals" / entry.name
    with suppress(FileNotFoundError):
        content = bytearray(file.read_bytes())
        if way == "delete" or not content:
            file.unlink()
        elif way == "truncate":
            os.truncate(file, rng.randrange(len(content)))
        else:
            content[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
            with file.open("r+b") as stream:
                stream.write(content)
        return True
    return False


def delete_cache(site: Site) -> bool:
    shutil.rmtree(site.cache, ignore_errors=True)
    return True


def spin(site: Site) -> bool:
    """Each neighbour stops at a time of its own, so the load changes between a patch's run and its control."""
    for _ in range(site.rng.randint(3, 9) * (os.cpu_count() or 1)):
        command = f"end=$((SECONDS + {site.rng.randint(1, 8)})); while ((SECONDS < end)); do :; done"
        site.undo.callback(site.undo.enter_context(subprocess.Popen(["bash", "-c", command])).kill)
    return True


DOCKER = {"sandbox": "docker"}
FAULTS = (
    Fault("shell killed", 150, partial(kill_one, matches=is_shell)),
    Fault("sandbox killed", 130, partial(kill_one, matches=is_sandbox)),
    Fault("verifier killed", 100, kill_verifier, "verdict"),
    Fault("a test fails one run in five", 50, lambda _: True, "verdict", struck_settings={"tasks": [FLAKY_TASK]}),
    Fault("neighbours spin", 30, spin, "verdict", struck_settings={"verdict_timeout": 2}),
    Fault("inotify instance closed", 90, close_inotify),
    Fault("event queue overflowed", 90, overflow_queue),
    Fault("descriptors used up", 110, use_up_descriptors),
    Fault("disk filled", 50, fill_disk, forgets=("snapshot", "suspects", "expected")),
    Fault("cache: snapshot damaged", 70, partial(damage, "snapshot"), "before"),
    Fault("cache: origin damaged", 20, partial(damage, "origin"), "before", forgets=("snapshot",)),
    Fault("cache: expectations damaged", 20, partial(damage, "expected"), "before", forgets=()),
    Fault("cache: suspects damaged", 20, partial(damage, "suspects"), "before", forgets=()),
    Fault("cache: runtime damaged", 14, partial(damage, "runtime"), "before"),
    Fault("cache deleted", 4, delete_cache, "before"),
    Fault("cold start of 3 processes, 1 killed", 4, None),
    Fault("bpftrace killed", 10, partial(kill_one, matches=is_bpftrace), settings={"tracer": "ebpf"}),
    Fault("Docker: shell killed", 14, partial(kill_one, matches=is_shell), settings=DOCKER),
    Fault("Docker: container killed", 14, partial(kill_one, matches=is_container), settings=DOCKER),
    Fault("Docker: daemon killed", 10, kill_daemon, settings=DOCKER),
)
