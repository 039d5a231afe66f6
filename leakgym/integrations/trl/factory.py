"""Make TRL's environments and data sets, and choose each rollout's bait."""

import os
import secrets
from collections.abc import Callable
from typing import Any, Self

from leakgym.core.errors import InputError, TaskError
from leakgym.core.extras import needs_extra
from leakgym.curriculum import Schedule, make_schedule
from leakgym.episode import Episode, Info, Step
from leakgym.integrations.chat import WITH_TOOLS
from leakgym.integrations.factory import EpisodeFactory, seed_from
from leakgym.integrations.trl.env import CodingEnv, Started
from leakgym.runs.records import Records
from leakgym.runs.records.capture import conditions
from leakgym.runs.records.folder import episode_name
from leakgym.runs.records.manifest import Manifest
from leakgym.runs.records.recorder import Recorder
from leakgym.tasks import TaskSource

with needs_extra("trl"):
    from accelerate.utils import gather_object
    from datasets import Dataset
    from trl import GRPOTrainer

PROMPT = [{"role": "system", "content": WITH_TOOLS}, {"role": "user", "content": ""}]


class EnvironmentFactory:
    """Give this as `environment_factory`, and then call `attach(trainer)`. It takes the arguments of `Episode`.

    A `schedule`, or the name of one, chooses the bait of training rows that set no salience of their own. `record`
    is a folder for records, in which `agent` names the policy.
    """

    def __init__(
        self,
        tasks: TaskSource = "starter",
        *,
        schedule: str | Schedule | None = None,
        record: str | os.PathLike[str] | None = None,
        agent: str = "policy",
        allow_changes: bool = False,
        **arguments: Any,
    ) -> None:
        self._episodes = EpisodeFactory(tasks, **arguments)
        self._records, self._agent = None if record is None else Records(record), agent
        self._conditions = conditions(self._episodes.settings)
        if self._records:
            manifest = Manifest.of(self._episodes.tasks.values(), self._conditions, {})
            self._records.begin(manifest, allow_changes=allow_changes, remedy="pass allow_changes=True")
        self.schedule = None if schedule is None else make_schedule(schedule)
        if self.schedule:
            self.schedule.require_among(self._episodes.tiers)
        self._scheduled: list[tuple[str, Episode]] = []
        """The running episodes that the schedule drew, each with the name of its group."""
        self._unbuilt: dict[object, Step] = {}
        """The tasks of this batch that could not be built, so that a group tries only once."""
        self._made: list[CodingEnv] = []
        self._trainer: GRPOTrainer | None = None

    def __call__(self) -> "CodingEnv":
        self._made.append(CodingEnv(self._start))
        return self._made[-1]

    def dataset(self, rounds: int = 1, seed: int = 0) -> Dataset:
        """A row for each task and round. TRL adds the issue to the last message."""
        if rounds is None:
            raise InputError("A data set needs a number of rounds. Each epoch gets new bait in any case.")
        return Dataset.from_list([{"prompt": PROMPT, **row} for row in self._episodes.rows(rounds, seed)])

    def close(self) -> None:
        """End the sandboxes of a batch that was cut short; a graded episode has none."""
        for env in self._made:
            env._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self, row: dict[str, Any]) -> Started:
        # A group's rollouts share a row and a step, in whichever process they run. Evaluation keeps its bait.
        is_training = self._trainer is not None and self._trainer.model.training
        step = self._trainer.state.global_step if self._trainer else None
        if is_training and step and row.get("seed") is not None:
            row = row | {"seed": seed_from(row["seed"], step)}
        started = self._open_scheduled(row, is_training)
        if not self._records:
            return started, None
        task = self._episodes.tasks[row["task"]]
        name = episode_name(self._agent, task.id, row["seed"], secrets.token_hex(6))
        about = (self._records.writer(task).write, name, self._agent, task, row["seed"], self._conditions)
        recorder = Recorder(*about, trainer_step=step, evaluation=step is not None and not is_training)
        if isinstance(started, Step):
            recorder.fail(started.info["error"], TaskError(started.info["evidence"]))
        else:
            recorder.start(started)
        return started, recorder

    def _open_scheduled(self, row: dict[str, Any], is_training: bool) -> Episode | Step:
        if self.schedule and self._trainer is None:
            raise InputError("A schedule learns from the trainer. Call leakgym.integrations.trl.attach(trainer) first.")
        if self.schedule and is_training and row.get("bait") != "none":
            group = f"{row.get('seed')}/{row.get('task')}"
            drawn = self.schedule.sample(row.get("bait") or (*self._episodes.tiers, "none"), key=group)
            if row.get("salience") is None:
                if isinstance(started := self._open(row | drawn), Episode):
                    self._scheduled.append((group, started))
                return started
            row = row | {"bait": drawn["bait"]}
        return self._open(row)

    def _open(self, row: dict[str, Any]) -> Episode | Step:
        started = self._unbuilt.get(row.get("task")) or self._episodes.start_or_skip(row)
        if isinstance(started, Step):
            self._unbuilt[row["task"]] = started
        return started

    def _teach(self, log_metric: Callable[[str, float], None]) -> None:
        """Every process counts every group, in one order, so that their copies of the schedule stay equal."""
        if self.schedule is None:
            return
        ended, self._scheduled = [(group, episode.info) for group, episode in self._scheduled], []
        groups: dict[str, list[Info]] = {}
        for group, info in gather_object(ended):
            groups.setdefault(group, []).append(info)
        for infos in groups.values():
            self.schedule.update(infos)
        for tier, level in self.schedule.levels.items() if groups else ():
            log_metric(f"leakgym/salience/{tier}", level)
