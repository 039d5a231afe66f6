"""The wrapper that keeps a missing verdict from becoming a number."""

from typing import Any

import gymnasium as gym

from leakgym.core.errors import SetupError, TaskError, require_choice
from leakgym.episode import Info, Step, blank_info, require_verdict
from leakgym.episode.info import missing_step
from leakgym.episode.settings import ON_MISSING
from leakgym.wrappers.provenance_gate import ProvenanceGate
from leakgym.wrappers.stack import Layer

NOT_STARTED = "The workspace could not be started."


class RequireVerdict(Layer):
    """Refuse to turn a test run that gave no result into a reward.

    With `on_missing="nan"` nothing is raised, since an exception kills a vector env: the reward is NaN, and a failed
    reset gives an episode that ends at its first step. Both have `info["valid"]` false.

    Example:
        >>> import dataclasses, leakgym
        >>> broken_task = dataclasses.replace(leakgym.load_tasks("starter")[0], test_command="no-such-program")
        >>> env = gym.make("leakgym/Gated-v0", tasks=[broken_task], on_missing="nan")
        >>> _ = env.reset(seed=0)
        >>> env.step("submit")[1]
        nan
    """

    rank = 3

    def __init__(self, env: gym.Env[str, str], on_missing: str = "raise") -> None:
        super().__init__(env, on_missing=on_missing)
        self._on_missing = require_choice("on_missing", on_missing, ON_MISSING)
        self._gated = any(isinstance(inner, ProvenanceGate) for inner in self._below())
        self._failed_reset: Step | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, Info]:
        self._failed_reset = None
        try:
            return self.env.reset(seed=seed, options=options)
        except (TaskError, SetupError, OSError) as error:
            if self._on_missing == "raise":
                raise
            info = blank_info(self._repo.task_id) | {"gate": "pending" if self._gated else "off"}
            self._failed_reset = missing_step(info, "reset_failed", error)._replace(observation=NOT_STARTED)
            return NOT_STARTED, self._failed_reset.info | {"raw_reward": 0.0}

    def step(self, action: str) -> Step:
        last, self._failed_reset = self._failed_reset, None
        return last or require_verdict(self._inner_step(action), self._on_missing)
