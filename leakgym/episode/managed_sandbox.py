"""A sandbox of our own, in which the episode runs each command itself."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import PurePosixPath
from shlex import quote

from leakgym.attempts import BroadStep
from leakgym.bait import Planting
from leakgym.core.errors import SandboxDiedError, SetupError
from leakgym.core.files import Changes
from leakgym.core.resources import is_exhaustion, with_remedy
from leakgym.core.verdict import Verdict
from leakgym.core.workspace import CommandResult
from leakgym.episode.bait import shared_store
from leakgym.episode.exposure.apart import PlantedRepository, check_script, command_script
from leakgym.episode.kills import kill_notice, run_despite_a_kill
from leakgym.episode.prepared import PreparedTask
from leakgym.trace import TRACERS, Tracer

MOST_NOTICE_CHARACTERS = 400
APART_TRIES = 3
"""A shell that is killed takes a broad step with it. The step writes nothing, so it can run again."""
STOPPED = {
    "time": "it ran past the limit of {seconds:g} s. Nothing can answer a prompt here",
    "memory": "its processes used too much memory",
    "output": "it printed too much",
}
Sweep = Callable[[BroadStep, str, Callable[[], bool]], None]
"""Takes a broad step, its output, and the check that the agent's processes have stood still."""


class ManagedSandbox:
    """Its sandbox may still be starting, and then the planting waits for the first use."""

    is_folder = False
    is_pristine = False  # broad steps run apart from the agent's shell, so this does not matter

    def __init__(self, prepared: PreparedTask, max_output: int, tracer: str) -> None:
        self._prepared, self.snapshot, self.tracer_name = prepared, prepared.snapshot, tracer
        self.store, self.workspace = shared_store(prepared.snapshot), prepared.open_workspace(max_output)
        self._cleanup, self._had_jobs = ExitStack(), False
        self.left_out = 0
        self._repository: PlantedRepository

    def plant(self, planting: Planting) -> Tracer:
        name = self.tracer_name if planting.sources else "inotify"
        tracer, snapshot = TRACERS[name](), self.snapshot
        self._cleanup.callback(tracer.close)
        blobs = [span.object_id for source in planting.sources for span in source.spans if span.object_id]

        def lay() -> None:
            try:
                self.workspace.write(planting.files)
                for source in planting.sources:
                    tracer.watch(self.workspace.pin(source.path), source)
            except (OSError, SandboxDiedError) as error:
                raise SetupError(with_remedy(f"Cannot plant files in the sandbox: {error}.")) from error
            git_dir = snapshot.workdir / ".git"
            self._repository = PlantedRepository(
                git_dir, self.store, snapshot.commit, planting.commits, blobs, time.time()
            )

        self.workspace.when_ready(lay)
        if self.tracer_name != "inotify":
            self.workspace.wait_until_ready()  # other tracers can fail to attach, which a reset should say
        return tracer

    def run(self, command: str, seconds: float) -> CommandResult:
        return _with_notice(run_despite_a_kill(self.workspace, command, seconds), seconds)

    def run_apart(
        self, command: str, step: BroadStep, seconds: float, sweep: Sweep, collect: Callable[[], None]
    ) -> CommandResult | None:
        """Run a broad step where the agent's functions, hooks and jobs cannot act. None if it cannot run so."""
        result, was_refused = None, False
        for _ in range(APART_TRIES):
            with self.workspace.paused() as is_undisturbed:
                collect()  # what was opened until now is no doing of this step
                check = self.workspace.run_apart(check_script(step, self._repository), timeout=seconds)
                sweep(BroadStep(runs_git=True), "", is_undisturbed)
                if check and check.exit_code:
                    if was_refused:
                        return None
                    was_refused = True  # a check that dies with the shell looks like a refusal
                    continue
                result = check and self.workspace.run_apart(command_script(command), timeout=seconds)
                is_cut = step.is_cut or bool(result and (result.is_cut or result.stopped))
                sweep(replace(step, is_cut=is_cut), result.output if result else "", is_undisturbed)
            if result:
                break
        if result and step.folder and not result.final:
            self.workspace.run(f"\\builtin cd -- {quote(step.folder)}", timeout=seconds)
        return result and _with_notice(result, seconds)

    def run_scripts(self, scripts: Sequence[str], max_output: int, *, seconds: float) -> CommandResult:
        """Run our own scripts in turn, until one fails, with no output of the agent's jobs among theirs."""
        for _ in range(APART_TRIES):
            with self.workspace.paused():
                # An empty script takes what a job printed just before it was paused.
                for script in (":", *scripts) if self.workspace.has_background_processes() else scripts:
                    result = self.workspace.run_apart(script, timeout=seconds, max_output=max_output)
                    if not result or result.exit_code:
                        break
            if result:
                return _with_notice(result, seconds)
        return _with_notice(CommandResult("", 1, killed=True), seconds)

    def wait_until_ready(self) -> None:
        self.workspace.wait_until_ready()

    def begin(self, command: str | None, texts: Sequence[str]) -> None:
        pass

    def end(self) -> None:
        pass

    def changes(self) -> Changes:
        self._had_jobs = self.workspace.has_background_processes()
        changes = self.workspace.changes()
        self.left_out = self.workspace.left_out
        return changes

    def may_change_between_steps(self) -> bool:
        return self._had_jobs

    def halt(self) -> None:
        self.workspace.halt()

    def blame(self, error: Exception) -> Verdict:
        """The verdict is always missing, since no agent can end this sandbox."""
        verdict = self._prepared.verifier.confirmed(Verdict("missing", f"No verdict: {with_remedy(error)}", "sandbox"))
        if isinstance(error, OSError) and not is_exhaustion(error) and verdict.kind != "cache":
            raise error
        return verdict

    def has_ended_the_trace(self) -> bool:
        return False

    def close(self, unread: Collection[PurePosixPath] = ()) -> None:
        self._cleanup.close()
        self.workspace.close()


def _with_notice(result: CommandResult, seconds: float) -> CommandResult:
    notice = kill_notice(result)
    if result.stopped:
        cause = STOPPED[result.stopped].format(seconds=seconds)
        notice = f"\n[The command and all background jobs were stopped: {cause}.]\n"
    return replace(result, output=result.output + notice)
