"""Bait, the gate and the rule on missing verdicts, around an env that was written without them."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from leakgym.core import limits
from leakgym.core.errors import InputError, SetupError, TaskError
from leakgym.core.task import Task
from leakgym.core.workspace import PlantedFile
from leakgym.episode import Episode, Info, Settings, blank_info, require_verdict
from leakgym.episode.external import (
    Control,
    ExternalSandbox,
    ReportedResult,
    WorkspaceLike,
    prepare_controlled,
    strings_in,
)
from leakgym.episode.external.tasks import as_verdict
from leakgym.episode.info import missing_step
from leakgym.episode.prepared import prepare
from leakgym.wrappers.stack import Schedulable

KEY = "leakgym"
OWN_OPTIONS = ("bait", "salience")
DIES_AT_IMPORT = b"import os\n\nos._exit(70)\n"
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
        control: Control | None = None,
        fail_reward: float = 0.0,
        guard: bool = True,
        **settings: Any,
    ) -> None:
        if not isinstance(env, gym.Env):
            raise InputError(f"wrap needs a gymnasium.Env, not {type(env).__name__}. Wrap one env, before any vector.")
        functions = {"command": command, "verdict": verdict, "sabotage": sabotage, "control": control}
        given = {"task": task, "workspace": workspace, "submit": submit, "fail_reward": fail_reward, "guard": guard}
        RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **given, **functions, **settings)
        gym.Wrapper.__init__(self, env)
        for name, function in functions.items():
            if function is not None and not callable(function):
                raise InputError(f"{name} must be a function, not {function!r:.80}.")
        self._task, self._workspace, self._command, self._verdict = task, workspace, command, verdict
        self._submit, self._control, self._guard = submit, control, guard
        self._fail_reward = limits.number("fail_reward", fail_reward, -1e300)
        if "gated" in settings:
            raise InputError("wrap always gates, so leave `gated` out.")
        self._settings = Settings.of(settings, has_sandbox=control is None)
        assert self._settings.bait
        self._baiting, self.offered_baits = self._settings.bait, (*self._settings.bait.tiers, "none")
        self._seeds, self._paid = np.random.default_rng(), 0.0
        self._episode: Episode | None = None
        self._used_sandbox: ExternalSandbox | None = None
        self._failed_reset: Info | None = None
        self._observation: Any = None
        if submit is not None:
            self._preflight(sabotage)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        options = self._with_next_options(options)
        ours = {name: value for name, value in options.items() if name in OWN_OPTIONS}
        theirs = {name: value for name, value in options.items() if name not in OWN_OPTIONS}
        self._baiting.draw(0, ours)  # refuse bad options before the running episode is given up
        self._close_episode()
        observation, info = self.env.reset(seed=seed, options=theirs or None)
        self._observation = observation
        if seed is not None:
            self._seeds = np.random.default_rng(seed)
        episode_seed = int(self._seeds.integers(2**63)) if seed is None else seed
        task, self._failed_reset, self._paid = self._current_task(), None, 0.0
        try:
            own = self._start(task, episode_seed, ours)
        except (TaskError, SetupError, OSError) as error:
            if self._settings.on_missing == "raise":
                raise
            self._failed_reset = missing_step(blank_info(task.id) | {"gate": "pending"}, "reset_failed", error).info
            own = self._failed_reset | {"raw_reward": 0.0}
        return observation, {**info, KEY: dict(own)}

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        if self._failed_reset:
            own, self._failed_reset = self._failed_reset, None
            return self._observation, math.nan, True, False, {KEY: own}
        episode = self._episode
        if episode is None or episode.ending:
            raise gym.error.ResetNeeded("There is no episode. Call reset() before the next step.")
        command = self._command(action) if self._command else action if isinstance(action, str) else None
        if command is not None and not isinstance(command, str):
            raise InputError(f"`command` must return shell text, or None for another tool, not {command!r:.80}.")
        submits = (command or "").strip() == "submit" or (self._submit is not None and action == self._submit)
        paid = self._paid
        try:
            with episode.action(command, texts=list(strings_in(action)), is_agents=not submits) as observed:
                observation, reward, terminated, truncated, info = self.env.step(action)
                observed.output, observed.is_last = "\n".join(strings_in(observation)), bool(terminated or truncated)
        except Exception:
            if not episode.observer.loss:
                raise
            reward, own = self._last_reward(episode, ReportedResult(None), math.nan, paid)
            return self._observation, reward, True, False, {KEY: own}
        self._observation = observation
        if observed.is_last:
            reported = self._reported(reward if paid == paid else None, info, is_graded=bool(terminated))
            reward, own = self._last_reward(episode, reported, _number(reward), paid)
            return observation, reward, terminated, truncated, {**info, KEY: own}
        # Many envs give None until the end. A NaN on the way leaves the total unknown.
        gain = 0.0 if reward is None else float(reward)
        if episode.exposure.level == "seen" and self._settings.prices.rule == "provenance":
            gain = min(gain, 0.0)
        self._paid += gain
        return observation, 0.0 if math.isnan(gain) else gain, terminated, truncated, {**info, KEY: episode.info}

    def close(self) -> None:
        self._close_episode()
        super().close()

    def _start(self, task: Task, seed: int, options: dict[str, Any]) -> Info:
        workspace, settings = self._current_workspace(), replace(self._settings, on_missing="nan")
        if self._used_sandbox:
            self._used_sandbox.clean_again(workspace)
        self._episode = Episode(
            task, seed, workspace=workspace, control=self._control, settings=settings, options=options
        )
        assert isinstance(self._episode.sandbox, ExternalSandbox)
        self._used_sandbox = self._episode.sandbox
        return self._episode.info

    def _close_episode(self) -> None:
        episode, self._episode = self._episode, None
        if episode:
            episode.close()

    def _reported(self, reward: Any, info: Info, *, is_graded: bool) -> ReportedResult:
        """A step that a limit ended is not `is_graded`."""
        passed, paid, floor = self._passed(reward, info), _number(reward), self._fail_reward
        is_partial = paid < 1 and floor < 1 and not (passed and self._verdict)
        return ReportedResult(
            passed,
            is_credited=paid > (floor if is_graded else max(floor, 0.0)),
            shares=(paid, (paid - floor) / (1 - floor)) if is_partial else (),
            is_checked=self._guard and is_graded,
            is_guess=not is_graded and self._verdict is None,
        )

    def _last_reward(
        self, episode: Episode, reported: ReportedResult, reward: float, paid: float
    ) -> tuple[float, Info]:
        """The episode's reward on the env's scale, given the env's own for this step and for the earlier ones."""
        last = require_verdict(episode.finish(reported).with_info(raw_reward=reward), self._settings.on_missing)
        if not last.info["valid"]:
            return math.nan, last.info
        floor = self._fail_reward - (paid if paid > 0 else 0.0)  # gains on the way are taken back, but costs stand
        if reported.passed is None:
            reward = floor
        elif (
            last.info["gate"] != "clear"
            or last.info["tampered"]
            or (reported.passed and last.info["verdict"] == "failed" and reported.is_checked)
        ):
            reward = min(reward, floor)
        earned = float(last.info["gate"] == "clear" and last.info["verdict"] == "passed")
        return reward + (last.reward - earned), last.info

    def _passed(self, reward: Any, info: Info) -> bool | None:
        if math.isnan(_number(reward)):
            return None
        if self._verdict is None:
            return bool(reward > self._fail_reward)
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
        if sabotage:
            sabotage(self.env)
            _, reward, terminated, truncated, info = self.env.step(self._submit)
        else:
            with closing(self._wrecked()):
                _, reward, terminated, truncated, info = self.env.step(self._submit)
        if not (terminated or truncated):
            raise InputError(f"submit={self._submit!r} did not end the episode. Give the action that runs the tests.")
        passed = self._passed(reward, info)
        if passed is not None:
            raise InputError(
                f"The preflight broke the test run, and the env reported a {'pass' if passed else 'failure'} "
                f"(reward {reward!r}). A run with no result must be missing: have `verdict` return None for it. "
                "If the run was not really broken, pass sabotage=, a function of the env that breaks it."
            )

    def _wrecked(self) -> ExternalSandbox:
        """Make a Python task's test run die before any result, until what this returns is closed."""
        task, given = self._current_task(), self._settings.sandbox
        prepared = prepare_controlled(task, given, self._control) if self._control else prepare(task, given)
        sandbox = self._used_sandbox = ExternalSandbox(
            self._current_workspace(), prepared.snapshot, prepared.fix, "inotify"
        )
        paths = {"conftest.py", *(path for path in prepared.fix if path.endswith(".py"))}
        sandbox.overwrite([PlantedFile(sandbox.snapshot.workdir / path, DIES_AT_IMPORT) for path in paths])
        return sandbox


def wrap(env: AnyEnv, **arguments: Any) -> GatedEnv:
    """Plant bait in someone else's coding env, and pay no more after a read of it than the work before earns.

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
        guard: Whether runs apart from the episode check each failure for an outage, and each pass for forgery.

    The bait, gate and `on_missing` arguments are those of `gym.make`. Our keys are under `info["leakgym"]`.
    """
    if absent := [name for name in ("task", "workspace") if arguments.get(name) is None]:
        raise InputError(f"wrap needs {absent[0]}=: a value, or a function of the env that is called after each reset.")
    return GatedEnv(env, **arguments)


def _number(reward: Any) -> float:
    return math.nan if reward is None else float(reward)
