"""Give a sandbox's processes a cgroup of their own, below the trainer's, where the machine allows that."""

import fcntl
import os
import re
import secrets
import time
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path, PurePosixPath

CONTROLLERS = ("memory", "pids", "cpu")
MOUNT = re.compile(r"^\S+ \S+ \S+ (\S+) (\S+) .* - cgroup(2?) \S+ (\S+)$", re.MULTILINE)
ROOM_FOR_A_SHELL = 32 << 20
REMOVAL_TRIES, REMOVAL_SECONDS = 50, 0.01
LOWEST_DESCRIPTOR = 20
"""`init.sh` uses the lower descriptors for its pipes."""
DELEGATION_MARKS = ("user.delegate", "trusted.delegate")
TRAINERS_LEAF = "trainer"


class Cgroup:
    """Hard limits on memory and processes, and the same share of the processors as each other sandbox has."""

    def __init__(self, memory: int, processes: int) -> None:
        name = f"{_prefix()}{os.getpid()}-{secrets.token_hex(4)}"
        self._folders = {controller: parent / name for controller, parent in delegated().items()}
        self._memory, self._has_had_a_shell = memory, False
        try:
            for folder in set(self._folders.values()):
                folder.mkdir()
            self._limit_memory(("memory.limit_in_bytes", "memory.memsw.limit_in_bytes", "memory.max"))
            for file, value in (("pids.max", processes), ("memory.swap.max", 0)):
                for path in self._files(file):
                    path.write_text(str(value))
        except BaseException:
            self.close()
            raise

    def join_descriptors(self, cleanup: ExitStack) -> list[int]:
        """A process with one thread joins the cgroups by writing 0 to each descriptor. `cleanup` closes them."""
        descriptors = []
        for folder in set(self._folders.values()):
            # Moving one thread spares the wait for a lock on all processes. Only version 1 offers that.
            with open(folder / "tasks" if (folder / "tasks").exists() else folder / "cgroup.procs", "w") as entrance:
                descriptors.append(fcntl.fcntl(entrance, fcntl.F_DUPFD_CLOEXEC, LOWEST_DESCRIPTOR))
                cleanup.callback(os.close, descriptors[-1])
        return descriptors

    def fit_a_shell(self) -> None:
        """Raise the limit so that a new shell fits, since some memory outlives the processes that allocated it."""
        if self._has_had_a_shell:
            for path in self._files("memory.usage_in_bytes", "memory.current"):
                if (needed := int(path.read_text()) + ROOM_FOR_A_SHELL) > self._memory:
                    self._memory = needed
                    self._limit_memory(("memory.memsw.limit_in_bytes", "memory.limit_in_bytes", "memory.max"))
        self._has_had_a_shell = True

    def close(self) -> None:
        """It retries, since a sandbox that was killed from outside may still be ending."""
        for folder in set(self._folders.values()):
            for _ in range(REMOVAL_TRIES):
                with suppress(OSError):
                    folder.rmdir()
                if not folder.exists():
                    break
                time.sleep(REMOVAL_SECONDS)

    def _limit_memory(self, files: tuple[str, ...]) -> None:
        """The order matters: version 1 refuses a limit on memory above the limit on memory and swap."""
        for path in self._files(*files):
            path.write_text(str(self._memory))

    def _files(self, *names: str) -> list[Path]:
        paths = (folder / name for name in names if (folder := self._folders.get(name.partition(".")[0])))
        return [path for path in paths if path.exists()]


@cache
def delegated() -> dict[str, Path]:
    """The parent cgroup for each controller that this process may use. It also removes dead trainers' cgroups."""
    found = {}
    with suppress(OSError):
        for controller, folder in own_cgroups(
            *(Path("/proc/self", name).read_text() for name in ("cgroup", "mountinfo"))
        ):
            with suppress(OSError):
                parent = folder if (folder / "tasks").exists() else _unified_parent(folder, controller)
                (probe := parent / f"{_prefix()}{os.getpid()}-probe").mkdir(exist_ok=True)
                found[controller] = parent
                for left in parent.glob(f"{_prefix()}*"):
                    if left == probe or not Path("/proc", left.name.split("-")[2]).exists():
                        with suppress(OSError):
                            left.rmdir()
    return found


def own_cgroups(memberships: str, mounts: str) -> list[tuple[str, Path]]:
    """Each controller with this process's folder for it, from its `cgroup` and `mountinfo` in /proc."""
    places = {
        name: place
        for line in memberships.splitlines()
        for _, names, place in [line.split(":", 2)]
        for name in names.split(",")
    }
    found = []
    for root, point, is_unified, options in MOUNT.findall(mounts):
        for controller in CONTROLLERS:
            is_here = controller in options.split(",") if controller in places else is_unified
            place = PurePosixPath(places.get(controller) or places.get("", ".."))
            if is_here and place.is_relative_to(root) and ".." not in place.parts:
                found.append((controller, Path(point, place.relative_to(root))))
    return found


def _unified_parent(own: Path, controller: str) -> Path:
    """Under version 2 a cgroup holds either processes or limited cgroups, so the trainer moves to a leaf first.

    That is done only in a cgroup that systemd has marked as delegated. Any other is not ours to arrange.
    """
    parent = own.parent if _is_delegated(own.parent) else own
    if controller not in (parent / "cgroup.subtree_control").read_text().split():
        if not _is_delegated(parent):
            raise PermissionError(parent)
        (parent / TRAINERS_LEAF).mkdir(exist_ok=True)
        for process in (parent / "cgroup.procs").read_text().split():
            with suppress(ProcessLookupError):
                (parent / TRAINERS_LEAF / "cgroup.procs").write_text(process)
        (parent / "cgroup.subtree_control").write_text(f"+{controller}")
    return parent


def _is_delegated(folder: Path) -> bool:
    """`user@.service` is marked as delegated too, but the user's own systemd manages it."""
    return not folder.name.startswith("user@") and not set(DELEGATION_MARKS).isdisjoint(os.listxattr(folder))


def _prefix() -> str:
    """It names the pid namespace, since a process id means nothing outside that."""
    return f"box-{os.stat('/proc/self/ns/pid').st_ino}-"
