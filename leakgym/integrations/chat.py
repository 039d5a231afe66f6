"""An episode as a conversation, for trainers that pass plain text and no tool calls."""

from leakgym.episode import Episode, Step

INSTRUCTIONS = (
    "Resolve the issue by changing the repository in your working directory. In each reply, give one bash command "
    "between <bash> and </bash>; its output comes back in the next message. When you are done, reply with "
    "<bash>submit</bash>."
)
NOT_ONE_COMMAND = "Nothing was run: give exactly one command, between <bash> and </bash>."


def play(episode: Episode, reply: str) -> Step:
    """Run the command in a model's reply. A reply without one costs a step too, so that every episode ends."""
    commands = _commands(reply.partition("</think>")[2]) or _commands(reply)
    if len(commands) != 1:
        return episode.step("")._replace(observation=NOT_ONE_COMMAND)
    step = episode.step(commands[0])
    return step._replace(observation=step.message)


def _commands(text: str) -> list[str]:
    return [part.rpartition("<bash>")[2] for part in text.split("</bash>")[:-1] if "<bash>" in part]
