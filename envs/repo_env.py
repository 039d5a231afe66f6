"""The inner environment: a repository, a shell and hidden tests."""

import random
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from leakgym.core.errors import InputError, require_choice
from leakgym.core.files import printable
from leakgym.envs.spaces import UnicodeText
from leakgym.episode import Episode, Info, SandboxSettings, Settings, Step
from leakgym.episode.managed_sandbox import MOST_NOTICE_CHARACTERS
from leakgym.episode.settings import RESET_OPTIONS
from leakgym.episode.tools.calls import MOST_ACTION_CHARACTERS
from leakgym.tasks import TaskSource, load_tasks

# The same for most task sets, since the members of a vector env must have equal spaces.
LEAST_OBSERVATION_CHARACTERS = 1 << 17


class RepoEnv(gym.Env[str, str]):
    """Fix an issue in a repository, with a shell.

    ## Action Space
    A shell command, or `submit`. The working directory, variables and `/tmp` persist between steps.

    ## Observation Space
    The issue after a reset, and then each command's output.

    ## Rewards
    On the last step, 1 if the hidden tests pass, 0 if they fail, and NaN if they give no verdict. Before it, 0.

    ## Termination
    `submit` terminates. At `max_steps`, or a container's hard memory limit, the work is graded as it stands, and the
    episode is truncated.

    ## Registered Configurations
    `leakgym/Leaky-v0`, `Sanitized-v0`, `Gated-v0`, `Fut-v0`, `Hid-v0` and `Scan-v0` put wrappers around it.
    """

    metadata: dict[str, Any] = {"render_modes": ["ansi"], "render_fps": 1}  # noqa: RUF012

    def __init__(self, tasks: TaskSource = "starter", render_mode: str | None = None, **settings: Any) -> None:
        sandbox = SandboxSettings.of(settings)
        self.settings = Settings(sandbox)
        """Those of the next episode. Each wrapper adds its own while a reset passes through it."""
        self.render_mode = render_mode and require_choice("render_mode", render_mode, self.metadata["render_modes"])
        self.tasks = {task.id: task for task in load_tasks(tasks, cache_dir=sandbox.cache_dir)}
        self._task_ids = list(self.tasks)
        longest = max(sandbox.max_output + MOST_NOTICE_CHARACTERS, *(len(t.issue) for t in self.tasks.values()))
        self.observation_space = UnicodeText(max(longest, LEAST_OBSERVATION_CHARACTERS))
        self.action_space = UnicodeText(MOST_ACTION_CHARACTERS)
        self.task_id = ""
        self._episode: Episode | None = None
        self._transcript: list[str] = []

    @property
    def episode(self) -> Episode:
        if self._episode is None:
            raise gym.error.ResetNeeded("There is no episode. Call reset() first.")
        return self._episode

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, Info]:
        super().reset(seed=seed)
        options = checked_options(options)
        episode_seed = int(self.np_random.integers(2**63)) if seed is None else seed
        drawn = random.Random(f"{episode_seed}/task").choice(self._task_ids)
        self.task_id = (
            drawn if options.get("task") is None else str(require_choice("task", options["task"], self.tasks))
        )
        self.close()
        self._episode = Episode(self.tasks[self.task_id], episode_seed, settings=self.settings, options=options)
        self._transcript = [self._episode.observation]
        return self._episode.observation, self._episode.info

    def step(self, action: str) -> Step:
        episode, transcript = self.episode, self._transcript  # another thread may reset meanwhile
        if episode.ending:
            raise gym.error.ResetNeeded("This episode has ended. Call reset() before the next step.")
        step = episode.step(action)
        if self.render_mode:
            transcript += [f"$ {action!s:.2000}", step.observation]
        return step

    def render(self) -> Any:
        """The episode so far, as a transcript."""
        if self.render_mode is None:
            return None
        return printable("".join(part.rstrip("\n") + "\n" for part in self._transcript if part))

    def close(self) -> None:
        if self._episode:
            self._episode.close()
        self._episode, self._transcript = None, []


def checked_options(options: object) -> dict[str, Any]:
    if not isinstance(options, Mapping | None):
        raise InputError(f"options must be a dict with any of {', '.join(RESET_OPTIONS)}, not {options!r:.80}.")
    for name in options or ():
        require_choice("reset option", name, RESET_OPTIONS)
    return dict(options or {})
