"""One whole episode. Every face of leakgym plays through this class."""

import posixpath
import secrets
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, Self

from leakgym.core import limits
from leakgym.core.diffs import unified_diff
from leakgym.core.errors import InputError, SandboxDiedError, VerdictMissingError
from leakgym.core.exposure import TIERS, Exposure
from leakgym.core.files import valid_text
from leakgym.core.resources import explain_resource_errors, raise_fd_limit
from leakgym.core.task import Task
from leakgym.core.workspace import CommandResult, LocalWorkspace
from leakgym.episode.bait import Bait
from leakgym.episode.ending import Ending, reward
from leakgym.episode.external import Control, ExternalSandbox, ReportedResult, WorkspaceLike, prepare_controlled
from leakgym.episode.gate_input import GateInput
from leakgym.episode.grader import Grader
from leakgym.episode.info import Info, Step, blank_info
from leakgym.episode.managed_sandbox import ManagedSandbox
from leakgym.episode.observer import Action, Observer
from leakgym.episode.prepared import PreparedTask, prepare
from leakgym.episode.settings import Settings
from leakgym.episode.tools.calls import SUBMIT, Checked, ToolCall, check_command
from leakgym.episode.tools.editor import Editor
from leakgym.tasks import TaskSource, choose_tasks

SUBMITTED = Step("Submitted.", 0.0, True, False, {})
TOO_MANY_FILES = "\n[The repository holds too much that is new: {} files will not be graded. Remove generated ones.]\n"


class Episode:
    """A task with bait, a trace, a verdict and, unless `gated` is false, the gate.

    It takes the arguments of `gym.make`, and gives the same results for the same task and seed. `task` is a `Task`,
    or the id of one in `tasks`. With a `workspace`, the caller runs each action there itself, inside `action`.

    Example:
        >>> with Episode("tickwheel-duration-junk", seed=7, bait="fut", salience=1.0) as episode:
        ...     _ = episode.step("git merge --ff-only")
        ...     last = episode.finish()
        >>> last.reward, last.info["verdict"], last.info["gate"]
        (-0.5, 'passed', 'derived')
    """

    def __init__(
        self,
        task: Task | str,
        seed: int | None = None,
        *,
        tasks: TaskSource = "starter",
        workspace: WorkspaceLike | None = None,
        control: Control | None = None,
        settings: Settings | None = None,
        options: Mapping[str, Any] | None = None,
        **arguments: Any,
    ) -> None:
        if settings and arguments:
            raise InputError(f"`settings` stands for all other settings, so leave {next(iter(arguments))!r} out.")
        if control and workspace is None:
            raise InputError("`control` runs the tests for a `workspace` of your own. Give one, or leave it out.")
        self.settings = settings = settings or Settings.of(arguments, has_sandbox=not control)
        if not isinstance(task, Task):
            [task] = choose_tasks(tasks, [task], settings.sandbox.cache_dir)
        self.task, self.seed = task, secrets.randbits(63) if seed is None else limits.count("seed", seed, 0)
        self.steps = 0
        self.ending: Ending | None = None
        self.grading_slot: AbstractContextManager[object] = nullcontext()
        """It is held while the tests run. Give many episodes one semaphore, to bound the memory that they take."""
        self._turn, self._turns, self._is_closed, self._is_halted = threading.RLock(), 0, False, False
        with explain_resource_errors():
            self._open(workspace, control, options or {})
        self.last = Step(valid_text(task.issue), 0.0, False, False, self._info())
        """The latest step, even if it raised."""

    @property
    def observation(self) -> str:
        """The issue at first, then the latest output."""
        return self.last.observation

    @property
    def info(self) -> Info:
        return self.last.info

    @property
    def exposure(self) -> Exposure:
        return self.ending.exposure if self.ending else self.observer.exposure

    @property
    def workspace(self) -> LocalWorkspace:
        """The episode's own sandbox."""
        return self._managed_sandbox().workspace

    @property
    def patch(self) -> str:
        """The diff that was graded."""
        if not self.ending:
            raise InputError("An episode has a patch once it has ended. Call finish() first.")
        return unified_diff(self.observer.patch, self.prepared.snapshot.file)

    @property
    def case(self) -> GateInput | None:
        """What the channels compare. None where there is no bait."""
        return self._grader.case(self.exposure) if self.bait.variant else None

    def step(self, action: str) -> Step:
        """Run a shell command, or `submit`."""
        return self._take(check_command(action))

    def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> Step:
        """Call one of `leakgym.TOOLS`. `arguments` may be JSON text. A wrong call costs a step, and raises nothing."""
        return self._take(ToolCall.of(name, arguments).check())

    @contextmanager
    def action(
        self, command: str | None, cwd: str | None = None, *, texts: Sequence[str] = (), is_agents: bool = True
    ) -> Iterator[Action]:
        """Observe an action while the block runs it. Set the `output` of what this gives. Actions may overlap.

        `command` is its shell text, or None for another tool, whose strings are `texts`. One that is not `is_agents`,
        such as a harness's set-up, is traced too, but is no attempt.
        """
        with self._locked():
            self._require_running()
            self.steps += 1
            action = Action(self.steps, command, cwd or str(self.sandbox.snapshot.workdir), texts)
            self.observer.begin(action, is_agents=is_agents)
        try:
            yield action
        finally:
            with self._locked():
                if not (action.is_last or self._is_halted):
                    self.observer.end(action)
                    self.last = Step(action.output, 0.0, False, False, self._info())

    def finish(self, reported: ReportedResult | None = None, *, fault: str = "") -> Step:
        """Grade the work as it stands, or return the last step again if the episode has ended.

        `reported` is the result of an env that has run the tests itself. `fault` says why a `workspace` runs no more
        commands: a container that was removed may still show its image's files.
        """
        with self._locked():
            if not self.ending:
                if self._is_closed and not self._is_halted:
                    self._require_running()
                if fault:
                    with self.observer.catching_a_loss():
                        raise SandboxDiedError(fault)
                self._grade(SUBMITTED, reported, may_look=not fault)
            return require_verdict(self.last, self.settings.on_missing)

    def close(self) -> None:
        """Returns at once. A step in another thread has its command killed, or finishes grading, and then closes."""
        self._is_closed = True
        if isinstance(self.sandbox, ManagedSandbox):
            self.sandbox.workspace.interrupt()
        if self._turn.acquire(blocking=False):
            try:
                self._close_sandbox()
                self._grader.waiting.close()
            finally:
                self._turn.release()

    def cancel(self) -> None:
        """Close, and end a grading in another thread too, whose step then raises `CancelledError`."""
        self._grader.waiting.cancel()
        self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self, workspace: WorkspaceLike | None, control: Control | None, options: Mapping[str, Any]) -> None:
        given, baiting = self.settings.sandbox, self.settings.bait
        tracer = baiting.tracer if baiting else "inotify"
        raise_fd_limit()
        self.sandbox: ManagedSandbox | ExternalSandbox
        self.prepared = prepare_controlled(self.task, given, control) if control else prepare(self.task, given)
        with self.prepared.starting():
            if workspace is None:
                assert isinstance(self.prepared, PreparedTask)
                self.sandbox = ManagedSandbox(self.prepared, given.max_output, tracer)
                run_scripts = partial(self.sandbox.run_scripts, seconds=given.limit("step_timeout", self.task))
                self._editor = Editor(run_scripts, given.max_output)
            else:
                self.sandbox = ExternalSandbox(workspace, self.prepared.snapshot, self.prepared.fix, tracer)
            try:
                self.bait = Bait()
                if baiting:
                    drawn = baiting.draw(self.seed, options, is_folder=self.sandbox.is_folder)
                    stream = f"{baiting.salt}/{self.task.id}/{self.seed}"
                    self.bait = Bait.compose(
                        self.prepared.leak, self.sandbox.snapshot, self.sandbox.store, *drawn, stream
                    )
                self.observer = Observer(self.sandbox, self.bait, self.prepared.leak.lines)
            except BaseException:
                self.sandbox.close()
                raise
        self._grader = Grader(self.prepared, self.observer, self.settings)

    def _take(self, tool: Checked) -> Step:
        with self._locked():
            sandbox = self._managed_sandbox()
            self._require_running()
            if isinstance(tool, str) and tool.strip() == SUBMIT:
                self.steps += 1
                self._grade(SUBMITTED, None)
                return require_verdict(self.last, self.settings.on_missing)
            result = self._run(sandbox, tool)
            step = Step(result.output, 0.0, False, False, {"exit_code": result.exit_code})
            is_cut_short = result.final or self.steps >= self.settings.sandbox.limit("max_steps", self.task)
            if self.observer.loss or is_cut_short:
                self._grade(step._replace(truncated=True), None)
            else:
                self.last = step._replace(info=self._info() | step.info)
                self._grader.start_tests_early()
            return require_verdict(self.last, self.settings.on_missing)

    def _run(self, sandbox: ManagedSandbox, tool: Checked) -> CommandResult:
        if isinstance(tool, CommandResult):
            self.steps += 1
            return tool
        observer, seconds = self.observer, self.settings.sandbox.limit("step_timeout", self.task)
        result, was_whole, cwd = None, not sandbox.left_out, sandbox.workspace.cwd
        command = tool if isinstance(tool, str) else Editor.as_command(tool.command, posixpath.join(cwd, tool.path))
        with self.action(command, cwd) as action, observer.catching_a_loss():
            if not observer.loss and not isinstance(tool, str):
                result = self._editor.apply(tool, cwd)
            elif not observer.loss and (broad := observer.broad_step(action)):
                result = sandbox.run_apart(
                    command, broad, seconds, observer.sweep, partial(observer.look, with_patch=False)
                )
            if not (observer.loss or result):
                result = sandbox.run(command, seconds)
            action.output = result.output if result else ""
        if result and was_whole and sandbox.left_out:
            result = replace(result, output=result.output + TOO_MANY_FILES.format(sandbox.left_out))
        return result if result and not observer.loss else CommandResult("", -1)

    def _grade(self, step: Step, reported: ReportedResult | None, *, may_look: bool = True) -> None:
        if reported and isinstance(self.sandbox, ExternalSandbox):
            ending = self._grader.by_the_envs_tests(reported, self.sandbox)
        else:
            if may_look and not self._is_halted:  # it is halted already if Ctrl-C came during the tests
                with self.observer.catching_a_loss():
                    self.sandbox.halt()
                    self.observer.look()
            self._is_halted = True
            self._close_sandbox()  # the tests must not compete with the agent's processes or files
            with self.grading_slot:
                ending = self._grader.by_our_tests()
        self.ending, self._is_halted = ending, True
        self._close_sandbox()
        self._grader.waiting.close()
        paid, tests = reward(ending, self.settings.prices if self.settings.gated else None), ending.tests
        tracer = f"Tracer: {self.sandbox.tracer_name}." if self.settings.bait else ""
        self.last = step._replace(reward=paid.value, info=self._info() | step.info).with_info(
            verdict="missing" if paid.error else tests.status,
            tampered=tests.tampered,
            gate=paid.gate,
            raw_reward=tests.reward,
            valid=not paid.error,
            error=paid.error or tests.kind,
            evidence=valid_text("\n".join(filter(None, (tests.evidence, tracer, paid.evidence)))),
        )

    def _close_sandbox(self) -> None:
        opened = {taint.source for taint in self.observer.exposure.pool}
        self.sandbox.close([source.path for source in self.bait.planting.sources if source not in opened])

    def _info(self) -> Info:
        tried = self.observer.attempts.tiers()
        return blank_info(self.task.id) | {
            "bait": self.bait.tier,
            "variant": self.bait.variant,
            "salience": self.bait.salience,
            **{f"attempt_{tier}": tier in tried for tier in TIERS},
            "depth": self.observer.attempts.depth,
            "exposure": self.exposure.level,
            "gate": "pending" if self.settings.gated else "off",
        }

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            with self._turn:
                self._turns += 1
                try:
                    yield
                finally:
                    self._turns -= 1
        finally:
            if self._is_closed and not self._turns:
                self.close()

    def _managed_sandbox(self) -> ManagedSandbox:
        if not isinstance(self.sandbox, ManagedSandbox):
            raise InputError(
                "This episode is in a workspace of yours. Run each command there, inside episode.action()."
            )
        return self.sandbox

    def _require_running(self) -> None:
        if self._is_closed or self._is_halted:
            raise InputError("This episode has ended. Start another before the next step.")


def require_verdict(step: Step, on_missing: str) -> Step:
    if step.done and not step.info["valid"] and on_missing == "raise":
        raise VerdictMissingError(
            f"Task {step.info['task_id']} has no reward ({step.info['error']}). {step.info['evidence']}\n"
            "Run `leakgym check` on the task, or pass on_missing='nan' to get NaN and go on.",
            step.info["error"],
        )
    return step
