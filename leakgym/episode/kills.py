"""Retry a command whose shell was killed. The signal may have come from outside, so the agent must not pay for it."""

import time
from dataclasses import replace

from leakgym.core.resources import suppress_file_errors
from leakgym.core.workspace import CommandResult, LocalWorkspace

FILE_CLOCK = 5  # CLOCK_REALTIME_COARSE, which file times come from


def run_despite_a_kill(workspace: LocalWorkspace, command: str, seconds: float) -> CommandResult:
    """If the shell is killed before the command has written any file, the command gets one more try."""
    started_ns, deadline = time.clock_gettime_ns(FILE_CLOCK), time.monotonic() + seconds
    result = workspace.run(command, timeout=seconds)
    if result.killed and (left := deadline - time.monotonic()) > 0 and _wrote_nothing(workspace, started_ns):
        return replace(workspace.run(command, timeout=left), replaced=True)
    return result


def kill_notice(result: CommandResult) -> str:
    if result.killed:
        return "\n[The shell was killed, and the command may have done only part of its work.]\n"
    return "\n[The shell was killed, so the command ran in a new one.]\n" if result.replaced else ""


def _wrote_nothing(workspace: LocalWorkspace, since_ns: int) -> bool:
    with suppress_file_errors():
        return next(workspace.files_made_since(since_ns), None) is None
    return False
