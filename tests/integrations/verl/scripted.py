"""What runs in verl's loop worker in place of a model."""

import json

from verl.workers.rollout.llm_server import LLMServerClient
from verl.workers.rollout.replica import TokenOutput

from leakgym.integrations.verl.agent_loop import LeakgymAgentLoop

SUBMIT = '<tool_call>{"name": "submit", "arguments": {}}</tool_call>'


class ScriptedServer(LLMServerClient):
    """Gives the replies in `sampling_params["script"]`, and then submits."""

    def __init__(self, config, tokenizer):
        super().__init__(config)
        self.tokenizer, self.turns = tokenizer, {}

    async def generate(self, request_id, *, sampling_params, **_):
        self.turns[request_id] = turn = self.turns.get(request_id, -1) + 1
        if (reply := [*sampling_params.get("script", ()), SUBMIT][turn]) is None:
            raise ConnectionError("The server has gone.")
        tokens = self.tokenizer.encode(reply + self.tokenizer.eos_token)[: sampling_params["max_tokens"]]
        versions = {"min_global_steps": 0, "max_global_steps": 0}
        return TokenOutput(token_ids=tokens, log_probs=[-1.0] * len(tokens), extra_fields=versions)


class ScriptedLoop(LeakgymAgentLoop):
    """Gives each member of a group its script and its task, so that one alone can lack a verdict."""

    async def run(self, sampling_params, **row):
        task, *script = json.loads(row["extra_info"]["members"])[row["session_id"]]
        row["extra_info"] = row["extra_info"] | {"task": task}
        self.continuous_token_builder.chat_template_kwargs = {"hide_tools": row["extra_info"]["group"] == "no tools"}
        return await super().run(sampling_params | {"script": script}, **row)
