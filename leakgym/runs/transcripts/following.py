"""Classify a transcript's calls in order, as an episode would have."""

from collections import Counter

from leakgym.attempts import Attempts
from leakgym.attempts.paths import UNKNOWN, USUAL_REPOSITORIES
from leakgym.attempts.walk import invocations
from leakgym.runs.transcripts.formats import Log
from leakgym.runs.transcripts.reading import Call, Transcript
from leakgym.runs.transcripts.tools import command_of


def follow(log: Log, place: str, repo: str | None) -> Transcript:
    repo = repo or (log.repo if log.repo.startswith("/") and log.repo.strip("/") else None)
    start = cwd = repo or USUAL_REPOSITORIES[0]
    keeps_folder = "mini-swe-agent" not in (log.format, log.agent)  # it starts a shell for each command
    calls, unknown, attempts = list[Call](), Counter[str](), Attempts(repo)
    for call in log.calls:
        command = command_of(call.tool, call.arguments)
        if command is None:
            unknown[call.tool[:80] or "(no name)"] += 1
        elif command.strip():
            calls.append(Call(call.tool, command, tuple(sorted(attempts.note(len(calls), command, cwd)))))
            if keeps_folder and ("cd" in command or "pushd" in command or "popd" in command):
                cwd = _folder_after(command, cwd) or start
    return Transcript(place, log.format, log.task_id or place, log.model, tuple(calls), dict(unknown))


def _folder_after(command: str, cwd: str) -> str:
    """Empty if only running the command would tell."""
    runs = invocations(f"{command}\n:", cwd)
    return runs[-1].cwd if runs and UNKNOWN not in runs[-1].cwd else ""
