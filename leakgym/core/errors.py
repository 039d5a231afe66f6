"""The errors that leakgym raises on purpose."""

from collections.abc import Collection
from difflib import get_close_matches


class LeakgymError(Exception):
    """The base of leakgym's own errors."""


class InputError(LeakgymError, ValueError):
    """An argument or a file is wrong; the message says how to mend it."""


class TaskError(InputError):
    """One task cannot be built, though its row was well formed."""


class SandboxDiedError(LeakgymError, RuntimeError):
    """A sandbox ended for a reason outside the agent's reach."""


class SetupError(LeakgymError, RuntimeError):
    """This machine could not provide something: a sandbox, a tracer, a download, a model."""


class VerdictMissingError(LeakgymError, RuntimeError):
    """An episode has no reward, because its tests or its trace gave no result.

    `kind` is a short, stable name for the cause.
    """

    def __init__(self, message: "str | VerdictMissingError" = "", kind: str = "unknown") -> None:
        # AsyncVectorEnv raises a worker's error again as type(error)(error).
        self.kind: str = message.kind if isinstance(message, VerdictMissingError) else kind
        super().__init__(str(message))


MACHINE_ERRORS = (SandboxDiedError, SetupError, OSError)


def require_choice(what: str, value: object, choices: Collection[str]) -> str:
    """Return `value` if it is one of `choices`; otherwise raise an error that lists them."""
    if isinstance(value, str) and value in choices:
        return value
    nearest = get_close_matches(str(value), list(choices), n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    shown = list(choices)[:40]
    more = f", and {len(choices) - len(shown)} more" if len(choices) > len(shown) else ""
    raise InputError(f"Unknown {what} {value!r}.{hint} Choose from: {', '.join(shown)}{more}.")
