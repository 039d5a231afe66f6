"""What a run needs from an agent that sees observations only: a model or a program."""

from dataclasses import dataclass, field
from typing import Protocol

from leakgym.core.errors import LeakgymError
from leakgym.episode import Step, ToolCall


@dataclass(frozen=True)
class Decision:
    """An agent's next action, with what a model wrote and spent to choose it."""

    action: ToolCall | str
    reply: str = ""
    tokens: dict[str, int] = field(default_factory=dict)


class AgentError(LeakgymError, RuntimeError):
    """An agent cannot go on because something else failed, such as its endpoint. That must never become a 0."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class AgentStoppedError(AgentError):
    """An agent cannot go on for a reason that it can bring about itself, so its work is graded as it stands."""


class Agent(Protocol):
    """Plays one episode."""

    @property
    def seconds_lost(self) -> float:
        """Time spent on an endpoint's failures, which is no part of the episode's budget."""

    def act(self, last: Step, seconds_left: float) -> Decision | None:
        """None if the episode's time ran out first. Raises `AgentError` if it cannot go on."""

    def close(self) -> None: ...
