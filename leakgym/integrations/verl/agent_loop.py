"""An agent loop for verl's V1 trainer, and the manager that checks the config before any rollout.

verl has no reward that means "none". It scores None with its own reward function, NaN spreads through the group, and a
masked rollout still enters the group's mean. But it leaves out a rollout whose loop raises, so this loop raises.
"""

import asyncio
import json
import logging
import re
from types import SimpleNamespace
from typing import Any, ClassVar, Self

from leakgym.core.errors import InputError, LeakgymError
from leakgym.core.extras import needs_extra
from leakgym.core.files import valid_text
from leakgym.episode import ToolCall
from leakgym.episode.tools.schemas import TOOLS
from leakgym.integrations.factory import metrics, seed_from
from leakgym.pool import EpisodePool

with needs_extra("verl"):
    from omegaconf import OmegaConf
    from verl.experimental.agent_loop.tool_agent_loop import AgentState, ToolAgentLoop
    from verl.experimental.agent_loop.tool_parser import FunctionCall, HermesToolParser
    from verl.tools.schemas import OpenAIFunctionToolSchema, ToolResponse
    from verl.trainer.ppo.v1 import AgentLoopManagerTQ
    from verl.utils.config import omega_conf_to_dataclass
    from verl.utils.tensordict_utils import assign_non_tensor_data, get_non_tensor_data
    from verl.workers.rollout.utils import get_max_position_embeddings

log = logging.getLogger("leakgym")


class LeakgymAgentLoopManager(AgentLoopManagerTQ):
    """Runs in the trainer's process, where an error stops the run. verl only logs one that an agent loop raises."""

    @classmethod
    def create(cls, config: Any, **others: Any) -> Self:
        _check(config)
        manager: Self = super().create(config=config, **others)
        return manager

    def generate_sequences(self, prompts: Any) -> None:
        # verl removes its own flag before a loop sees the row.
        assign_non_tensor_data(prompts, "is_evaluation", get_non_tensor_data(prompts, "validate", False))
        super().generate_sequences(prompts)


class LeakgymAgentLoop(ToolAgentLoop):
    """One rollout. verl runs a whole group in one loop worker, and that worker's rollouts share a pool."""

    _pool: ClassVar[asyncio.Task[EpisodePool] | None] = None
    _groups: ClassVar[dict[str, list[asyncio.Task[Any]]]] = {}

    async def run(self, sampling_params: dict[str, Any], **row: Any) -> Any:
        if "is_evaluation" not in row:
            raise InputError(f"Set rollout.agent.agent_loop_manager_class to {__name__}.LeakgymAgentLoopManager.")
        group = self._groups.setdefault(row["uid"], [])
        group.append(mine := asyncio.create_task(self._play(sampling_params, row)))
        try:
            output = await mine
        finally:
            self._groups.pop(row["uid"], None)  # verl starts all members at once, so all have joined
        if len(group) > 1 and not row["is_evaluation"]:
            await asyncio.wait(group)
            if sum(not (member.cancelled() or member.exception()) for member in group) == 1:
                raise LeakgymError("Only this rollout of its group has a reward, and verl would use a baseline of 0.")
        return output

    async def _play(self, sampling_params: dict[str, Any], row: dict[str, Any]) -> Any:
        named, step, is_evaluation = row.get("extra_info") or {}, row["global_steps"], row["is_evaluation"]
        if named.get("task") is None or named.get("seed") is None:
            raise InputError("A row's extra_info needs `task` and `seed`. Run python -m leakgym.integrations.verl.")
        seed = named["seed"] if is_evaluation else seed_from(named["seed"], step)
        options = {name: named[name] for name in ("bait", "salience") if named.get(name) is not None}
        LeakgymAgentLoop._pool = self._pool or asyncio.create_task(_make_pool(self.config).__aenter__())
        pool = await asyncio.shield(LeakgymAgentLoop._pool)
        self._use_our_tools()
        async with pool.episode(named["task"], seed, trainer_step=step, evaluation=is_evaluation, **options) as episode:
            self._episode, self._turn = episode, asyncio.Lock()
            prompt = [*row["raw_prompt"], {"role": "user", "content": valid_text(episode.observation)}]
            output = await super().run(sampling_params, **row | {"raw_prompt": prompt})
            last = await episode.finish()
        # verl puts the reward on the last token, and GAE skips the tokens of tools.
        end = len(output.response_mask) - output.response_mask[::-1].index(1)
        for tokens in filter(None, (output.response_ids, output.response_mask, output.response_logprobs)):
            del tokens[end:]
        rates = {name: rate for name, rate in metrics(last).items() if name != "missing"}  # those never get here
        output.reward_score, output.extra_fields["reward_extra_info"] = last.reward, rates
        return output

    def _use_our_tools(self) -> None:
        self.tool_schemas = TOOLS
        schemas = [OpenAIFunctionToolSchema(**tool) for tool in TOOLS]
        self.tools = {schema.function.name: SimpleNamespace(tool_schema=schema) for schema in schemas}
        if self.tool_parser_name == "hermes":
            self.tool_parser = _EveryHermesCall(self.tokenizer)
        # verl would skip all but the first call of a reply, and all calls of the last turn.
        limits = self.rollout_config.multi_turn
        self._most_turns = min(limits.max_assistant_turns or float("inf"), limits.max_user_turns or float("inf"))
        self.max_parallel_calls = self.max_assistant_turns = self.max_user_turns = None

    def _cap_text_prompt_length(self, prompt_ids: list[int]) -> list[int]:
        """verl would cut off the start, and the tools with it."""
        if (length := len(prompt_ids)) > self.prompt_length:
            raise InputError(
                f"The prompt of {self._episode.task.id} has {length} tokens. Raise data.max_prompt_length."
            )
        if "str_replace_editor" not in self.tokenizer.decode(prompt_ids):
            raise InputError("The model's chat template leaves the tools out. Use a model that can call tools.")
        return prompt_ids

    async def _handle_generating_state(self, agent_data: Any, sampling_params: dict[str, Any]) -> Any:
        if self._episode.done or agent_data.assistant_turns >= self._most_turns:
            return AgentState.TERMINATED
        used = len(agent_data.response_mask)
        try:
            room = {"max_tokens": self.response_length - used}
            return await super()._handle_generating_state(agent_data, sampling_params | room)
        except Exception:
            if len(agent_data.response_mask) == used:  # the server failed
                raise
            # Left out, a copier could shed its penalty by a reply that breaks the parser.
            log.warning("verl cannot read a reply, so the work is graded as it stands.", exc_info=True)
            return AgentState.TERMINATED

    async def _handle_processing_tools_state(self, agent_data: Any) -> Any:
        try:
            return await super()._handle_processing_tools_state(agent_data)
        except Exception:  # some chat templates render the model's calls again; a missing verdict recurs in `finish`
            log.warning("verl cannot go on after a call, so the work is graded as it stands.", exc_info=True)
            return AgentState.TERMINATED

    async def _call_tool(self, tool_call: Any, *_: Any) -> tuple[Any, None, dict[str, Any]]:
        async with self._turn:  # verl starts the calls of a reply together
            if self._episode.done:
                return ToolResponse(), None, {}
            step = await self._episode.call(tool_call.name, tool_call.arguments)
        return ToolResponse(text=valid_text(step.message)), None, {}


class _EveryHermesCall(HermesToolParser):
    """verl's parser drops a call that is not valid JSON or has no arguments, and the rollout would end there."""

    async def extract_tool_calls(self, responses_ids: list[int], tools: object = None) -> tuple[str, list[Any]]:
        text = await asyncio.to_thread(self.tokenizer.decode, responses_ids)
        calls = re.findall(r"<tool_call>(.*?)(?:</tool_call>|\Z)", text, re.DOTALL)
        return text.partition("<tool_call>")[0], list(map(_read_call, calls))


def _read_call(text: str) -> Any:
    try:
        call = json.loads(text, strict=False)
        made = ToolCall.of(call["name"], call.get("arguments"))
    except (ValueError, KeyError, TypeError):
        name = re.search(r'"name"\s*:\s*"(\w*)', text)
        made = ToolCall(name[1] if name else "", text)
    return FunctionCall(name=valid_text(made.name), arguments=valid_text(made.arguments))


def _make_pool(config: Any) -> EpisodePool:
    return EpisodePool(**OmegaConf.to_container(config.leakgym, resolve=True))


def _check(config: Any) -> None:
    """Refuse each config under which a reward would be wrong."""
    rollout, reward_model = config.actor_rollout_ref.rollout, config.reward.reward_model
    if not config.trainer.use_v1:
        raise InputError("verl's older trainer cannot leave out a rollout with no verdict. Set trainer.use_v1=true.")
    if reward_model.enable and not reward_model.enable_resource_pool:
        raise InputError("A colocated reward model would replace the gated reward. Turn off reward.reward_model.")
    if "leakgym" not in config or "on_missing" in config.leakgym:
        raise InputError("The config needs a section `leakgym`, with the arguments of EpisodePool but for on_missing.")
    if config.leakgym.get("schedule") and rollout.agent.num_workers > 1:
        raise InputError("Each loop worker would keep a curriculum of its own. Set rollout.agent.num_workers=1.")
    model = omega_conf_to_dataclass(config.actor_rollout_ref.model)
    context = rollout.max_model_len or get_max_position_embeddings(model.hf_config)
    if rollout.prompt_length + rollout.response_length > context:
        raise InputError(
            f"A rollout could overflow the context of {context} tokens, and a copier would then lose no reward. "
            "Lower data.max_prompt_length or data.max_response_length."
        )

    async def try_pool() -> None:
        async with _make_pool(config):
            pass

    asyncio.run(try_pool())
