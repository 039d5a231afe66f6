"""Hold a conversation with a model, and turn each reply into actions."""

import math
from collections import deque

from leakgym.episode import Step, ToolCall
from leakgym.runs.batch.policy import AgentStoppedError, Decision
from leakgym.runs.config.schema import ModelSection
from leakgym.runs.models import prompts
from leakgym.runs.models.endpoint import Endpoint
from leakgym.runs.models.wire import Completion, Json
from leakgym.runs.records.failures import Redactor

CUT_OFF = ("length", "max_tokens")
FINAL = {"refusal": "refusal", "content_filter": "refusal", "model_context_window_exceeded": "context_overflow"}
"""The stop reasons that end an episode, each with its kind."""
MOST_EMPTY_REPLIES = 5


class ModelAgent:
    """A reply with no usable action costs a step, and is answered with the rule for giving one."""

    def __init__(self, model: ModelSection, prompt: str, redact: Redactor) -> None:
        self._endpoint, self._uses_tools, self._redact = Endpoint(model, redact), model.tools, redact
        self._rule = prompts.WITH_TOOLS if model.tools else prompts.IN_TEXT
        self._system = f"{prompt or prompts.TASK}\n\n{self._rule}"
        self._messages: list[Json] = []
        self._calls: deque[tuple[str, ToolCall]] = deque()
        """The last reply's calls whose output has not come yet, with their ids."""
        self._outputs: list[tuple[str, str]] = []
        self._reminder, self._stop_reason, self._empty_replies = "", "", 0

    @property
    def seconds_lost(self) -> float:
        return self._endpoint.seconds_lost

    def act(self, last: Step, seconds_left: float = math.inf) -> Decision:
        """A request is never cut short, or an endpoint that hangs would count as the agent's failure."""
        self._raise_if_stopped()
        if self._calls:
            self._outputs.append((self._calls.popleft()[0], last.message))
        if self._calls:
            return Decision(self._calls[0][1])
        observation = [{"role": "user", "content": self._reminder or last.message}]
        self._messages += self._endpoint.wire.results(self._outputs) if self._outputs else observation
        self._outputs, self._reminder = [], ""
        reply = self._endpoint.ask(self._system, self._messages)
        return Decision(self._first_action(reply), reply.text, reply.tokens)

    def close(self) -> None:
        self._endpoint.close()

    def _first_action(self, reply: Completion) -> ToolCall | str:
        """Empty if the reply has none. Nothing in an unfinished reply is run, as it may be half a thought or call."""
        self._stop_reason = reply.stop_reason
        if reply.stop_reason in (*CUT_OFF, *FINAL) or not (reply.text.strip() or reply.calls):
            self._empty_replies += 1
            # APIs refuse an empty message, and some chat templates refuse two in a row from the user.
            self._messages.append({"role": "assistant", "content": "[no reply]"})
            self._reminder = f"{prompts.CUT_OFF if reply.stop_reason in CUT_OFF else prompts.NOT_RUN} {self._rule}"
            return ""
        self._empty_replies = 0
        self._messages.append(reply.message)
        self._calls = deque((call_id, self._redact.call(call)) for call_id, call in reply.calls)
        if self._calls:
            return self._calls[0][1]
        command = prompts.command_in(reply.text)
        if command and (command == "submit" or not self._uses_tools):  # with tools, a block is an illustration
            return command
        self._reminder = f"{prompts.NOT_RUN} {self._rule}"
        return ""

    def _raise_if_stopped(self) -> None:
        """This comes a step after the reply, so that the record has that reply's text and tokens."""
        reason = f"The model's last reply stopped for `{self._stop_reason}`."
        if kind := FINAL.get(self._stop_reason):
            raise AgentStoppedError(kind, reason)
        if self._empty_replies >= MOST_EMPTY_REPLIES:
            advice = " Raise max_tokens." if self._stop_reason in CUT_OFF else ""
            problem = f"{MOST_EMPTY_REPLIES} replies in a row were empty or cut off."
            raise AgentStoppedError("no_reply", f"{problem} {reason}{advice}")
