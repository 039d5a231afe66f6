"""A workspace that someone else made and runs. The bait goes in for one episode, and comes out again."""

import os
import tempfile
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import PurePosixPath

from leakgym.bait import Planting
from leakgym.core.errors import SandboxDiedError, SetupError
from leakgym.core.files import Changes
from leakgym.core.snapshot import Snapshot
from leakgym.core.verdict import Verdict
from leakgym.core.workspace import PlantedFile
from leakgym.episode.bait import shared_store
from leakgym.episode.external.access import CommandAccess, WorkspaceLike, open_access
from leakgym.episode.external.blame import LossBlame
from leakgym.episode.external.planting import PlantingLog, fitted, lay, with_upstream
from leakgym.trace import Tracer

HOST_STORES = "/var/tmp"


class ExternalSandbox:
    """`fix` names the files that must be as the base has them."""

    def __init__(self, workspace: WorkspaceLike, snapshot: Snapshot, fix: Changes, tracer: str) -> None:
        try:
            self._access = access = open_access(workspace, snapshot, tracer)
            try:
                self.snapshot = fitted(access, snapshot, fix)
            except BaseException:
                access.close()
                raise
        except (OSError, SandboxDiedError) as error:
            raise _cannot_plant(error) from error
        self.is_folder, self.tracer_name = access.is_folder, access.tracer
        self.loss_blame = LossBlame(access.changes, None if access.is_folder else access.is_running)
        self.store = shared_store(snapshot)
        self._cleanup = ExitStack()
        if self.is_folder:
            folder = tempfile.TemporaryDirectory(prefix="git-", dir=HOST_STORES, ignore_cleanup_errors=True)
            self.store = PurePosixPath(self._cleanup.enter_context(folder))
            os.chmod(self.store, 0o755)  # the env may run its commands as another user
        self._journal: PlantingLog | None = None
        self._close_tracer: Callable[[], object] = lambda: None
        self._is_closed = False
        self._unread: Collection[PurePosixPath] = ()

    @property
    def is_pristine(self) -> bool:
        return not self.loss_blame.has_acted

    def plant(self, planting: Planting) -> Tracer:
        try:
            files = with_upstream(self._access, self.snapshot, self.store, planting.files)
            self._journal = lay(self._access, self.snapshot.commit, self.store, files)
            tracer = self._access.watch(planting.sources)
        except (OSError, SandboxDiedError) as error:
            raise _cannot_plant(error) from error
        self._close_tracer = tracer.close
        return tracer

    def overwrite(self, files: Sequence[PlantedFile]) -> None:
        """In place of `plant`: write files that closing takes out again."""
        self._journal = lay(self._access, self.snapshot.commit, self.store, files)

    def wait_until_ready(self) -> None:
        pass

    def begin(self, command: str | None, texts: Sequence[str]) -> None:
        self.loss_blame.begin(command, texts)

    def end(self) -> None:
        self.loss_blame.end()

    def changes(self) -> Changes:
        return self._access.changes()

    def may_change_between_steps(self) -> bool:
        return True

    def halt(self) -> None:
        pass

    def blame(self, error: Exception) -> Verdict:
        return self.loss_blame.blame(error)

    def has_ended_the_trace(self) -> bool:
        return isinstance(self._access, CommandAccess) and self.loss_blame.may_have_killed

    def close(self, unread: Collection[PurePosixPath] = ()) -> None:
        """Take the bait out of a workspace that is still there, and let others use it."""
        if self._is_closed:
            return
        self._is_closed, self._unread = True, unread
        self._close_tracer()
        with closing(self._access), suppress(Exception):  # it is usually gone, and each provider has its own error
            self._journal = self._journal and self._journal.undo(self._access, self._unread)
        self._cleanup.close()

    def clean_again(self, workspace: WorkspaceLike) -> None:
        """After the env's next reset, which may have freed what closing had to leave."""
        if journal := self._journal:
            self._journal = None
            try:
                with closing(open_access(workspace, self.snapshot, "inotify")) as access:
                    journal.undo(access, self._unread)
            except (OSError, SandboxDiedError) as error:
                raise _cannot_plant(error) from error


def _cannot_plant(error: Exception) -> SetupError:
    return SetupError(f"Cannot plant bait in the workspace: {error}. Check that it can be written.")
