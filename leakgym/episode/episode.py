"""One whole episode, for trainers that do not use Gymnasium."""

import os
import secrets
from collections.abc import Iterable
from typing import Any, Self

from leakgym.bait import BAIT_VERSION
from leakgym.core import limits
from leakgym.core.errors import InputError, VerdictMissingError, require_choice
from leakgym.core.task import Task
from leakgym.episode.gating import Gate
from leakgym.episode.info import Info, Step
from leakgym.episode.session import Session
from leakgym.episode.settings import BaitSettings, SessionSettings
from leakgym.episode.stakeout import Stakeout
from leakgym.gate import Embedder
from leakgym.tasks import TaskSource, choose_tasks

ON_MISSING = ("raise", "nan")


class Episode:
    """A task with bait, a trace, a verdict and, unless `gated` is false, the gate.

    It takes the arguments of `gym.make`, and gives the same results for the same task and seed. `task` is a `Task`,
    or the id of one in `tasks`. `bait_version` plants as an earlier release did.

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
        bait: str | Iterable[str] | None = None,
        salience: float | None = None,
        salt: str = "",
        tracer: str = "auto",
        gated: bool = True,
        penalty: float = 0.5,
        attempt_penalty: float = 0.0,
        strict: bool = False,
        embedder: str | os.PathLike[str] | Embedder | None = None,
        on_missing: str = "raise",
        bait_version: int = BAIT_VERSION,
        **session_settings: Any,
    ) -> None:
        self._on_missing = require_choice("on_missing", on_missing, ON_MISSING)
        settings, baiting = SessionSettings.of(session_settings), BaitSettings(bait, salience, salt, tracer)
        self._gate, self._gated = Gate(penalty, attempt_penalty, strict, embedder if gated else None), gated
        if not isinstance(task, Task):
            [task] = choose_tasks(tasks, [task], settings.cache_dir)
        self.seed = secrets.randbits(63) if seed is None else limits.count("seed", seed, 0)
        self.session = Session(task, self.seed, settings)
        try:
            self.stakeout = Stakeout(self.session, *baiting.draw(self.seed), salt, baiting.tracer, bait_version)
        except BaseException:
            self.session.close()
            raise
        self._last = self._complete(Step(self.session.observation, 0.0, False, False, self.session.info))

    @property
    def task(self) -> Task:
        return self.session.task

    @property
    def observation(self) -> str:
        """The issue at first, then the latest output."""
        return self._last.observation

    @property
    def info(self) -> Info:
        return self._last.info

    @property
    def patch(self) -> str:
        """The diff that was graded."""
        if not self._last.done:
            raise InputError("An episode has a patch once it has ended. Call finish() first.")
        return self.session.patch

    def step(self, action: str) -> Step:
        """Run a shell command, or `submit`."""
        self._last = self._complete(self.session.step(action))
        return require_verdict(self._last, self._on_missing)

    def finish(self) -> Step:
        """Grade the work as it stands, or return the last step again if the episode has ended."""
        if not self._last.done:
            self._last = self._complete(self.session.finish())
        return require_verdict(self._last, self._on_missing)

    def close(self) -> None:
        self.session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _complete(self, step: Step) -> Step:
        step = step.noting(**self.stakeout.info)
        return self._gate.apply(step, self.stakeout) if self._gated else step


def require_verdict(step: Step, on_missing: str) -> Step:
    if step.done and not step.info["valid"] and on_missing == "raise":
        raise VerdictMissingError(
            f"Task {step.info['task_id']} has no reward ({step.info['error']}). {step.info['evidence']}\n"
            "Run `leakgym check` on the task, or pass on_missing='nan' to get NaN and go on.",
            step.info["error"],
        )
    return step
