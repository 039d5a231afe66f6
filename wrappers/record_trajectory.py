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
from leakgym.wrappers.provenance_gate import ProvenanceGate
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
        self._planter, self._agent = self._find(PlantBait), str(agent)
        self._gating = next((inner for inner in self._below() if isinstance(inner, ProvenanceGate)), None)
        gate = self._gating._saved_kwargs if self._gating else None
        self._conditions = conditions(self._repo.settings, self._planter.settings, gate)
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
            self._recorder = self._new_recorder(self._repo.session.seed)
            self._recorder.start(self._planter.stakeout)
        else:
            self._record_failed_reset(seed, SetupError(info["evidence"]))
        return observation, info

    def step(self, action: str) -> Step:
        try:
            step = self._inner_step(action)
        except VerdictMissingError as error:
            self._record(action, self._withheld(action), error)
            raise
        except gym.error.ResetNeeded:
            raise
        except Exception as error:  # an unfinished episode would be left out of every count
            if recorder := self._recorder:
                self._recorder = None
                recorder.fail("internal", error)
            raise
        self._record(action, step, None)
        return step

    def close(self) -> None:
        self._recorder = None
        super().close()

    def _record(self, action: str, step: Step, error: VerdictMissingError | None) -> None:
        if self._recorder:
            self._recorder.move(action, step)
            if self._repo.session.verdict:  # a TimeLimit may say that it has ended, but grades nothing
                self._recorder.end(step._replace(truncated=not step.terminated), error=error)
                self._recorder = None

    def _withheld(self, action: object) -> Step:
        """The last step, which `RequireVerdict` keeps back when it raises, without its output."""
        stakeout, submitted = self._planter.stakeout, isinstance(action, str) and action.strip() == "submit"
        verdict = self._repo.session.verdict
        assert verdict, "RequireVerdict raises only at the end"
        step = Step("", float("nan"), submitted, not submitted, self._repo.session.info | stakeout.info)
        step = step.noting(verdict="missing", raw_reward=verdict.reward, valid=False, error=verdict.kind)
        return self._gating._gate.apply(step, stakeout) if self._gating else step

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
