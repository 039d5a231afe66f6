"""Follow an agent's actions, whoever runs them: what each tried, what it read, and how the patch stands after it."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from leakgym.attempts import Attempts, BroadStep, broad_step
from leakgym.core.errors import MACHINE_ERRORS
from leakgym.core.exposure import Exposure
from leakgym.core.files import Changes
from leakgym.core.verdict import Verdict
from leakgym.episode.agent_sandbox import AgentSandbox
from leakgym.episode.bait import Bait
from leakgym.episode.exposure.leaked_lines import LeakedLines
from leakgym.episode.exposure.monitor import ExposureMonitor
from leakgym.episode.managed_sandbox import ManagedSandbox

BACKGROUND = re.compile(r"(?<![&>])&(?![&>])")
NEVER_CUT = 1000
"""Someone else's env does not say whether it has cut an output, but it leaves one of so few characters whole."""


@dataclass(eq=False)
class Action:
    """One action under way. Whoever runs it sets `output` to what the agent is shown."""

    step: int
    command: str | None
    """None for a tool other than the shell."""
    cwd: str
    texts: Sequence[str] = ()
    """Every string in it."""
    output: str = ""
    is_last: bool = False
    """Set it if the env that ran it has also run the tests, and so may have changed or removed the files."""


class Observer:
    """Any action may be the last and take the workspace with it, so the patch and the trace are kept up to date."""

    def __init__(self, sandbox: AgentSandbox, bait: Bait, lines: LeakedLines) -> None:
        self._sandbox, self._repo = sandbox, str(sandbox.snapshot.workdir)
        if isinstance(
            sandbox, ManagedSandbox
        ):  # the bait is planted before the sandbox's first use, so a reset need not wait
            self._plant(Bait(), lines)
            sandbox.workspace.when_ready(lambda: self._plant(bait, lines))
        else:
            self._plant(bait, lines)
        self.running: list[Action] = []
        self._jobs: list[Action] = []
        """Earlier actions that may have left a broad command running."""
        self._step, self._was_lost = 0, False
        self.patch: Changes = {}
        """As it was last read."""
        self.loss: Verdict | None = None
        """The verdict, while the files cannot be read."""

    @property
    def exposure(self) -> Exposure:
        return self._monitor.exposure

    @property
    def prior(self) -> Changes:
        return self._monitor.prior

    def begin(self, action: Action, *, is_agents: bool) -> None:
        with self.catching_a_loss():
            self._sandbox.wait_until_ready()
            self.look(with_patch=self._sandbox.may_change_between_steps())
        self._step = action.step
        self.running.append(action)
        if is_agents:
            self._sandbox.begin(action.command, action.texts)
            if action.command is not None and self._is_planted:
                self.attempts.note(action.step, action.command, action.cwd)

    def end(self, action: Action) -> None:
        with self.catching_a_loss():
            if self._sandbox.is_pristine and (broad := self.broad_step(action)):
                is_cut = broad.is_cut or len(action.output) > NEVER_CUT
                self.sweep(replace(broad, is_cut=is_cut), action.output, lambda: True)
            self.look(action.output)
        self.running.remove(action)
        if action.command and BACKGROUND.search(action.command):
            self._jobs.append(action)
        if not self.running:
            self._sandbox.end()

    def broad_step(self, action: Action) -> BroadStep | None:
        return broad_step(action.command, action.cwd, self._repo) if action.command and self._is_planted else None

    def sweep(self, broad: BroadStep, output: str, is_undisturbed: Callable[[], bool]) -> None:
        self._monitor.sweep(self._step, self._commands(), broad, output, is_undisturbed)

    def look(self, output: str = "", *, with_patch: bool = True) -> None:
        """The patch first: whatever it took from the bait was opened before the tracer is asked."""
        patch = None
        try:
            if with_patch:
                self.patch = patch = self._sandbox.changes()
                self.loss = None
        finally:
            self._monitor.collect(self._step, self._commands(), output, patch)
            if self.exposure.lost and not self._was_lost and self._sandbox.has_ended_the_trace():
                self._monitor.assume_read(self._step, "the agent ended the watcher, so it may have read anything")
            self._was_lost |= bool(self.exposure.lost)

    @contextmanager
    def catching_a_loss(self) -> Iterator[None]:
        try:
            yield
        except MACHINE_ERRORS as error:
            self.loss = self.loss or self._sandbox.blame(error)
            with suppress(*MACHINE_ERRORS):  # what the trace holds by now still counts
                self.look(with_patch=False)

    def _plant(self, bait: Bait, lines: LeakedLines) -> None:
        planting = bait.require_planting()
        self._is_planted, self.attempts = bool(planting.files), Attempts(self._repo, planting.commits)
        self._monitor = ExposureMonitor(self._sandbox.plant(planting), bait.contents, lines, bait.tier, self.attempts)

    def _commands(self) -> list[tuple[str, str]]:
        return [(action.command or _as_search(action.texts), action.cwd) for action in self.running or self._jobs[-1:]]


def _as_search(texts: Sequence[str]) -> str:
    """A tool other than the shell that is given a folder is taken to search it."""
    return shlex.join(["grep", "-r", "word", ".", *(text for text in texts if text.startswith("/"))])
