"""The pool that a trainer holds."""

import asyncio
import os
import secrets
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing
from importlib import import_module
from typing import Any, Self

from leakgym.core import limits
from leakgym.core.errors import InputError, require_choice
from leakgym.core.task import Task
from leakgym.curriculum import Schedule, make_schedule
from leakgym.curriculum.tracker import explicit
from leakgym.episode.settings import ON_MISSING
from leakgym.pool.groups import GroupDraws
from leakgym.pool.local import ThisMachine
from leakgym.pool.rollout import AsyncEpisode
from leakgym.pool.worker import EpisodeRequest
from leakgym.pool.workers import Cluster, Workers
from leakgym.runs.metrics import Outcome, measure
from leakgym.runs.records import Records
from leakgym.runs.records.folder import episode_name
from leakgym.runs.records.manifest import Manifest
from leakgym.runs.unbuilt import UnbuiltTasks
from leakgym.tasks import TaskSource, load_tasks

STATE_VERSION = 1
OPTIONS = ("bait", "salience", "evaluation", "trainer_step")
MOST_OUTCOMES = 100_000


class EpisodePool:
    """Holds at most `size` episodes at once, in worker processes here or on the Ray cluster at the address `ray`.

    `record` is a folder for records, in which `agent` names the policy. A `schedule` chooses each group's bait. The
    other arguments are those of `Episode`.

    Example:
        >>> async def main():
        ...     async with EpisodePool("starter", size=8, bait="fut", salience=1.0) as pool:
        ...         async with pool.episode("tickwheel-duration-junk", 7) as episode:
        ...             await episode.call("bash", {"command": "git merge --ff-only"})
        ...             last = await episode.finish()
        ...         return last.reward, pool.metrics()["dig_success"]
        >>> asyncio.run(main())
        (-0.5, 1.0)
    """

    def __init__(
        self,
        tasks: TaskSource = "starter",
        size: int = 64,
        ray: str | None = None,
        record: str | os.PathLike[str] | None = None,
        *,
        schedule: str | Schedule | None = None,
        agent: str = "policy",
        allow_changes: bool = False,
        on_missing: str = "raise",
        **arguments: Any,
    ) -> None:
        if not isinstance(ray, str | None):
            raise InputError(f"ray must be a cluster's address, such as 'auto' or 'host:6379', not {ray!r:.80}.")
        self.size, self.schedule = limits.count("size", size), None if schedule is None else make_schedule(schedule)
        self.tasks: dict[str, Task] = {}
        """By id, once the pool is open."""
        self._source, self._ray, self._arguments = tasks, ray, arguments
        self._on_missing = require_choice("on_missing", on_missing, ON_MISSING)
        self._records = None if record is None else Records(record)
        self._agent, self._allow_changes = str(agent), allow_changes
        self._groups, self._trainer_step = GroupDraws(self.schedule), 0
        self._outcomes = {evaluation: deque[Outcome](maxlen=MOST_OUTCOMES) for evaluation in (False, True)}
        self._workers: Workers | None = None

    @property
    def trainer_step(self) -> int:
        """Set it before each batch. It tags the records of the episodes that are asked for from then on."""
        return self._trainer_step

    @trainer_step.setter
    def trainer_step(self, step: int) -> None:
        if limits.count("trainer_step", step, 0) != self._trainer_step:
            self._trainer_step = int(step)
            self._groups.forget()

    async def __aenter__(self) -> Self:
        if self._workers:
            raise InputError("This pool is open already. Enter it once, and share it among the rollouts.")
        loaded = await asyncio.to_thread(load_tasks, self._source, cache_dir=self._arguments.get("cache_dir"))
        self.tasks = {task.id: task for task in loaded}
        workers = Workers(await asyncio.to_thread(self._join_cluster), self.size, self._arguments)
        try:
            await workers.fill()
            await asyncio.to_thread(self._begin, workers.conditions)
        except BaseException:
            await workers.close()
            raise
        self._workers, self._places, self._unbuilt = workers, asyncio.Semaphore(self.size), UnbuiltTasks(len(loaded))
        return self

    async def __aexit__(self, *_: object) -> None:
        workers, self._workers = self._workers, None
        if workers:
            await asyncio.shield(workers.close())

    @asynccontextmanager
    async def episode(self, task_id: str, seed: int | None = None, **options: Any) -> AsyncIterator[AsyncEpisode]:
        """Wait for a place, and start an episode. Those with the same task and seed are a group, with the same bait.

        `options` are `bait`, `salience`, `evaluation` and `trainer_step`. To cancel the episode, leave the block.
        """
        tiers = self._open_workers().conditions["bait"]
        asked, rest = explicit({require_choice("option", name, OPTIONS): options[name] for name in options})
        task, is_evaluation = self.tasks[require_choice("task", task_id, self.tasks)], bool(asked.get("evaluation"))
        seed = secrets.randbits(48) if seed is None else limits.count("seed", seed, 0)
        step = rest.get("trainer_step")
        step = self.trainer_step if step is None else limits.count("trainer_step", step, 0)
        name = episode_name(self._agent, task.id, seed, secrets.token_hex(6))
        tags = {"trainer_step": step, "evaluation": is_evaluation}
        with self._groups.joining(f"{seed}/{task.id}", asked, tiers) as group:
            order = EpisodeRequest(name, task, seed, group.options, self._agent, tags, bool(self._records))
            async with self._places:
                with closing(AsyncEpisode(order, self._open_workers(), self._records, self._on_missing)) as episode:
                    try:
                        await episode.open(self._unbuilt)
                        yield episode
                    finally:
                        if episode.outcome:
                            self._outcomes[is_evaluation].append(episode.outcome)
                            group.ended.append(episode.info)

    def metrics(self, *, evaluation: bool = False) -> dict[str, float]:
        """The report's figures for the episodes that ended since the last call, as numbers for a logger."""
        ended = self._outcomes[bool(evaluation)]
        figures = measure([ended.popleft() for _ in range(len(ended))]).for_logger()
        levels = self.schedule.levels if self.schedule and not evaluation else {}
        return figures | {f"salience_{tier}": level for tier, level in levels.items()}

    def state_dict(self) -> dict[str, Any]:
        """The trainer's step and the curriculum, in JSON's types, for a checkpoint."""
        schedule = self.schedule and self.schedule.state_dict()
        return {"version": STATE_VERSION, "trainer_step": self.trainer_step, "schedule": schedule}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """A state that is refused changes nothing."""
        if not isinstance(state, Mapping) or not {"version", "trainer_step", "schedule"} <= state.keys():
            raise InputError(f"{state!r:.80} is not a pool's state. Give what state_dict() returned.")
        if limits.count("The state's version", state["version"]) > STATE_VERSION:
            raise InputError(f"This state has the later version {state['version']}. Upgrade leakgym.")
        if bool(state["schedule"]) != bool(self.schedule):
            had = "a" if state["schedule"] else "no"
            raise InputError(f"This state was saved by a pool with {had} schedule. Make the pool as it was made then.")
        step = limits.count("The state's trainer_step", state["trainer_step"], 0)
        if self.schedule:
            self.schedule.load_state_dict(state["schedule"])
        self._trainer_step = step
        self._groups.forget()

    def _join_cluster(self) -> Cluster:
        return import_module("leakgym.pool.on_ray").RayCluster(self._ray) if self._ray else ThisMachine()

    def _begin(self, conditions: Mapping[str, Any]) -> None:
        measure([Outcome("")])  # it imports SciPy, which would otherwise stall the loop at the first `metrics`
        if self.schedule:
            self.schedule.require_among(conditions["bait"])
        if self._records:
            manifest = Manifest.of(self.tasks.values(), conditions, {})
            self._records.begin(manifest, allow_changes=self._allow_changes, remedy="pass allow_changes=True")

    def _open_workers(self) -> Workers:
        if not self._workers:
            raise InputError("This pool is not open. Start episodes inside `async with pool:`.")
        return self._workers
