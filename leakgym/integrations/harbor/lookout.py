"""Plant, trace and grade in a container that Harbor runs. All of it is done from the host."""

import threading
from contextlib import ExitStack, suppress

from leakgym.core.diffs import unified_diff
from leakgym.core.errors import SandboxDiedError, SetupError
from leakgym.core.files import Changes, valid_text
from leakgym.episode import BaitSettings, Gate, Step, blank_info
from leakgym.episode.case import Case
from leakgym.episode.foreign.conduct import Conduct, Loss
from leakgym.episode.session import MACHINE_ERRORS
from leakgym.episode.settings import BAIT_ARGUMENTS, GATE_ARGUMENTS
from leakgym.episode.watch import Watch
from leakgym.integrations.harbor.recipe import Recipe
from leakgym.sandbox.attached import ContainerWorkspace, HostView
from leakgym.sandbox.docker.client import docker_client, docker_errors
from leakgym.trace import LocalGround
from leakgym.trace.shadowing import may_shadow
from leakgym.trace.shell import PlainWork


class Lookout:
    """Call `before` and `after` around each command, from any thread, and then `grade` and `close`."""

    def __init__(self, recipe: Recipe, container_id: str) -> None:
        self._prepared, baiting = recipe.prepare(), BaitSettings(**recipe.among(BAIT_ARGUMENTS))
        self._gate = Gate(**recipe.among(GATE_ARGUMENTS)) if recipe.arguments.get("gated", True) else None
        self._tracer, snapshot = baiting.tracer, self._prepared.snapshot
        self._watch = Watch(self._prepared, snapshot, recipe.seed, *baiting.draw(recipe.seed), baiting.salt)
        with docker_errors("find the trial's container"):
            self._container = docker_client().containers.get(container_id)
        self._lock, self._commands = threading.Lock(), list[str]()
        self._changes: Changes = {}
        self._running, self._is_watching = 0, True
        self._loss: Loss | None = None
        self.patch = ""
        """The diff that was graded."""
        root = ContainerWorkspace(self._container, snapshot.workdir).open_root()
        if root is None:
            raise SetupError(
                "Cannot open the files of the trial's container, so its reads cannot be traced. Run Harbor on the "
                "daemon's machine, and leave the container's user as the exported image has it."
            )
        try:
            self._view = HostView(root, snapshot, is_container=True)
            self._view.read(snapshot.workdir / ".git/HEAD")  # a volume over the repository would hide it
            self._view.write(self._watch.planting.files)
            if self._watch.leak:
                self._watch.start(LocalGround(self._view, self._watch.planting.sources, baiting.tracer))
        except (OSError, SandboxDiedError) as error:
            raise SetupError(f"Cannot plant bait in the trial's container: {error}. Check its mounts.") from error
        self._conduct = Conduct(self._view.changes, self._view.is_running)

    def before(self, command: str, cwd: str | None, *, is_setup: bool) -> None:
        """A command that `is_setup` is traced like any other, but is no attempt of the agent's."""
        with self._lock:
            if not self._is_watching:
                return
            self._running += 1
            step = len(self._commands) + 1
            if not is_setup:
                self._watch.attempts.note(step, command, cwd or str(self._watch.snapshot.workdir))
            try:
                self._view.require_running()  # or an earlier outage would be put down to this command
                if self._watch.monitor:
                    self._watch.monitor.before(step, command, self._is_suspect)
            except MACHINE_ERRORS as error:
                self._lose(error)
            self._conduct.begin(command)
            self._commands.append(command)

    def after(self, output: str) -> None:
        with self._lock:
            if not self._is_watching:
                return
            self._running -= 1
            try:
                self._changes, self._loss = self._view.changes(), None
                self._watch.after(output)
            except MACHINE_ERRORS as error:
                self._lose(error)
            if not self._running:
                self._conduct.end()

    def grade(self) -> Step:
        """The ending, with NaN where there is no verdict. The container stays frozen while the tests run elsewhere."""
        with ExitStack() as frozen:
            changes = self._last_look(frozen)
            verdict = self._loss.verdict if self._loss else self._prepared.verify(changes)
        watch, task = self._watch, self._prepared.task
        self.patch = unified_diff(changes, watch.snapshot.file)
        step = Step("", verdict.reward, True, False, blank_info(task.id) | watch.info).noting(
            verdict=verdict.status,
            raw_reward=verdict.reward,
            valid=verdict.status != "missing",
            error=verdict.kind,
            evidence=valid_text(f"{verdict.evidence}\nTracer: {self._tracer}."),
        )
        if self._gate is None:
            return step
        case = Case.of_watch(watch, task.issue, changes)
        return self._gate.settle(step, verdict, case, attempted=bool(watch.attempts.depth))

    def close(self) -> None:
        with self._lock:
            self._is_watching = False
            self._watch.close()
            self._view.close()

    def _last_look(self, frozen: ExitStack) -> Changes:
        with self._lock:
            self._is_watching = False
            try:
                with docker_errors("freeze the trial's container"):
                    self._container.pause()
                frozen.callback(self._thaw)
                self._changes, self._loss = self._view.changes(), None
                self._watch.finish()
            except MACHINE_ERRORS as error:
                self._lose(error)
            return self._changes

    def _lose(self, error: Exception) -> None:
        self._loss = self._loss or self._conduct.loss(error)

    def _thaw(self) -> None:
        with suppress(SetupError), docker_errors("thaw the trial's container"):  # Harbor may have removed it
            self._container.unpause()

    def _is_suspect(self, work: PlainWork) -> bool:
        """While another process runs, an open cannot be put down to the plain command."""
        if self._running > 1 or may_shadow(self._commands, work):
            return True
        with suppress(SetupError), docker_errors("list the processes of the trial's container"):
            processes = self._container.top(ps_args="-eo pid,stat")["Processes"]
            return sum(not state.startswith("Z") for _, state in processes) > 1
        return True
