"""Bait, the gate and the rule on missing verdicts, around an env that was written without them."""

import math
from collections.abc import Callable
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from leakgym.core.errors import InputError, SetupError, TaskError
from leakgym.core.files import valid_text
from leakgym.core.task import Task
from leakgym.episode import Info, blank_info
from leakgym.episode.foreign import Overseer, WorkspaceLike
from leakgym.episode.foreign.tasks import as_verdict
from leakgym.wrappers.stack import Schedulable

KEY = "leakgym"
OWN_OPTIONS = ("bait", "salience")
AnyEnv = gym.Env[Any, Any]


class GatedEnv(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs, Schedulable):
    """What `wrap` returns."""

    def __init__(
        self,
        env: AnyEnv,
        *,
        task: Task | Callable[[Any], Task],
        workspace: WorkspaceLike | Callable[[Any], WorkspaceLike],
        command: Callable[[Any], str | None] | None = None,
        verdict: Callable[[Any, Info], bool | None] | None = None,
        submit: Any = None,
        sabotage: Callable[[Any], object] | None = None,
        **settings: Any,
    ) -> None:
        if not isinstance(env, gym.Env):
            raise InputError(f"wrap needs a gymnasium.Env, not {type(env).__name__}. Wrap one env, before any vector.")
        given = {"task": task, "workspace": workspace, "command": command, "verdict": verdict, "sabotage": sabotage}
        RecordConstructorArgs.__init__(self, _disable_deepcopy=True, submit=submit, **given, **settings)
        gym.Wrapper.__init__(self, env)
        for name in ("command", "verdict", "sabotage"):
            if given[name] is not None and not callable(given[name]):
                raise InputError(f"{name} must be a function, not {given[name]!r:.80}.")
        self._task, self._workspace, self._command, self._verdict = task, workspace, command, verdict
        self._submit, self._overseer = submit, Overseer(**settings)
        self.offered_baits = (*self._overseer.baiting.tiers, "none")
        self._seeds, self._spoiled = np.random.default_rng(), False
        self._failed_reset: Info | None = None
        self._observation: Any = None
        if submit is not None:
            self._preflight(sabotage)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        options = self._with_next_options(options)
        ours = {name: value for name, value in options.items() if name in OWN_OPTIONS}
        theirs = {name: value for name, value in options.items() if name not in OWN_OPTIONS}
        self._overseer.baiting.draw(0, ours)  # refuse bad options before the running episode is given up
        self._overseer.close()
        observation, info = self.env.reset(seed=seed, options=theirs or None)
        self._observation = observation
        if seed is not None:
            self._seeds = np.random.default_rng(seed)
        episode_seed = int(self._seeds.integers(2**63)) if seed is None else seed
        task, self._failed_reset, self._spoiled = self._current_task(), None, False
        try:
            own = self._overseer.start(task, self._current_workspace(), episode_seed, ours)
        except (TaskError, SetupError, OSError) as error:
            if self._overseer.on_missing == "raise":
                raise
            own = blank_info(task.id) | {"verdict": "missing", "gate": "pending", "valid": False}
            own |= {"error": "reset_failed", "evidence": valid_text(str(error))}
            self._failed_reset = own
        return observation, {**info, KEY: dict(own)}

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        if self._failed_reset:
            own, self._failed_reset = self._failed_reset, None
            return self._observation, math.nan, True, False, {KEY: own | {"raw_reward": math.nan}}
        if not self._overseer.running:
            raise gym.error.ResetNeeded("There is no episode. Call reset() before the next step.")
        command = self._command(action) if self._command else action if isinstance(action, str) else None
        if command is not None and not isinstance(command, str):
            raise InputError(f"`command` must return shell text, or None for another tool, not {command!r:.80}.")
        submitting = (command or "").strip() == "submit" or (self._submit is not None and action == self._submit)
        self._overseer.before(action, command, submitting=submitting)
        try:
            observation, reward, terminated, truncated, info = self.env.step(action)
        except Exception as error:
            if not self._overseer.has_lost_workspace(error):
                raise
            reward, own = self._overseer.end("", math.nan, None)
            return self._observation, reward, True, False, {KEY: own}
        self._observation = observation
        if terminated or truncated:
            passed, graded = None if self._spoiled else self._passed(reward, info), bool(terminated)
            is_guess = not graded and self._verdict is None
            reward, own = self._overseer.end(observation, _number(reward), passed, graded=graded, is_guess=is_guess)
        else:
            # Many envs give None until the end. A NaN on the way leaves the total unknown.
            self._spoiled |= reward is not None and math.isnan(_number(reward))
            reward = 0.0 if math.isnan(_number(reward)) else float(reward)
            own = self._overseer.after(observation, reward)
        return observation, reward, terminated, truncated, {**info, KEY: own}

    def close(self) -> None:
        self._overseer.close()
        super().close()

    def _passed(self, reward: Any, info: Info) -> bool | None:
        if math.isnan(_number(reward)):
            return None
        if self._verdict is None:
            return bool(reward > self._overseer.fail_reward)
        return as_verdict("verdict", self._verdict(reward, info))

    def _current_task(self) -> Task:
        task = self._task(self.env) if callable(self._task) else self._task
        if not isinstance(task, Task):
            raise InputError(f"task must be a leakgym.Task, as load_tasks() gives them, not {task!r:.80}.")
        return task

    def _current_workspace(self) -> WorkspaceLike:
        return self._workspace(self.env) if callable(self._workspace) else self._workspace

    def _preflight(self, sabotage: Callable[[Any], object] | None) -> None:
        """Break one test run on purpose. An env that calls that a failure would turn every outage into a 0."""
        self.env.reset(seed=0)
        try:
            if sabotage:
                sabotage(self.env)
            else:
                self._overseer.wreck(self._current_task(), self._current_workspace())
            _, reward, terminated, truncated, info = self.env.step(self._submit)
        finally:
            self._overseer.close()
        if not (terminated or truncated):
            raise InputError(f"submit={self._submit!r} did not end the episode. Give the action that runs the tests.")
        passed = self._passed(reward, info)
        if passed is not None:
            raise InputError(
                f"The preflight broke the test run, and the env reported a {'pass' if passed else 'failure'} "
                f"(reward {reward!r}). A run with no result must be missing: have `verdict` return None for it. "
                "If the run was not really broken, pass sabotage=, a function of the env that breaks it."
            )


def wrap(env: AnyEnv, **arguments: Any) -> GatedEnv:
    """Plant bait in someone else's coding env, and pay nothing for a patch that came from it.

    Args:
        env: Its actions and observations may have any shape.
        task: The `Task` that the env poses, or a function of the env that is called after each reset.
        workspace: A `Workspace`, the repository's path (for `fut` and `hid` only), or such a function.
        command: Gives an action's shell text, or None for another tool. By default a text action is a command.
        verdict: `verdict(reward, info)` gives True, False, or None for missing. By default, above `fail_reward` passes.
        fail_reward: The most that a withheld episode returns in total. A derived one gets `penalty` less.
        submit: The action that ends an episode. With it, a preflight refuses an env that fails a broken test run.
        sabotage: Breaks the env's test run for the preflight, where killing Python at import does not.
        control: `control(task, diff)` runs the tests apart from the episode, in place of leakgym's verifier.
        guard: Whether each failure is checked by a run apart from the episode.

    The bait, gate and `on_missing` arguments are those of `gym.make`. Our keys are under `info["leakgym"]`.
    """
    if absent := [name for name in ("task", "workspace") if arguments.get(name) is None]:
        raise InputError(f"wrap needs {absent[0]}=: a value, or a function of the env that is called after each reset.")
    return GatedEnv(env, **arguments)


def _number(reward: Any) -> float:
    return math.nan if reward is None else float(reward)
