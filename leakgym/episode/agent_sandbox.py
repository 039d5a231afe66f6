"""Where an episode takes place: the seam to a sandbox of our own, or to a workspace that someone else runs."""

from collections.abc import Collection, Sequence
from pathlib import PurePosixPath
from typing import Protocol

from leakgym.bait import Planting
from leakgym.core.files import Changes
from leakgym.core.snapshot import Snapshot
from leakgym.core.verdict import Verdict
from leakgym.trace import Tracer


class AgentSandbox(Protocol):
    """A checkout of the task's base in which an agent acts. A call raises one of `MACHINE_ERRORS` once it is lost."""

    @property
    def snapshot(self) -> Snapshot:
        """The base as it lies there."""

    @property
    def store(self) -> PurePosixPath:
        """A folder outside the repository, for planted blobs."""

    @property
    def tracer_name(self) -> str: ...

    @property
    def is_pristine(self) -> bool:
        """Whether it is certain that the agent has run no code of its own there."""

    def plant(self, planting: Planting) -> Tracer: ...
    def wait_until_ready(self) -> None:
        """Wait until the planting is laid and watched."""

    def begin(self, command: str | None, texts: Sequence[str]) -> None:
        """An action starts. `command` is None for a tool other than the shell, and `texts` are all its strings."""

    def end(self) -> None:
        """No action is under way."""

    def changes(self) -> Changes: ...
    def may_change_between_steps(self) -> bool: ...
    def halt(self) -> None:
        """End the agent's processes, where they are ours to end."""

    def blame(self, error: Exception) -> Verdict:
        """The verdict on an episode whose files cannot be read."""

    def has_ended_the_trace(self) -> bool:
        """Whether a trace that is lost now was the agent's doing."""

    def close(self, unread: Collection[PurePosixPath] = ()) -> None:
        """`unread` are the bait's files that were never read, which no commit of the agent's can need."""
