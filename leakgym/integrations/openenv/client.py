"""OpenEnv's client, with typed messages and leakgym's errors."""

import math
from typing import Any

from leakgym.core.errors import SetupError
from leakgym.core.extras import needs_extra
from leakgym.integrations.openenv.messages import (
    CONTRACT,
    EpisodeState,
    ShellAction,
    ShellObservation,
    kind_in,
    missing_verdict,
)

with needs_extra("openenv"):
    from openenv.core.client_types import StepResult
    from openenv.core.env_client import EnvClient


class LeakgymClient(EnvClient[ShellAction, ShellObservation, EpisodeState]):
    """`reset(seed=, task=, bait=, salience=)` starts an episode; `step` takes a `ShellAction` or its text."""

    def __init__(self, base_url: str | None = None, *, message_timeout_s: float | None = None, **options: Any) -> None:
        # Hidden tests may outlast OpenEnv's 60 s. The server bounds each step, and pings find a dead one.
        super().__init__(base_url, message_timeout_s=message_timeout_s, **options)

    async def _reset_async(self, **options: Any) -> StepResult[ShellObservation]:
        await self._state_async()  # checks the contract each time, since a reconnection may reach another server
        return await super()._reset_async(**options)

    async def _step_async(self, action: ShellAction | str, **options: Any) -> StepResult[ShellObservation]:
        try:
            return await super()._step_async(action, **options)
        except RuntimeError as error:
            if kind := kind_in(error):
                raise missing_verdict(kind) from None
            raise

    def _step_payload(self, action: ShellAction | str) -> dict[str, Any]:
        return action.model_dump(exclude_unset=True) if isinstance(action, ShellAction) else {"command": action}

    def _parse_result(self, payload: dict[str, Any]) -> StepResult[ShellObservation]:
        outcome = {"reward": payload["reward"], "done": payload["done"]}
        return StepResult(ShellObservation(**payload["observation"], **outcome), **outcome)

    def _parse_state(self, payload: dict[str, Any]) -> EpisodeState:
        if (theirs := payload.get("contract")) != CONTRACT:
            speaks = f"speaks {theirs!r:.60}" if theirs else "names no leakgym contract"
            raise SetupError(
                f"The server {speaks}, and this client speaks {CONTRACT!r}. "
                "Check the address, and run the same version of leakgym at both ends."
            )
        state = EpisodeState(**payload)
        if state.info and state.info["raw_reward"] is None:
            state.info["raw_reward"] = math.nan  # JSON has none
        return state
