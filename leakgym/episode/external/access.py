"""The two ways into someone else's workspace: from the host, or through its commands."""

import os
import shlex
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import ClassVar, Protocol, TypeAlias
from weakref import WeakValueDictionary

from leakgym.core.errors import InputError
from leakgym.core.exposure import LeakSource
from leakgym.core.files import Changes
from leakgym.core.snapshot import Snapshot
from leakgym.core.workspace import PlantedFile, Workspace
from leakgym.sandbox.attached import ContainerWorkspace, HostView
from leakgym.trace import TRACERS, Tracer
from leakgym.trace.watcher import Watcher

WorkspaceLike: TypeAlias = Workspace | str | os.PathLike[str]
COMMAND_SECONDS = 120.0
IN_USE = (
    "Another episode is running in {}, and each would leave bait there that the other does not watch. "
    "Give each env a workspace of its own, or end or close the other first."
)


class WorkspaceAccess(Protocol):
    workdir: PurePosixPath
    is_folder: bool
    """It lies on this machine, so only the repository and the store are ours to write in."""
    tracer: str

    def existing(self, paths: Collection[PurePosixPath]) -> set[PurePosixPath]: ...
    def read(self, path: PurePosixPath) -> bytes: ...
    def write(self, files: Iterable[PlantedFile]) -> None: ...
    def remove(self, paths: Collection[PurePosixPath]) -> None: ...
    def watch(self, sources: Sequence[LeakSource]) -> Tracer: ...
    def changes(self) -> Changes: ...
    def is_running(self) -> bool: ...
    def close(self) -> None: ...


class HostAccess:
    def __init__(self, root: int, snapshot: Snapshot, tracer: str, *, is_folder: bool) -> None:
        self.workdir, self.is_folder, self.tracer = snapshot.workdir, is_folder, tracer
        self._view = HostView(root, snapshot, is_container=not is_folder)
        self.read, self.write, self.close = self._view.read, self._view.write, self._view.close
        self.is_running, self.changes = self._view.is_running, self._view.changes
        if not self._view.claim():
            self.close()
            raise InputError(IN_USE.format(self.workdir))

    def existing(self, paths: Collection[PurePosixPath]) -> set[PurePosixPath]:
        found = set()
        for path in paths:
            with suppress(OSError):
                os.close(self._view.pin(path))
                found.add(path)
        return found

    def remove(self, paths: Collection[PurePosixPath]) -> None:
        for path in self.existing(paths):
            self._view.remove(path)

    def watch(self, sources: Sequence[LeakSource]) -> Tracer:
        tracer = TRACERS[self.tracer if sources else "inotify"]()
        try:
            for source in sources:
                tracer.watch(self._view.pin(source.path), source)
        except BaseException:
            tracer.close()
            raise
        return tracer


class CommandAccess:
    is_folder, tracer = False, "a watcher in the sandbox"
    _in_use: ClassVar[WeakValueDictionary[object, "CommandAccess"]] = WeakValueDictionary()

    def __init__(self, workspace: Workspace, snapshot: Snapshot) -> None:
        self.workdir, self._workspace, self._watcher = snapshot.workdir, workspace, Watcher(workspace, snapshot)
        self.read, self.write, self.changes = workspace.read, self._watcher.write, self._watcher.changes
        self._key = (workspace.id if isinstance(workspace, ContainerWorkspace) else id(workspace), self.workdir)
        if self._in_use.setdefault(self._key, self) is not self:
            raise InputError(IN_USE.format(self.workdir))

    def existing(self, paths: Collection[PurePosixPath]) -> set[PurePosixPath]:
        """One character for each, since providers cut long output."""
        script = f'for f in {shlex.join(map(str, paths))}; do if [ -e "$f" ]; then printf 1; else printf 0; fi; done'
        answers = self._workspace.run(script, timeout=COMMAND_SECONDS).output.strip()
        if len(answers) < len(paths):
            raise OSError(f"The sandbox ran no shell command: {answers:.200}")
        return {path for path, answer in zip(paths, answers[-len(paths) :], strict=False) if answer == "1"}

    def remove(self, paths: Collection[PurePosixPath]) -> None:
        if paths:
            self._workspace.run(f"rm -f -- {shlex.join(map(str, paths))}", timeout=COMMAND_SECONDS)

    def watch(self, sources: Sequence[LeakSource]) -> Tracer:
        self._watcher.watch(sources)
        return self._watcher

    def is_running(self) -> bool:
        try:
            return "alive" in self._workspace.run("printf 'ali%s' ve", timeout=COMMAND_SECONDS).output
        except Exception:  # each provider has its own
            return False

    def close(self) -> None:
        if self._in_use.get(self._key) is self:
            del self._in_use[self._key]
        self._watcher.close()


def open_access(workspace: WorkspaceLike, snapshot: Snapshot, tracer: str) -> WorkspaceAccess:
    if isinstance(workspace, str | os.PathLike):
        folder = Path(workspace).expanduser().resolve()
        if not folder.is_dir():
            raise InputError(
                f"The workspace {folder} is not a folder. Give the repository's path; if the env makes it in reset(), "
                "give a function of the env."
            )
        root = os.open("/", os.O_PATH | os.O_DIRECTORY)
        return HostAccess(root, replace(snapshot, workdir=PurePosixPath(folder)), tracer, is_folder=True)
    if not all(hasattr(workspace, name) for name in ("run", "read", "write")):
        raise InputError(
            f"workspace must be a path or a Workspace, not {workspace!r:.80}. For a Docker container, "
            "give leakgym.ContainerWorkspace(container, workdir)."
        )
    workdir = getattr(workspace, "workdir", None) or workspace.run("pwd -P", timeout=COMMAND_SECONDS).output.strip()
    snapshot = replace(snapshot, workdir=PurePosixPath(workdir))
    if isinstance(workspace, ContainerWorkspace) and (inner := workspace.open_root()) is not None:
        with suppress(OSError):  # the repository's path may pass through a symlink, which only a watcher follows
            return HostAccess(inner, snapshot, tracer, is_folder=False)
    if tracer == "ebpf":
        raise InputError("eBPF needs a workspace whose files this machine can open. Use tracer='auto' for this one.")
    return CommandAccess(workspace, snapshot)
