"""Write a trial's episodes down as ordinary records, which `leakgym replay` checks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from leakgym.core.task import Task
from leakgym.episode import Episode, Settings, Step, ToolCall
from leakgym.runs.metrics import Outcome
from leakgym.runs.records import Records
from leakgym.runs.records.capture import conditions
from leakgym.runs.records.folder import episode_name
from leakgym.runs.records.manifest import Manifest
from leakgym.runs.records.recorder import Recorder


class Logbook:
    """The records of one condition's training, or of its evaluations. `arguments` are those of their `Episode`s."""

    def __init__(self, folder: Path, tasks: Sequence[Task], arguments: Mapping[str, Any], agents: Mapping[str, Any]):
        self._settings = conditions(Settings.of(arguments))
        self._records = Records(folder)
        self._records.begin(Manifest.of(tasks, self._settings, agents), allow_changes=True, remedy="")

    def write(
        self, episode: Episode, moves: Sequence[tuple[ToolCall, Step]], agent: str, seed: int, place: tuple[int, int]
    ) -> Outcome:
        """`seed` is the training run's, and `place` the number of the row and of the rollout in it."""
        name, last = episode_name(agent, seed, *place), episode.finish()
        emit = self._records.writer(episode.task).write
        recorder = Recorder(emit, name, agent, episode.task, episode.seed, self._settings)
        recorder.start(episode)
        for call, step in moves:
            recorder.move(call, step)
        recorder.end(last)
        return replace(Outcome.of_episode(episode, actions=[call.action for call, _ in moves], seed=seed), episode=name)
