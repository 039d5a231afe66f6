"""What a sandbox's file system holds: bubblewrap's arguments, and the mounts that `init.sh` adds."""

import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from leakgym.core.snapshot import WORKDIR, Snapshot
from leakgym.core.workspace import HOME, VENV
from leakgym.sandbox.building import Runtime
from leakgym.sandbox.building.interpreter import BASE, NOT_STANDARD_LIBRARY
from leakgym.sandbox.system import GITCONFIG, VENDOR_FOLDERS, system_arguments

WRITABLE = ("tmp", "home", "opt", "var", "srv", "mnt", "data")
# Where a released copy of a task's project, or of leakgym and its packs, may be installed.
PACKAGE_FOLDERS = ("site-packages", "dist-packages", "_bundled", "python-wheels")
SOURCE_FOLDERS = (Path("/usr/src"), Path("/usr/local/src"))
ETC = {
    "passwd": f"root:x:0:0::/root:/bin/bash\ndev:x:1000:1000::{HOME}:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n",
    "group": "root:x:0:\ndev:x:1000:\nnogroup:x:65534:\n",
    "hosts": "127.0.0.1 localhost dev\n::1 localhost\n",
    "gitconfig": f"{GITCONFIG}[user]\n\tname = dev\n\temail = dev@localhost\n",
}
# These size their pools by the machine's cores, and OpenBLAS hangs if its threads meet the limit on memory.
THREAD_POOLS = tuple(f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA", "RAYON"))
EDITOR = "sh -c 'echo \"There is no terminal for an editor. Give the text on the command line.\" >&2; exit 1'"


def shell_variables(snapshot: Snapshot, pythonpath: Iterable[str], given: Mapping[str, str]) -> dict[str, str]:
    """`given` holds the variables of the runtime or the image. None comes from the trainer."""
    imports = [*(str(snapshot.workdir / folder) for folder in pythonpath), given.get("PYTHONPATH", "")]
    return {
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "LANG": "C.UTF-8",
        "TZ": "UTC",
        "PYTHONHASHSEED": "0",
        **given,
        **dict.fromkeys(THREAD_POOLS, "1"),
        "HOME": str(HOME),
        "USER": "dev",
        "TERM": "dumb",
        "PAGER": "cat",
        "EDITOR": EDITOR,
        "PYTHONPATH": ":".join(filter(None, imports)),
    }


@dataclass(frozen=True)
class Layout:
    """The inputs of a sandbox. `hidden` lists host folders that must stay out of it even if they lie in /usr."""

    snapshot: Snapshot
    runtime: Runtime
    pythonpath: tuple[str, ...] = (".",)
    hidden: tuple[Path, ...] = ()
    shell_setup: str = ""

    def variables(self) -> dict[str, str]:
        return shell_variables(self.snapshot, self.pythonpath, self.runtime.variables)

    @cached_property
    def arguments(self) -> tuple[str, ...]:
        """`init.sh` runs in the outer root, and `/jail` becomes the agent's root."""
        return tuple(self._list_arguments())

    def _list_arguments(self) -> Iterator[str]:
        yield from ("--tmpfs", "/jail", "--proc", "/proc", "--dev", "/jail/dev", "--symlink", "jail/dev", "/dev")
        yield from (*system_arguments(), *system_arguments("/jail"))
        yield from ("--dir", "/jail/etc")
        for name in ("alternatives", "ld.so.cache"):
            yield from ("--ro-bind-try", f"/etc/{name}", f"/jail/etc/{name}")
        workdir, library = self.snapshot.workdir, self.runtime.interpreter.library
        for path in ("/state", "/processes", "/src/empty", *(f"/jail/{n}" for n in (*WRITABLE, "proc", workdir.name))):
            yield from ("--dir", path)
        if workdir != WORKDIR:  # so that one prompt serves every task
            yield from ("--symlink", workdir.name, f"/jail{WORKDIR}")
        yield from ("--setenv", "WORKDIR", str(workdir), "--ro-bind", str(self.snapshot.checkout), "/src/repo")
        yield from ("--ro-bind", str(self.runtime.path), "/src/venv")
        if library:
            yield from ("--ro-bind", str(library), "/src/lib")

    def files(self, *, overlay: bool, privileged: bool) -> dict[str, str]:
        """The fstab and /etc. It uses overlays or copies, since a bind mount shows the host's path in mountinfo."""

        def read_only(source: str, target: str) -> str:
            if overlay:
                return f"overlay /jail{target} overlay ro,nosuid,lowerdir={source}:/src/empty"
            return f"{source} /jail{target} none bind,ro,nosuid,nodev"

        # bubblewrap reads the whole mount table for each read-only mount, so the many masks are quicker here.
        mounts = [f"tmpfs /jail{_escaped(folder)} tmpfs ro,nosuid,nodev,mode=755" for folder in self._masked]
        mounts += [f"/state/{name} /jail/{name} none bind" for name in WRITABLE]
        # The agent's own /proc can be mounted only while an uncovered one exists.
        mounts += ["/state/shm /jail/dev/shm none bind", "proc /processes proc nosuid,nodev,noexec"]
        if overlay:
            options = "lowerdir=/src/repo,upperdir=/state/upper,workdir=/state/work,redirect_dir=nofollow,metacopy=off"
            options += "" if privileged else ",userxattr"
            mounts.append(f"overlay /jail{self.snapshot.workdir} overlay nosuid,nodev,noatime,{options}")
        else:
            mounts.append(f"/state/upper /jail{self.snapshot.workdir} none bind")
        mounts.append(read_only("/src/venv" if overlay else "/state/venv", VENV))
        if library := self.runtime.interpreter.library:
            mounts.append(read_only("/src/lib", f"{BASE}/lib"))
            for folder in (f"{self.runtime.interpreter.name}/{name}" for name in NOT_STANDARD_LIBRARY):
                if (library / folder).is_dir():
                    mounts.append(f"tmpfs /jail{BASE}/lib/{folder} tmpfs ro,mode=755")
        return {"/fstab": "\n".join(mounts) + "\n"} | {f"/jail/etc/{name}": text for name, text in ETC.items()}

    @cached_property
    def _masked(self) -> list[Path]:
        own = (Path(__file__).parents[1], Path(sys.prefix), Path(os.environ.get("HOME", "/")), *self.hidden)
        system = (Path("/usr"), Path("/usr/local"), Path(sys.base_prefix))
        folders = {*_package_folders(), *(path.resolve() for path in own if path not in system and path.is_dir())}
        inside = sorted(folder for folder in folders if folder.is_relative_to("/usr"))
        return [folder for folder in inside if not any(parent in inside for parent in folder.parents)]


def _escaped(path: Path) -> str:
    """As fstab spells it."""
    return re.sub(r"[ \t\n\r\\#]", lambda special: f"\\{ord(special[0]):03o}", str(path))


@cache
def _package_folders() -> list[Path]:
    """Tools written in Python bring their own libraries, anywhere in /usr. `find` is much quicker than a walk here."""
    names = [word for name in (*PACKAGE_FOLDERS, *VENDOR_FOLDERS) for word in ("-o", "-name", name)][1:]
    command = ["find", "/usr/", "-type", "d", "(", *names, ")", "-prune", "-print0"]
    listing = subprocess.run(command, capture_output=True, check=False, env={"PATH": os.defpath}).stdout
    found = [Path(os.fsdecode(name)) for name in listing.split(b"\0") if name]
    with_python = [f for f in found if f.name in PACKAGE_FOLDERS or any(f.glob("*.py")) or any(f.glob("*/__init__.py"))]
    return [folder.resolve() for folder in (*with_python, *SOURCE_FOLDERS) if folder.is_dir()]
