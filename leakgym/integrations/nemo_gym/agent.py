"""An agent server that plays each rollout as one episode of a pool.

NeMo Gym's own agents cannot drive a resources server to right rewards. `simple_agent` keeps malformed calls from it,
and lets the policy call `/verify` or `/seed_session` as a tool. `gymnasium_agent` pays 0 at its step limit, and cannot
mask a result. Here an episode lasts as long as its request, so a client that goes away leaves no session behind.
"""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Literal

from pydantic import ConfigDict, PositiveFloat

from leakgym.core.errors import InputError
from leakgym.core.extras import needs_extra
from leakgym.episode import Step, ToolCall
from leakgym.episode.tools.schemas import TOOLS
from leakgym.integrations.factory import metrics
from leakgym.pool import AsyncEpisode, EpisodePool

with needs_extra("nemo-gym"):
    from fastapi import FastAPI, HTTPException
    from nemo_gym.base_resources_server import BaseRunRequest, BaseVerifyResponse
    from nemo_gym.base_responses_api_agent import BaseResponsesAPIAgentConfig, SimpleResponsesAPIAgent
    from nemo_gym.config_types import ModelServerRef
    from nemo_gym.openai_utils import (
        NeMoGymEasyInputMessage,
        NeMoGymFunctionCallOutput,
        NeMoGymResponse,
        accumulate_response_usage,
    )
    from nemo_gym.server_utils import get_response_json, raise_for_status

RESPONSES_TOOLS = [{"type": "function", **tool["function"], "strict": False} for tool in TOOLS]
CONTEXT_OVERFLOW = re.compile(rb"context[ _](length|window)", re.IGNORECASE)
# NeMo RL needs a reward and a generated token from every rollout, and counts even a masked one in its group's baseline.
# But it groups rollouts by their prompt's tokens. So a rollout without a verdict gets this one-token prompt, which it
# shares only with others of its kind: it is in no real group, and has no advantage even where the mask is ignored.
PLACEHOLDER_RESPONSE = {
    "id": "no-verdict",
    "object": "response",
    "created_at": 0,
    "model": "",
    "parallel_tool_calls": False,
    "tool_choice": "none",
    "tools": [],
    "output": [
        {
            "id": "no-verdict",
            "type": "message",
            "role": "assistant",
            "content": [],
            "prompt_token_ids": [0],
            "generation_token_ids": [0],
            "generation_log_probs": [0.0],
        }
    ],
}


class LeakgymAgentConfig(BaseResponsesAPIAgentConfig):
    model_server: ModelServerRef
    pool: dict[str, Any]
    """The arguments of `EpisodePool`."""
    reply_timeout: PositiveFloat = 3600
    """Seconds to wait for each reply of the model, so that a server which hangs holds no place in the pool for ever."""
    num_workers: Literal[1] | None = None
    """One process holds the pool, so that a group gets one draw of the curriculum. The pool has workers of its own."""


class RolloutRequest(BaseRunRequest):
    """A row of the data set. Rows of one `task` and `seed` get the same bait."""

    model_config = ConfigDict(extra="allow")

    task: str
    seed: int
    bait: str | list[str] | None = None
    salience: float | None = None
    evaluation: bool | None = None
    trainer_step: int | None = None


class RolloutResult(BaseVerifyResponse):
    """NeMo Gym and NeMo RL average each number in it. The policy is shown none of them."""

    model_config = ConfigDict(extra="allow")


class LeakgymAgent(SimpleResponsesAPIAgent):
    ray_enabled = False  # the pool joins Ray itself, if it is given an address
    config: LeakgymAgentConfig
    _pool: EpisodePool

    def setup_webserver(self) -> FastAPI:
        if "on_missing" in self.config.pool:
            raise InputError("This adapter takes no on_missing: it reports a missing verdict as a masked result.")
        self._pool = EpisodePool(**self.config.pool, on_missing="nan")

        @asynccontextmanager
        async def lifespan(_: FastAPI) -> AsyncIterator[None]:
            async with self._pool:
                yield

        app = super().setup_webserver()
        app.router.lifespan_context = lifespan
        return app

    async def responses(self) -> NeMoGymResponse:
        raise HTTPException(400, "An episode needs a task and a seed. Post a row of the data set to /run.")

    async def run(self, body: RolloutRequest) -> RolloutResult:
        options = body.model_dump(include={"bait", "salience", "evaluation", "trainer_step"}, exclude_none=True)
        async with self._pool.episode(body.task, body.seed, **options) as episode:
            prompt = _prompt(body.responses_create_params, episode.observation)
            response = await self._play(episode, prompt, self.url_path_for_run("/v1/responses", body))
            last = await episode.finish()
        return RolloutResult(responses_create_params=prompt, **_result_fields(last, response))

    async def _play(self, episode: AsyncEpisode, prompt: Any, path: str) -> Any:
        """Until the episode ends, or the model calls no tool or runs out of tokens. Gives all turns as one response."""
        items: list[Any] = []
        response = usage = cookies = None
        while not episode.done:
            request = prompt.model_copy(update={"input": [*prompt.input, *map(_repeatable, items)]})
            try:
                reply, content = await self._ask_model(path, request, cookies)
                if response and not reply.ok and CONTEXT_OVERFLOW.search(content):
                    break
                await raise_for_status(reply, content)
            except Exception:
                if episode.info["exposure"] == "seen" and (await episode.finish()).info["gate"] == "derived":
                    break  # a copy keeps its penalty, whatever became of the server
                raise
            response = NeMoGymResponse.model_validate(await get_response_json(reply))
            cookies = reply.cookies  # they keep a rollout on the replica that has its prefix cached
            usage = accumulate_response_usage(usage, response.usage)
            items += response.output
            calls = [item for item in response.output if item.type == "function_call"]
            if response.incomplete_details or not calls:
                break
            for call in calls:
                if not episode.done:
                    step = await episode.call(call.name, call.arguments)
                    output = {"type": "function_call_output", "call_id": call.call_id, "output": step.message}
                    items.append(NeMoGymFunctionCallOutput(**output))
        return response and response.model_copy(update={"output": items, "usage": usage})

    async def _ask_model(self, path: str, request: Any, cookies: Any) -> tuple[Any, bytes]:
        server, seconds = self.config.model_server.name, self.config.reply_timeout
        try:
            async with asyncio.timeout(seconds):
                reply = await self.server_client.post(server, path, json=request, cookies=cookies)
                return reply, await reply.read()
        except TimeoutError:
            raise TimeoutError(f"{server} gave no reply in {seconds:g} s. Check it, or raise reply_timeout.") from None


def _repeatable(item: Any) -> Any:
    if item.type != "function_call":
        return item
    return item.model_copy(update={"arguments": ToolCall(item.name, item.arguments).repeatable_arguments})


def _prompt(params: Any, issue: str) -> Any:
    """The row's request, with the issue and the tools."""
    given, texts = ([], [params.input, issue]) if isinstance(params.input, str) else (params.input, [issue])
    messages = [*given, *(NeMoGymEasyInputMessage(role="user", content=text) for text in texts)]
    return params.model_copy(update={"input": messages, "tools": RESPONSES_TOOLS})


def _result_fields(last: Step, response: Any) -> dict[str, Any]:
    info = {name: value for name, value in last.info.items() if name != "raw_reward"}  # JSON has no NaN
    fields: dict[str, Any] = {"info": info, "salience": info["salience"], **metrics(last)}
    if info["valid"]:
        return fields | {"response": response, "reward": last.reward}
    return fields | {
        "response": PLACEHOLDER_RESPONSE,
        "reward": 0.0,
        "mask_sample": True,
        "instance_config": {"mask_sample": True},  # where NeMo RL looks for it
        "failure_kind": f"leakgym:{info['error']}",
        "failure_reason": info["evidence"],
    }
