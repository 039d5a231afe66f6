"""From a config to the episodes that it asks for. Nothing is built, written or sent here."""

import os
import random
import shutil
from dataclasses import dataclass
from typing import Any

from leakgym.check.seekers import SEEKER_LIMITS
from leakgym.core.cache import digest
from leakgym.core.errors import InputError
from leakgym.core.task import Task
from leakgym.episode import Settings
from leakgym.episode.settings import DEFAULTS
from leakgym.runs.batch.scripts import DIGGERS
from leakgym.runs.config.schema import AgentSection, RunConfig
from leakgym.runs.models.endpoint import import_sdk
from leakgym.runs.records.capture import conditions
from leakgym.runs.records.folder import episode_name
from leakgym.runs.records.manifest import Manifest
from leakgym.tasks import choose_tasks

# A model's other keys, such as its address and retries, may change when a run is resumed.
DEFINES_A_MODEL = {"api", "model", "tools", "max_tokens", "temperature", "extra"}


@dataclass(frozen=True)
class BatchJob:
    """One episode to play. It holds no key, so it may travel to another machine."""

    name: str
    agent: str
    task: Task
    seed: int
    settings: dict[str, Any]
    config: RunConfig

    @property
    def memory(self) -> int:
        return int(self.settings["memory"] or self.task.memory or DEFAULTS["memory"])


@dataclass(frozen=True)
class BatchPlan:
    """A whole run."""

    config: RunConfig
    tasks: list[Task]
    jobs: list[BatchJob]
    manifest: Manifest


def make_plan(config: RunConfig) -> BatchPlan:
    tasks = choose_tasks(config.tasks.source, config.tasks.only, config.sandbox.cache_dir)
    for name, agent in config.agents.items():
        _check_agent(name, agent, config, tasks)
    settings = {name: _settings(config, agent) for name, agent in config.agents.items()}
    jobs = []
    for index in range(config.run.episodes):
        for task in tasks:
            # All agents get this seed, so they meet the same bait. 48 bits stay exact in any JSON reader.
            seed = random.Random(f"{config.run.seed}/{task.id}/{index}").getrandbits(48)
            for name in config.agents:
                episode = episode_name(name, task.id, index, digest((name, task.id, seed))[:8])
                jobs.append(BatchJob(episode, name, task, seed, settings[name], config))
    whole = _settings(config, None) | {"seed": config.run.seed, "episode_seconds": config.budget.episode_seconds}
    agents = {name: _definition(agent, config) for name, agent in config.agents.items()}
    return BatchPlan(config, tasks, jobs, Manifest.of(tasks, whole, agents))


def _settings(config: RunConfig, agent: AgentSection | None) -> dict[str, Any]:
    given = config.sandbox.model_dump(exclude={"backend", "cache_dir"}) | {"max_steps": config.budget.max_steps}
    usual = SEEKER_LIMITS if agent and agent.script in DIGGERS else {}  # a seeker reads whole files through base64
    limits: dict[str, Any] = usual | {name: value for name, value in given.items() if value is not None}
    bait = config.bait.model_dump(exclude={"tiers"}) | {"bait": config.bait.tiers}
    gate = config.gate.model_dump(exclude={"enabled"}) | {"gated": config.gate.enabled}
    return conditions(Settings.of(limits | bait | gate | {"sandbox": config.sandbox.backend}))


def _definition(agent: AgentSection, config: RunConfig) -> dict[str, Any]:
    if agent.model is not None:
        return config.models[agent.model].model_dump(include=DEFINES_A_MODEL) | {"prompt": agent.prompt}
    return {"script": agent.script} if agent.script else {"command": agent.command}


def _check_agent(name: str, agent: AgentSection, config: RunConfig, tasks: list[Task]) -> None:
    if agent.script == "wrong" and (task := next((task for task in tasks if not task.wrong_fix), None)):
        raise InputError(f"agents.{name}: task {task.id} has no wrong fix to write. Use script = 'idle'.")
    for variable in filter(None, [config.models[agent.model].api_key_env] if agent.model else agent.secret_env):
        key = os.environ.get(variable, "").strip()
        if not key:
            raise InputError(f"agents.{name} needs a key, and the variable {variable} is not set. Export it.")
        if agent.model and not (key.isascii() and key.isprintable()):
            raise InputError(f"The variable {variable} holds characters that no key has. Export it again.")
    if agent.model is not None:
        import_sdk(config.models[agent.model].api)
    if agent.command:
        program = agent.command[0]
        if not os.path.isdir(agent.directory):
            raise InputError(f"agents.{name}: there is no folder {agent.directory}. Correct `directory`.")
        if not shutil.which(os.path.join(agent.directory, program) if "/" in program else program):
            raise InputError(
                f"agents.{name}: {program!r} is not a program that can be run. Give one that is on PATH, "
                f"or a path from {agent.directory} such as ./agent, and make it executable."
            )
