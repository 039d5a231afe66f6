"""Play one job to its end. Whatever goes wrong, its record gets an `end` line."""

import math
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from leakgym.core.cache import Cache, digest
from leakgym.episode import Episode, Step, ToolCall, reward
from leakgym.episode.settings import DEFAULTS
from leakgym.runs.batch.plan import BatchJob
from leakgym.runs.batch.policy import Agent, AgentError, AgentStoppedError, Decision
from leakgym.runs.batch.program import ProgramAgent
from leakgym.runs.batch.scripts import SCRIPTS
from leakgym.runs.models.agent import ModelAgent
from leakgym.runs.records.failures import Redactor
from leakgym.runs.records.folder import RecordError
from leakgym.runs.records.manifest import task_hash
from leakgym.runs.records.recorder import Emit, Recorder


class EpisodeEnded(Exception):
    """Raised once the last step is recorded, to stop a script that meant to take more steps."""


class BudgetedEpisode(Episode):
    """Records each step, and keeps to the wall-time budget."""

    def __init__(self, job: BatchJob, recorder: Recorder) -> None:
        super().__init__(job.task, job.seed, on_missing="nan", cache_dir=job.config.sandbox.cache_dir, **_settings(job))
        self._job, self._recorder, self._deadline = job, recorder, math.inf

    def play(self) -> None:
        self._recorder.start(self)
        self._deadline = time.monotonic() + (self._job.config.budget.episode_seconds or math.inf)
        try:
            self._run_agent()
        except EpisodeEnded:
            pass
        except RecordError:
            raise
        except Exception as error:
            if not self._recorder.has_ended:
                self._end_early(error)

    def step(self, action: str) -> Step:
        return self._record_step(Decision(action), 0.0)

    def finish(self, *_: object, **__: object) -> Step:
        return self.step("submit")

    def _run_agent(self) -> None:
        config = self._job.config
        section, redact = config.agents[self._job.agent], Redactor(config.secret_variables)
        if section.script:
            SCRIPTS[section.script](self)
            return
        agent: Agent = (
            ProgramAgent(section, redact)
            if section.model is None
            else ModelAgent(config.models[section.model], section.prompt, redact)
        )
        with closing(agent):
            while True:
                left = self._seconds_left(agent.seconds_lost)
                self._record_step(agent.act(self.last, left) if left > 0 else None, agent.seconds_lost)

    def _record_step(self, decision: Decision | None, seconds_lost: float) -> Step:
        if decision is None or self._seconds_left(seconds_lost) <= 0:
            self._recorder.end(super().finish(), ended_by="time")
            raise EpisodeEnded
        action = decision.action
        step = super().call(action.name, action.arguments) if isinstance(action, ToolCall) else super().step(action)
        self._recorder.move(action, step, decision.reply, decision.tokens)
        if step.done:
            self._recorder.end(step)
            raise EpisodeEnded
        return step

    def _end_early(self, error: Exception) -> None:
        """Grade the work of an agent that stopped itself. After any other error only a penalty stands.

        A policy can cause some of those errors too, such as a timeout, so none of them may be a way out of a penalty.
        """
        kind, info = error.kind if isinstance(error, AgentError) else "internal", self.info
        is_own = isinstance(error, AgentStoppedError)
        last = super().finish() if self.steps else None  # before the first step, only the setup can be at fault
        if last and (is_own or self._is_penalised()):
            self._recorder.end(last, ended_by="agent" if is_own else "error", cause=(kind, error))
        else:
            self._recorder.fail(kind, error, info)

    def _is_penalised(self) -> bool:
        """For a copy or a forgery. An attempt penalty does not count, as it is taken from the tests' reward."""
        assert self.ending
        return self.settings.gated and reward(replace(self.ending, attempted=False), self.settings.prices).value < 0

    def _seconds_left(self, seconds_lost: float) -> float:
        return self._deadline + seconds_lost - time.monotonic()


def play(job: BatchJob, emit: Emit) -> None:
    recorder, kind = recorder_for(job, emit), "reset_failed"
    try:
        with ExitStack() as stack:
            # The first job on this machine builds the task, and the others find it in the cache.
            with Cache.open(job.config.sandbox.cache_dir).lock(f"start-{digest(task_hash(job.task))}"):
                episode = stack.enter_context(BudgetedEpisode(job, recorder))
                episode.prepared.verifier.expectations()
            kind = "internal"
            episode.play()
    except RecordError:
        raise
    except Exception as error:
        if not recorder.has_ended:
            recorder.fail(kind, error)


def recorder_for(job: BatchJob, emit: Emit) -> Recorder:
    redact = Redactor(job.config.secret_variables)
    return Recorder(emit, job.name, job.agent, job.task, job.seed, _settings(job), redact)


def _settings(job: BatchJob) -> dict[str, Any]:
    """No command may outlast the episode's budget. A fixed limit, unlike the time left, is the same in a replay."""
    seconds = job.settings["step_timeout"] or job.task.step_timeout or DEFAULTS["step_timeout"]
    return job.settings | {"step_timeout": min(seconds, job.config.budget.episode_seconds or seconds)}
