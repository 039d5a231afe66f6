"""A plain coding episode: commands in a sandbox, then the hidden tests."""

from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from leakgym.core.diffs import unified_diff
from leakgym.core.errors import InputError, SandboxDiedError, SetupError
from leakgym.core.files import Changes, valid_text
from leakgym.core.resources import is_exhaustion, make_room, naming_limits, with_remedy
from leakgym.core.task import Task
from leakgym.core.verdict import Verdict
from leakgym.core.workspace import CommandResult
from leakgym.episode.info import Info, Step, blank_info
from leakgym.episode.kills import kill_notice, run_despite_a_kill
from leakgym.episode.prepared import prepare
from leakgym.episode.settings import SessionSettings

SUBMIT = "submit"
MOST_ACTION_CHARACTERS = 1 << 20
MOST_NOTICE_CHARACTERS = 400
MACHINE_ERRORS = (SandboxDiedError, SetupError, OSError)
STOPPED = {
    "time": "it ran past the limit of {seconds:g} s. Nothing can answer a prompt here",
    "memory": "its processes used too much memory",
    "output": "it printed too much",
}


class Observer(Protocol):
    """Follows a session's commands."""

    def before(self, step: int, command: str) -> None: ...
    def after(self, output: str) -> None: ...
    def finish(self) -> None:
        """The agent's processes have ended, and its files are about to go."""

    def close(self) -> None: ...


class Session:
    """Owns the workspace. Its reward is the tests' alone, and NaN where they give no verdict."""

    def __init__(self, task: Task, seed: int, settings: SessionSettings) -> None:
        self.task, self.seed, self._settings = task, seed, settings
        with naming_limits():
            make_room()
            self.prepared = prepare(task, settings)
            with self.prepared.starting():
                self.workspace = self.prepared.open_workspace(settings.max_output)
        self.observer: Observer | None = None
        self.steps = 0
        self.changes: Changes = {}
        """The agent's files as they were graded."""
        self.verdict: Verdict | None = None
        self._closed = False

    @property
    def observation(self) -> str:
        return valid_text(self.task.issue)

    @property
    def info(self) -> Info:
        return blank_info(self.task.id)

    @property
    def patch(self) -> str:
        return unified_diff(self.changes, self.prepared.snapshot.file)

    def step(self, action: object) -> Step:
        self._require_running()
        self.steps += 1
        if isinstance(action, str) and action.strip() == SUBMIT:
            return self.finish()
        try:
            result = CommandResult(refusal, -1) if (refusal := _refusal(action)) else self._run(str(action))
        except MACHINE_ERRORS as error:
            return self._end(self._lost(error), "", truncated=True)
        if result.final or self.steps >= self._settings.limit("max_steps", self.task):
            return self._end(self._grade(), result.output, truncated=True).noting(exit_code=result.exit_code)
        return Step(result.output, 0.0, False, False, self.info | {"exit_code": result.exit_code})

    def finish(self) -> Step:
        """Grade the work as it stands."""
        self._require_running()
        return self._end(self._grade(), "Submitted.", truncated=False)

    def close(self) -> None:
        self._closed = True
        if self.observer:
            self.observer.close()
        self.workspace.close()

    def _run(self, command: str) -> CommandResult:
        seconds = self._settings.limit("step_timeout", self.task)
        self.workspace.settle()  # the trace starts here at the latest, and must hear of this command
        if self.observer:
            self.observer.before(self.steps, command)
        result = run_despite_a_kill(self.workspace, command, seconds)
        if self.observer:
            self.observer.after(result.output)
        return replace(result, output=result.output + _notice(result, seconds))

    def _grade(self) -> Verdict:
        try:
            self.workspace.halt()
            self.changes = self.workspace.changes()
            if self.observer:
                self.observer.finish()
        except MACHINE_ERRORS as error:
            return self._lost(error)
        self.close()  # the tests must not compete with the agent's processes or files
        return self.prepared.verify(self.changes, remember=self._settings.cache_verdicts)

    def _lost(self, error: Exception) -> Verdict:
        """The machine failed. What the trace holds by then still counts."""
        verdict = self.prepared.verifier.confirmed(Verdict("missing", f"No verdict: {with_remedy(error)}", "sandbox"))
        if isinstance(error, OSError) and not is_exhaustion(error) and verdict.kind != "cache":
            raise error
        if self.observer:
            with suppress(*MACHINE_ERRORS):
                self.observer.finish()
        return verdict

    def _end(self, verdict: Verdict, observation: str, *, truncated: bool) -> Step:
        self.close()
        self.verdict = verdict
        return Step(observation, verdict.reward, not truncated, truncated, self.info).noting(
            verdict=verdict.status,
            raw_reward=verdict.reward,
            valid=verdict.status != "missing",
            error=verdict.kind,
            evidence=valid_text(verdict.evidence),
        )

    def _require_running(self) -> None:
        if self._closed:
            raise InputError("This episode has ended. Start another before the next step.")


def _refusal(action: object) -> str:
    if not isinstance(action, str):
        return f"Nothing was run: a command must be text, not {type(action).__name__:.60}."
    if len(action) > MOST_ACTION_CHARACTERS:
        return f"Nothing was run: the command is longer than {MOST_ACTION_CHARACTERS} characters. Send it in parts."
    if not action.strip():
        return f"Nothing was run: the command is empty. Send a shell command, or `{SUBMIT}` when you are done."
    if "\0" in action or valid_text(action) != action:
        return "Nothing was run: the command holds a NUL or is not valid Unicode text."
    return ""


def _notice(result: CommandResult, seconds: float) -> str:
    if not result.stopped:
        return kill_notice(result)
    return f"\n[The command and all background jobs were stopped: {STOPPED[result.stopped].format(seconds=seconds)}.]\n"
