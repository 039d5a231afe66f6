"""What crosses the wire. Generic clients show a model whole observations and the action's schema: no hints."""

import re
from typing import Any

from leakgym.core.errors import VerdictMissingError
from leakgym.core.extras import needs_extra

with needs_extra("openenv"):
    from openenv.core.env_server.types import Action, Observation, State

CONTRACT = "leakgym/1"
"""Changes when a message, or the meaning of a reward, does."""


class ShellAction(Action):
    """A bash command to run in the repository, or `submit` when the issue is resolved. Or else a tool's call."""

    command: str = ""
    tool: str | None = None
    arguments: dict[str, Any] | str | None = None


class ShellObservation(Observation):
    """The issue at first, then each command's output."""

    output: str
    exit_code: int = -1


class EpisodeState(State):
    """For the trainer. With `info["task_id"]`, `seed` repeats the episode."""

    contract: str
    seed: int | None = None
    info: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)


def missing_verdict(kind: str) -> VerdictMissingError:
    """OpenEnv sends only an error's text, so that holds the kind."""
    return VerdictMissingError(f"No verdict ({kind}): this episode has no reward. The session's state says why.", kind)


def kind_in(client_error: RuntimeError) -> str | None:
    found = re.match(r"Server error: No verdict \((\w+)\): ", str(client_error))
    return found[1] if found else None
