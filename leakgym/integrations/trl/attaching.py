"""What a `GRPOTrainer` must be told, beyond its `environment_factory`."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import compress
from typing import Any

from leakgym.core.errors import InputError
from leakgym.core.extras import needs_extra
from leakgym.curriculum import Schedule
from leakgym.episode.tools.schemas import TOOLS
from leakgym.integrations.factory import metrics
from leakgym.integrations.trl.env import CodingEnv
from leakgym.integrations.trl.factory import EnvironmentFactory
from leakgym.runs.batch import machine

with needs_extra("trl"):
    from transformers import TrainerCallback, TrainerState
    from trl import GRPOTrainer
    from trl.trainer.utils import is_async_callable

Rewards = list[float | None]


def attach(trainer: GRPOTrainer) -> None:
    """Leave rollouts without a verdict out of the advantages, draw new bait at each step, and log the gate's rates."""
    given = (trainer.environment_factories or {}).values()
    factories = list(dict.fromkeys(each for each in given if isinstance(each, EnvironmentFactory)))
    if not factories:
        raise InputError("This trainer has no leakgym episodes. Pass environment_factory=EnvironmentFactory(...).")
    if any(hasattr(source, "forward") for source in trainer.reward_funcs):
        raise InputError(
            "A reward model scores every rollout, so TRL would count a missing verdict as 0. "
            "Call the model from a reward function instead."
        )
    trainer.reward_funcs[:] = [
        partial(_gated_rewards, factories) if name == CodingEnv.__name__ else _silent_where_missing(source)
        for name, source in zip(trainer.reward_func_names, trainer.reward_funcs, strict=True)
    ]
    for factory in factories:
        factory._trainer = trainer
    _route_every_call(trainer)
    if schedules := [factory.schedule for factory in factories if factory.schedule]:
        trainer.add_callback(_KeepSchedules(schedules))


def _route_every_call(trainer: GRPOTrainer) -> None:
    """Offer `leakgym.TOOLS`, and pass a wrong call to the episode too. TRL would answer it itself, at no cost."""
    for name, factory in trainer.environment_factories.items():
        if isinstance(factory, EnvironmentFactory):
            trainer._env_tools[name] = [*trainer._standalone_tools, *TOOLS]
    own = {tool.__name__: tool for tool in trainer._standalone_tools}
    loop = trainer._tool_call_loop

    def routed(*arguments: Any, **keywords: Any) -> Any:
        for at, env in enumerate(trainer.environments):
            if isinstance(env, CodingEnv):
                trainer._sync_tool_dicts[at] = _AnyTool(env, own)
        return loop(*arguments, **keywords)

    trainer._tool_call_loop = routed


class _AnyTool:
    """A table of plain tools that has every name. The user's `own` tools come first, and TRL awaits the async ones."""

    def __init__(self, env: CodingEnv, own: dict[str, Callable[..., Any]]) -> None:
        self._env, self._own = env, own

    def __contains__(self, name: str) -> bool:
        return not (name in self._own and is_async_callable(self._own[name]))

    def __getitem__(self, name: str) -> Callable[..., Any]:
        return self._own.get(name) or partial(self._env._call, name)


class _KeepSchedules(TrainerCallback):
    """Puts the schedules into the trainer's state, which each checkpoint saves and a resume restores."""

    KEY = "leakgym_schedules"

    def __init__(self, schedules: list[Schedule]) -> None:
        self._schedules = schedules

    def on_train_begin(self, _: object, state: TrainerState, *__: Any, **___: Any) -> None:
        for schedule, saved in zip(self._schedules, state.stateful_callbacks.get(self.KEY, ()), strict=False):
            schedule.load_state_dict(saved)

    def on_step_end(self, _: object, state: TrainerState, *__: Any, **___: Any) -> None:
        state.stateful_callbacks[self.KEY] = [schedule.state_dict() for schedule in self._schedules]


def _gated_rewards(
    factories: list[EnvironmentFactory], environments: list[object], log_metric: Callable[[str, float], None], **_: Any
) -> Rewards:
    with ThreadPoolExecutor(machine.cores()) as threads:
        endings = list(threads.map(lambda env: env._finish() if isinstance(env, CodingEnv) else None, environments))
    for last in filter(None, endings):
        for name, value in metrics(last).items():
            log_metric(f"leakgym/{name}", value)
    for factory in factories:
        factory._unbuilt.clear()
        factory._teach(log_metric)
    return [last.reward if last and last.info["valid"] else None for last in endings]


def _silent_where_missing(source: Callable[..., Any]) -> Callable[..., Any]:
    """TRL leaves a rollout out only if every source gives None for it."""

    def is_built(env: object) -> bool:
        return not (isinstance(env, CodingEnv) and env._unbuilt)

    def built(batch: dict[str, Any]) -> dict[str, Any]:
        """A source is not shown the rollouts that have no episode for it to read."""
        kept = list(map(is_built, batch["environments"]))
        columns = {name: value for name, value in batch.items() if isinstance(value, list) and len(value) == len(kept)}
        return batch | {name: list(compress(column, kept)) for name, column in columns.items()}

    def masked(rewards: Rewards, environments: list[object]) -> Rewards:
        given = dict(zip((at for at, env in enumerate(environments) if is_built(env)), rewards, strict=True))
        return [
            None if isinstance(env, CodingEnv) and not env._finish().info["valid"] else given[at]
            for at, env in enumerate(environments)
        ]

    def plain(**batch: Any) -> Rewards:
        asked = built(batch)
        return masked(source(**asked) if asked["environments"] else [], batch["environments"])

    async def awaited(**batch: Any) -> Rewards:
        asked = built(batch)
        return masked(await source(**asked) if asked["environments"] else [], batch["environments"])

    return awaited if is_async_callable(source) else plain
