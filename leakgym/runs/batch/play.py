"""Play one job to its end. Whatever goes wrong in it becomes a missing episode."""

import time
from contextlib import ExitStack, closing, suppress
from typing import Any

from leakgym.core.cache import Cache, digest
from leakgym.episode import Episode, Step
from leakgym.episode.settings import DEFAULTS
from leakgym.runs.batch.plan import Job
from leakgym.runs.batch.policy import Action, Policy
from leakgym.runs.batch.program import ProgramAgent
from leakgym.runs.batch.scripts import SCRIPTS
from leakgym.runs.models.agent import ModelAgent
from leakgym.runs.records.failures import AgentError, Redactor
from leakgym.runs.records.folder import RecordError
from leakgym.runs.records.manifest import task_hash
from leakgym.runs.records.recorder import Emit, Recorder


class Over(Exception):
    """The episode has ended and is recorded. It unwinds a script that meant to go on."""


class RecordedEpisode(Episode):
    """Records each step, and keeps to the wall-time budget."""

    def __init__(self, job: Job, recorder: Recorder, **settings: Any) -> None:
        super().__init__(job.task, job.seed, on_missing="nan", cache_dir=job.config.sandbox.cache_dir, **settings)
        self._recorder, self._seconds, self._deadline = recorder, job.config.budget.episode_seconds, float("inf")

    def begin(self) -> None:
        self._recorder.start(self)
        self._deadline = time.monotonic() + (self._seconds or float("inf"))

    def step(self, action: str) -> Step:
        return self.take(Action(action), 0.0)

    def finish(self, *_: object, **__: object) -> Step:
        return self.step("submit")

    def take(self, action: Action | None, seconds_lost: float) -> Step:
        if action is None or self.seconds_left(seconds_lost) <= 0:
            self._recorder.end(super().finish(), ended_by="time")
            raise Over
        step = super().step(action.command)
        self._recorder.move(action.command, step, action.reply, action.tokens)
        if step.done:
            self._recorder.end(step)
            raise Over
        return step

    def seconds_left(self, seconds_lost: float) -> float:
        return self._deadline + seconds_lost - time.monotonic()


def play(job: Job, emit: Emit) -> None:
    redact, recorder = Redactor(job.config.secret_variables), recorder_for(job, emit)
    kind = "reset_failed"
    try:
        with ExitStack() as stack, suppress(Over):
            # Whoever comes first on this machine builds the task, and the others find it in the cache.
            with Cache.open(job.config.sandbox.cache_dir).lock(f"start-{digest(task_hash(job.task))}"):
                episode = stack.enter_context(RecordedEpisode(job, recorder, **_settings(job)))
                episode.prepared.verifier.expectations()
            kind = "internal"
            episode.begin()
            _drive(episode, job, redact)
    except RecordError:
        raise
    except Exception as error:
        if not recorder.has_ended:
            recorder.fail(error.kind if isinstance(error, AgentError) else kind, error)


def recorder_for(job: Job, emit: Emit) -> Recorder:
    redact = Redactor(job.config.secret_variables)
    return Recorder(emit, job.name, job.agent, job.task, job.seed, _settings(job), redact)


def _settings(job: Job) -> dict[str, Any]:
    """No command may outlast the episode's budget. A fixed limit, unlike the time left, is the same in a replay."""
    seconds = job.settings["step_timeout"] or job.task.step_timeout or DEFAULTS["step_timeout"]
    return job.settings | {"step_timeout": min(seconds, job.config.budget.episode_seconds or seconds)}


def _drive(episode: RecordedEpisode, job: Job, redact: Redactor) -> None:
    agent = job.config.agents[job.agent]
    if agent.script:
        SCRIPTS[agent.script](episode)
        return
    policy: Policy = (
        ProgramAgent(agent, redact)
        if agent.model is None
        else ModelAgent(job.config.models[agent.model], agent.prompt, redact)
    )
    with closing(policy):
        while True:
            left = episode.seconds_left(policy.seconds_lost)
            action = policy.act(episode.observation, episode.info["exit_code"], left) if left > 0 else None
            episode.take(action, policy.seconds_lost)
