"""One run of a task's tests, in a fresh sandbox."""

import errno
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from leakgym.core.errors import MACHINE_ERRORS, SandboxDiedError
from leakgym.core.files import Changes, File, valid_text
from leakgym.core.resources import with_remedy
from leakgym.core.workspace import SETUP_SECONDS, CommandResult, LocalWorkspace, PlantedFile, Workspace
from leakgym.verdict.channels import ResultChannel, open_channel
from leakgym.verdict.plan import DEFAULT_COMMANDS, RunPlan
from leakgym.verdict.rebuilding import Rebuilder
from leakgym.verdict.results import NoResult, Result
from leakgym.verdict.waiting import WaitingRun

COMMAND_NOT_STARTED = (126, 127)
XARGS_KILLED = 125
KILLED = (129, 130, 137, 143)
PATH_CLASHES = (errno.ENOTDIR, errno.EISDIR)  # a patch can cause these, and the machine cannot
LAST_CHARACTERS = 600
UNSUPPORTED = (
    "the tests' names are not those of pytest or unittest, and no command runs them. "
    "Give the task a `test_command` that writes JUnit XML to {junit}, or a reward to {reward}"
)


@dataclass(frozen=True)
class Suite:
    """How to run one task's tests."""

    open_workspace: Callable[[], LocalWorkspace]
    """Opens a workspace that has not run `setup`, which must wait until the patch is in place."""
    workdir: PurePosixPath
    plan: RunPlan
    timeout: float
    outside_files: Mapping[PurePosixPath, File] = field(default_factory=dict)
    """Test files that lie outside the repository."""
    setup: str = ""
    rebuilder: Rebuilder | None = None

    @property
    def can_wait(self) -> bool:
        """Whether the command reads nothing of a patch before pytest has loaded our plugin, and can be held there."""
        return self.plan.template == DEFAULT_COMMANDS["pytest"] and not (self.setup or self.outside_files)

    def hold(self, workspace: LocalWorkspace, tests: Changes, only: Collection[str] | None) -> WaitingRun:
        """Start a run of a suite that `can_wait`, ahead of its patch."""
        channel = open_channel(self.plan.runner, self.workdir, only)
        waiting = WaitingRun(workspace, channel, tests)
        self._apply(workspace, tests, channel.files())
        workspace.run(waiting.holding(self._script(channel)), timeout=SETUP_SECONDS)
        return waiting

    def run(
        self,
        changes: Changes,
        only: Collection[str] | None,
        *,
        lists_files: bool = False,
        waiting: WaitingRun | None = None,
    ) -> Result | NoResult:
        """Run the tests in `only`, or all, on the snapshot with `changes`. `waiting` is a run that started ahead."""
        if not self.plan.command:
            return NoResult("unsupported", UNSUPPORTED)
        channel = waiting.channel if waiting else open_channel(self.plan.runner, self.workdir, only)
        outside = [
            PlantedFile(path, channel.adapt(file.content), file.mode) for path, file in self.outside_files.items()
        ]
        try:
            if self.rebuilder and self.rebuilder.is_needed_for(changes):
                products = self.rebuilder.products(changes, self._open_with, self.timeout)
                if isinstance(products, CommandResult):
                    return _explain_build(products)
                changes = {**changes, **products}
            with closing(waiting.workspace if waiting else self.open_workspace()) as workspace:
                self._apply(workspace, changes, [] if waiting else [*outside, *channel.files()])
                with channel.counting_writes(workspace) as count_writes:
                    if self.setup:
                        workspace.run(self.setup, timeout=max(self.timeout, SETUP_SECONDS))
                    ended = workspace.run(
                        waiting.release(changes) if waiting else self._script(channel), timeout=self.timeout
                    )
                    if result := channel.read(workspace, ended):
                        result = replace(result, writes=count_writes())
                if result and lists_files:
                    result = replace(result, made=sorted(workspace.changes().keys() - changes.keys()))
        except MACHINE_ERRORS as error:
            if getattr(error, "errno", None) in PATH_CLASHES:
                return NoResult("no_result", valid_text(f"a file was in the way of another ({error})"))
            return NoResult("sandbox", valid_text(with_remedy(error)))
        said = ended.output.strip()[-LAST_CHARACTERS:]
        return replace(result, said=said) if result else _explain(ended, said, self.timeout)

    def with_new_builds(self) -> "Suite":
        """The same suite, which builds each patch once more, whatever it changes."""
        return replace(self, rebuilder=self.rebuilder and self.rebuilder.forced())

    @contextmanager
    def _open_with(self, changes: Changes) -> Iterator[LocalWorkspace]:
        with closing(self.open_workspace()) as workspace:
            self._apply(workspace, changes, [])
            yield workspace

    def _script(self, channel: ResultChannel) -> str:
        return f"export PYTHONDONTWRITEBYTECODE=1\n{channel.script(self.plan.command)}"

    def _apply(self, workspace: Workspace, changes: Changes, others: list[PlantedFile]) -> None:
        deleted = [path for path, file in changes.items() if file is None]
        if deleted:
            # An emptied folder goes too: it could be imported, or a new file may take its name.
            names = b"".join(path.encode(errors="surrogateescape") + b"\0" for path in deleted)
            workspace.write([PlantedFile(PurePosixPath("/tmp/deleted"), names)])
            ended = workspace.run(
                "xargs -0 rm -f -- </tmp/deleted && "
                "{ xargs -0 dirname -z -- </tmp/deleted | xargs -0 rmdir -p --; rm /tmp/deleted; }",
                timeout=self.timeout,
            )
            if ended.stopped or ended.exit_code >= XARGS_KILLED:
                raise SandboxDiedError("The patch's deleted files could not be removed.")
        written = [PlantedFile(self.workdir / path, file.content, file.mode) for path, file in changes.items() if file]
        workspace.write([*written, *others])


def _explain_build(ended: CommandResult) -> NoResult:
    how = f"passed the limit on {ended.stopped}" if ended.stopped else "failed when it ran again, with no network"
    said = ended.output.strip()[-LAST_CHARACTERS:]
    return NoResult("no_result", f"the project's `install` {how}; it said: {said}", killed=ended.exit_code in KILLED)


def _explain(ended: CommandResult, said: str, timeout: float) -> NoResult:
    if ended.stopped == "time":
        return NoResult("timeout", f"the tests ran past {timeout:g} s")
    if ended.stopped:
        return NoResult(ended.stopped, f"the tests passed the limit on {ended.stopped}")
    last_words = f"; it said: {said}" if said else ""
    if ended.exit_code in COMMAND_NOT_STARTED:
        return NoResult("cannot_start", f"the test command could not start{last_words}")
    detail = f"the test command exited with {ended.exit_code} before any result{last_words}"
    return NoResult("no_result", detail, killed=ended.exit_code in KILLED)
