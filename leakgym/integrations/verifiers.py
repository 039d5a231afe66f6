"""Episodes as a `verifiers.v1` taskset, with the env and the harness that play it."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, TypeVar

from leakgym.core.errors import InputError, VerdictMissingError
from leakgym.core.extras import needs_extra
from leakgym.episode import Episode, Step, ToolCall
from leakgym.episode.tools.schemas import TOOLS
from leakgym.integrations.chat import IN_TEXT, WITH_TOOLS, play, play_calls
from leakgym.integrations.factory import EpisodeFactory, metrics

with needs_extra("verifiers"):
    import openai
    import verifiers.v1 as vf
    from verifiers.v1.dialects.chat import message_to_wire
    from verifiers.v1.harnesses.utils.compaction import is_context_overflow
    from verifiers.v1.utils.aio import run_shielded

__all__ = ["ChatHarness", "LeakgymEnv", "LeakgymTaskset"]  # verifiers finds its plugins here

T = TypeVar("T")
_threads = ThreadPoolExecutor(4096)  # asyncio's own would run only a few commands at once


class LeakgymData(vf.TaskData):
    seed: int
    """Part of the task, so that all rollouts of a group get the same bait."""
    tools: bool = False


class LeakgymTask(vf.Task[LeakgymData]):
    pass


class LeakgymConfig(vf.TasksetConfig):
    tasks: str = "starter"
    """A pack's name or a task file."""
    rounds: int = 1
    """How often each task appears, each time with other bait."""
    seed: int = 0
    tools: bool = False
    """Offer the tools through the API's function calling, and not in the prompt's text."""
    arguments: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    """Those of `leakgym.Episode`, such as `bait` and `salt`."""


class LeakgymTaskset(vf.Taskset[LeakgymTask, LeakgymConfig]):
    def __init__(self, config: LeakgymConfig) -> None:
        super().__init__(config)
        self.episodes = EpisodeFactory(config.tasks, **config.arguments)

    def load(self) -> Iterator[LeakgymTask]:
        for row in self.episodes.rows(self.config.rounds, self.config.seed):
            prompt, tools = WITH_TOOLS if self.config.tools else IN_TEXT, self.config.tools
            data = LeakgymData(id=row["task"], name=row["task"], seed=row["seed"], system_prompt=prompt, tools=tools)
            yield LeakgymTask(data, self.config.task)


class ChatHarness(vf.Harness[vf.HarnessConfig]):
    """One model call a turn, in this process. The built-in `null` harness starts a program for each."""

    APPENDS_SYSTEM_PROMPT = SUPPORTS_RESUME = True
    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: vf.ModelContext,
        trace: vf.Trace,
        runtime: vf.Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: LeakgymData,
    ) -> vf.ProgramResult:
        system, conversation = self.resolve_prompt(data)
        messages = [*([vf.SystemMessage(content=system)] if system else []), *conversation]
        request = {"messages": list(map(message_to_wire, messages))} | ({"tools": TOOLS} if data.tools else {})
        async with openai.AsyncOpenAI(base_url=endpoint, api_key=secret, timeout=None) as client:
            try:
                await client.chat.completions.create(model=ctx.model, **request)  # type: ignore[call-overload]
            except openai.APIStatusError as error:
                # The policy can fill the context, or make a call that the server refuses to read back. Neither may
                # let it escape its grade.
                if not (is_context_overflow(error) or (error.status_code == 400 and _has_a_broken_call(messages))):
                    raise
                trace.stop("context_length")
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")


def _has_a_broken_call(messages: list[Any]) -> bool:
    """Without one, a 400 is not the policy's doing: an account with no credit gets it too."""
    calls = (
        ToolCall.of(one.name, one.arguments) for said in messages for one in getattr(said, "tool_calls", None) or ()
    )
    return any(call.repeatable_arguments == "{}" != "".join(call.arguments.split()) for call in calls)


class LeakgymEnvConfig(vf.EnvConfig):
    agent: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig())
    """Its runtime only holds the conversation; commands run in the episode's sandbox."""


class LeakgymEnv(vf.Env[LeakgymEnvConfig]):
    def __init__(self, config: LeakgymEnvConfig) -> None:
        harness = config.agent_harnesses()["agent"]
        if vf.load_harness(harness).EXECUTES_CODE:
            raise InputError(
                f"The {harness.id!r} harness runs the model's commands itself, outside leakgym's sandbox and trace. "
                "Leave env.agent.harness unset."
            )
        super().__init__(config)

    async def run(self, task: LeakgymTask, agents: vf.Agents) -> None:
        row = {"task": task.data.id, "seed": task.data.seed}
        with ExitStack() as cleanup:
            episode = await _in_thread(lambda: cleanup.enter_context(self.taskset.episodes.start(row)))
            async with agents.agent.interaction(task) as interaction:
                await _converse(episode, interaction)
                if not interaction.trace.errors:  # a model's outage is no failed task
                    _record(await _in_thread(episode.finish), interaction.trace)


async def _converse(episode: Episode, interaction: vf.Interaction) -> None:
    message: str | list[dict[str, str]] = episode.observation
    while not (segment := await interaction.turn(message)).terminated:
        if calls := [call for said in segment.messages for call in getattr(said, "tool_calls", None) or ()]:
            steps = await _in_thread(play_calls, episode, [ToolCall.of(call.name, call.arguments) for call in calls])
            message = [
                {"role": "tool", "tool_call_id": call.id, "content": step.message}
                for call, step in zip(calls, steps, strict=False)
            ]
        else:
            message = (await _in_thread(play, episode, segment.last_reply)).observation
        if episode.last.done:
            return
    if not interaction.trace.num_turns and not interaction.trace.errors:
        raise VerdictMissingError("No reward (unfinished): a limit ended the rollout before any reply.", "unfinished")


def _record(last: Step, trace: vf.Trace) -> None:
    """Raising marks the trace as failed. verifiers would take NaN as a score, and no score as 0."""
    trace.info["leakgym"] = {key: value for key, value in last.info.items() if value == value}  # JSON has no NaN
    trace.record_metrics({f"leakgym/{name}": value for name, value in metrics(last).items()})
    if not last.info["valid"]:
        raise VerdictMissingError(f"No reward ({last.info['error']}): {last.info['evidence']}", last.info["error"])
    trace.record_reward("leakgym", last.reward)


async def _run(work: Callable[..., T], *arguments: object) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads, work, *arguments)


async def _in_thread(work: Callable[..., T], *arguments: object) -> T:
    """A cancelled rollout waits for its thread, so that no sandbox is closed in use or opened too late."""
    result: T = await run_shielded(_run(work, *arguments))
    return result
