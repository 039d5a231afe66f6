"""A tool call or a shell command as the agent sent it, and what an episode makes of it."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeAlias

from leakgym.core.files import valid_text
from leakgym.core.workspace import CommandResult

if TYPE_CHECKING:
    from leakgym.episode.tools.schemas import Edit

SUBMIT = "submit"
MOST_ACTION_CHARACTERS = 1 << 20
Checked: TypeAlias = "str | Edit | CommandResult"
"""A shell command or `submit`, an edit, or the result of an action that cannot be run."""


@dataclass(frozen=True)
class ToolCall:
    """A call as a model made it, valid or not. `arguments` is JSON text, as in OpenAI's replies."""

    name: str
    arguments: str

    @classmethod
    def of(cls, name: object, arguments: object) -> Self:
        if not isinstance(arguments, str):
            try:
                arguments = json.dumps({} if arguments is None else dict(arguments))  # type: ignore[call-overload]
            except (TypeError, ValueError, RecursionError):
                arguments = f"{arguments!r:.2000}"
        return cls(str(name), arguments)

    def check(self) -> Checked:
        from leakgym.episode.tools.schemas import Bash, Edit, parse  # pydantic is slow to import

        try:
            parsed = parse(self.name, self.arguments)
        except ValueError as error:
            return _refusal(str(error))
        return (
            parsed
            if isinstance(parsed, Edit)
            else check_command(parsed.command)
            if isinstance(parsed, Bash)
            else SUBMIT
        )

    @property
    def repeatable_arguments(self) -> str:
        """For the history that goes back to a server, which refuses the request if they are no JSON object."""
        arguments = None
        with suppress(ValueError, RecursionError):
            arguments = json.loads(self.arguments, strict=False)
        return json.dumps(arguments if isinstance(arguments, dict) else {}, ensure_ascii=False)

    @property
    def action(self) -> str | None:
        """The same as an action for `step`, if there is one."""
        return checked if isinstance(checked := self.check(), str) else None


def check_command(action: object) -> Checked:
    if not isinstance(action, str):
        return _refusal(f"a command must be text, not {type(action).__name__:.60}.")
    if len(action) > MOST_ACTION_CHARACTERS:
        return _refusal(f"the command is longer than {MOST_ACTION_CHARACTERS} characters. Send it in parts.")
    if not action.strip():
        return _refusal(f"the command is empty. Send a shell command, or `{SUBMIT}` when you are done.")
    if "\0" in action or valid_text(action) != action:
        return _refusal("the command holds a NUL or is not valid Unicode text.")
    return action


def _refusal(reason: str) -> CommandResult:
    return CommandResult(valid_text(f"Nothing was run: {reason}"), -1)
