"""What the monitor needs of a workspace, and how it gets that where the host sees the files."""

from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Protocol

from leakgym.core.exposure import Reading, Source
from leakgym.core.files import Changes
from leakgym.core.workspace import LocalFiles, LocalWorkspace
from leakgym.trace.copies import MOST_COPIES, follow_archive, follow_copies
from leakgym.trace.shadowing import SUSPECT_PATH, is_unshadowed, settings_are_plain
from leakgym.trace.shell import PlainWork
from leakgym.trace.tracers import TRACERS


class Ground(Protocol):
    """A workspace in which some files are watched."""

    @property
    def lost(self) -> str:
        """Why some reads may have gone unreported, if any may."""

    def opened(self) -> dict[Source, Reading]:
        """The files that were opened since the last call."""

    def changes(self) -> Changes: ...
    def trusts(self, work: PlainWork) -> bool:
        """Whether a command that reads as `work` will do that and no more."""

    def follow_copies(self, since_ns: int, blob_ids: Mapping[str, str]) -> tuple[list[Source], bool]:
        """Watch the new files that hold leaked content. Returns them, and whether every new file could be checked."""

    def close(self) -> None: ...


class LocalGround:
    """Traced from the host, out of the agent's reach. `shell` is the agent's own, where we can ask it."""

    def __init__(
        self, workspace: LocalFiles, sources: Sequence[Source], tracer: str, shell: LocalWorkspace | None = None
    ) -> None:
        self._workspace, self._sources, self._shell = workspace, sources, shell
        self._tracer = TRACERS[tracer]()
        self._room = MOST_COPIES
        try:
            for source in sources:
                self._tracer.watch(workspace.pin(source.path), source)
        except BaseException:
            self._tracer.close()
            raise

    @property
    def lost(self) -> str:
        return self._tracer.lost

    def opened(self) -> dict[Source, Reading]:
        return self._tracer.opened()

    def changes(self) -> Changes:
        return self._workspace.changes()

    def trusts(self, work: PlainWork) -> bool:
        if self._shell and not is_unshadowed(self._shell, work):
            return False
        return settings_are_plain(self._workspace.files_made_since(0, SUSPECT_PATH), self._workspace.read, work)

    def follow_copies(self, since_ns: int, blob_ids: Mapping[str, str]) -> tuple[list[Source], bool]:
        copies, complete = follow_copies(self._workspace, self._tracer, since_ns, self._sources, blob_ids, self._room)
        self._room -= len(copies)
        return copies, complete

    def follow_archive(self, path: PurePosixPath, since_ns: int) -> Source | None:
        """Watch an archive that was just made, as if it held every source. None if it is not there."""
        self._room -= 1
        if self._room < 0:
            return None
        archive = follow_archive(self._workspace, self._tracer, path, since_ns, self._sources)
        self._sources = [*self._sources, archive] if archive else self._sources
        return archive

    def close(self) -> None:
        self._tracer.close()
