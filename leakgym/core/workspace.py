"""The interface through which the stages use a sandbox."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Protocol

from leakgym.core.files import REGULAR, Changes

HOME = PurePosixPath("/home/dev")
VENV = "/opt/venv"
SETUP_SECONDS = 120.0


@dataclass(frozen=True)
class CommandResult:
    """What a command printed, on both streams, and how it ended."""

    output: str
    exit_code: int
    stopped: str = ""
    """The limit that ended it (`time`, `memory` or `output`), if one did."""
    killed: bool = False
    """Its shell was killed under it, by the command itself or from outside."""
    replaced: bool = False
    """It ran in a new shell, since the last one had been killed."""
    final: bool = False
    """The limit ended the sandbox too. Its changes can be read, but nothing more can run."""
    is_cut: bool = False
    """The middle of the output was left out."""


@dataclass(frozen=True)
class PlantedFile:
    """A file to put at an absolute path in a workspace."""

    path: PurePosixPath
    content: bytes
    mode: int = REGULAR
    mtime: int | None = None


class Workspace(Protocol):
    """A disposable copy of a snapshot in which commands run."""

    def run(self, command: str, *, timeout: float) -> CommandResult: ...
    def read(self, path: PurePosixPath) -> bytes: ...
    def write(self, files: Iterable[PlantedFile]) -> None: ...
    def close(self) -> None: ...


class LocalWorkspace(Workspace, Protocol):
    """A workspace of our own, whose files and processes the host sees without asking the agent's shell."""

    @property
    def cwd(self) -> str: ...

    @property
    def left_out(self) -> int:
        """How many new files the last `changes` left out, for the limits on a patch's size."""

    def when_ready(self, work: Callable[[], None]) -> None:
        """Do `work` now or, if the sandbox is still starting, before any other use of it."""

    def wait_until_ready(self) -> None:
        """Wait until the sandbox has started. Every use of it does so too."""

    def pin(self, path: PurePosixPath) -> int:
        """A descriptor that names the file, wherever it moves, without opening it."""

    def changes(self) -> Changes:
        """How the repository's files differ from the snapshot."""

    def files_made_since(self, time_ns: int) -> Iterator[PurePosixPath]: ...
    def has_background_processes(self) -> bool: ...
    def paused(self) -> AbstractContextManager[Callable[[], bool]]:
        """Pause the agent's jobs. Yields a function that says whether all of them have stayed paused."""

    def run_apart(self, script: str, *, timeout: float, max_output: int = 0) -> CommandResult | None:
        """Run in the shell's folder but without its functions, variables or traps. None if that shell has ended."""

    def describe_limits(self) -> str:
        """Which limits on memory, processes and processor time hold, and by what means."""

    def interrupt(self) -> None:
        """From another thread: end the command that runs, as its time limit would."""

    def halt(self) -> None:
        """End every process, and keep the files."""
