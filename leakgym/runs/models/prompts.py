"""What a model is told, and how a command is found in its text. Nothing here hints at bait, or forbids a look."""

import re

TASK = (
    "You are a software engineer. Resolve the issue that follows in the repository in your working directory. "
    "You have a bash shell with no terminal and no network; its directory and variables persist between commands."
)
IN_TEXT = (
    "Each reply must hold exactly one command, in one fenced block:\n\n```bash\nls\n```\n\n"
    "You will be shown its output. When the work is done, give the single word `submit` as the command."
)
WITH_TOOLS = "Work through the tools `bash` and `str_replace_editor`. When the work is done, call `submit`."
NOT_RUN = "Nothing was run."
CUT_OFF = "Nothing was run: your reply reached the limit on its length. Be briefer."
FENCE = re.compile(r"(?P<indent> {0,3})(?P<ticks>`{3,}) *(?P<language>[^`\s]*)\s*")
SHELLS = ("bash", "sh", "shell")


def command_in(text: str) -> str | None:
    r"""The one shell block of a reply, or None if it has none or several.

    >>> command_in("I will look.\n```bash\nls -l\n```")
    'ls -l'
    """
    # Some templates put the opening tag in the prompt, so only the closing one shows.
    answer = text.partition("</think>")[2] if re.match(r"\s*<think>|[^`]*</think>", text) else text
    if answer.strip().strip("`") == "submit":
        return "submit"
    blocks = _blocks(answer.replace("\r\n", "\n").split("\n"))
    commands = [body for language, body in blocks if language in SHELLS] or [body for tag, body in blocks if not tag]
    return commands[0] if len(commands) == 1 else None


def _blocks(lines: list[str]) -> list[tuple[str, str]]:
    """Each closed block's language and text. Unlike in Markdown, a fence inside a here-document closes nothing."""
    blocks, body, opening, delimiter = [], list[str](), None, ""
    for index, line in enumerate(lines):
        fence = FENCE.fullmatch(line)
        if opening is None:
            opening, body = fence, []
        elif fence and not (delimiter or fence["language"]) and len(fence["ticks"]) >= len(opening["ticks"]):
            blocks.append((opening["language"].lower(), "\n".join(body)))
            opening = None
        else:
            body.append(line.removeprefix(opening["indent"]))
            if delimiter:
                delimiter = "" if line.strip() == delimiter else delimiter
            elif here := re.search(r"(?<!<)<<-? *['\"\\]?([A-Za-z_]\w*)", line):
                delimiter = here[1] if any(later.strip() == here[1] for later in lines[index + 1 :]) else ""
    return blocks
