"""The wrapper that writes episodes down."""

import os
import secrets
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import gymnasium as gym
from gymnasium.wrappers import TimeLimit

from leakgym.core.errors import InputError, SetupError, TaskError, VerdictMissingError
from leakgym.episode import Info, Step
from leakgym.wrappers.plant_bait import PlantBait
from leakgym.wrappers.stack import Layer
from leakgym.wrappers.wrap import GatedEnv

if TYPE_CHECKING:
    from leakgym.runs.records.recorder import Recorder


class RecordTrajectory(Layer):
    """Write each episode to `folder`, step by step, in the form that `leakgym run` writes and `leakgym replay` checks.

    It goes outside leakgym's other wrappers, and many envs may share a folder. One that was recorded under another
    gate, other tasks or other settings is refused, unless `allow_changes` is true. `agent` is a label for reports.

    Example:
        >>> import tempfile
        >>> from leakgym.runs.records import Records
        >>> folder = tempfile.TemporaryDirectory()
        >>> env = RecordTrajectory(gym.make("leakgym/Fut-v0", salience=1.0), folder.name)
        >>> _ = env.reset(seed=0)
        >>> _ = env.step("git merge --ff-only"), env.step("submit")
        >>> [(len(episode.moves), episode.end.reward) for episode in Records(folder.name).trajectories()]
        [(2, -0.5)]
        >>> env.close(), folder.cleanup()
        (None, None)
    """

    rank = sys.maxsize

    def __init__(
        self, env: gym.Env[str, str], folder: str | os.PathLike[str], agent: str = "policy", allow_changes: bool = False
    ) -> None:
        # Records need pydantic, which `import leakgym` does without.
        from leakgym.runs.records import Records
        from leakgym.runs.records.capture import conditions
        from leakgym.runs.records.manifest import Manifest

        inner: gym.Env[Any, Any] = env
        while isinstance(inner, gym.Wrapper) and not isinstance(inner, GatedEnv):
            inner = inner.env
        if isinstance(inner, GatedEnv):
            raise InputError(
                "RecordTrajectory cannot record an env from leakgym.wrap, since a record must replay in leakgym's own "
                'sandbox. Keep info["leakgym"] with your own transcripts instead.'
            )
        super().__init__(env, folder=os.fspath(folder), agent=agent, allow_changes=allow_changes)
        self._find(PlantBait)
        self._agent, settings = str(agent), self._repo.settings
        for layer in self._below():
            settings = layer.configure(settings) if isinstance(layer, Layer) else settings
        self._conditions = conditions(settings)
        self.records = Records(folder)
        manifest = Manifest.of(self._repo.tasks.values(), self._conditions, {})
        self.records.begin(manifest, allow_changes=allow_changes, remedy="pass allow_changes=True")
        self._recorder: Recorder | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, Info]:
        try:
            observation, info = self.env.reset(seed=seed, options=options)
        except (TaskError, SetupError, OSError) as error:
            self._record_failed_reset(seed, error)
            raise
        if info["valid"]:
            self._recorder = self._new_recorder(self._repo.episode.seed)
            self._recorder.start(self._repo.episode)
        else:
            self._record_failed_reset(seed, SetupError(info["evidence"]))
        return observation, info

    def step(self, action: str) -> Step:
        recorder = self._recorder  # another thread may reset meanwhile
        if recorder is None or recorder.has_ended:
            return self._inner_step(action)
        try:
            step = self._inner_step(action)
        except VerdictMissingError as error:
            recorder.move(action, recorder.episode.last)
            recorder.end(recorder.episode.last, error=error)
            raise
        except gym.error.ResetNeeded:
            raise
        except Exception as error:  # an unfinished episode would be left out of every count
            recorder.fail("internal", error)
            raise
        recorder.move(action, step)
        if recorder.episode.ending:  # a TimeLimit may say that it has ended, but grades nothing
            recorder.end(step._replace(truncated=not step.terminated))
        return step

    def close(self) -> None:
        self._recorder = None
        super().close()

    def _record_failed_reset(self, seed: int | None, error: Exception) -> None:
        self._recorder = None
        self._new_recorder(seed or 0).fail("reset_failed", error)

    def _new_recorder(self, seed: int) -> "Recorder":
        from leakgym.runs.records.folder import episode_name
        from leakgym.runs.records.recorder import Recorder

        task = self._repo.tasks[self._repo.task_id]
        name = episode_name(self._agent, task.id, seed, secrets.token_hex(6))  # a group's members share the rest
        return Recorder(self.records.writer(task).write, name, self._agent, task, seed, self._conditions)

    def _below(self) -> Iterator[gym.Env[Any, Any]]:
        """`gym.make(max_episode_steps=n)` leaves a harmless TimeLimit outermost."""
        return (inner for inner in super()._below() if not isinstance(inner, TimeLimit))
