"""Whose doing it was that someone else's workspace was lost: an outage is missing, and the agent's doing is a failure.

Nothing can be asked of a sandbox that has ended, so there the agent's own words and their timing decide.
"""

import re
from collections.abc import Callable, Sequence

from leakgym.attempts import is_inert
from leakgym.core.errors import MACHINE_ERRORS
from leakgym.core.verdict import Verdict

MAY_START_A_JOB = re.compile(r"(?<![&>])&(?![&>])|\b(nohup|setsid|coproc|Popen|fork|tmux|screen)\b")
ENDS_PROCESSES = re.compile(r"\b(p?kill(all5?|pg)?|reboot|shutdown|poweroff|halt)\b|\{\s*([\w:]+)\s*\|\s*\3\s*&")
FILE_NAME = re.compile(r"\w[./]\w")
TAKES_FOLDERS = re.compile(r"\brm\s[^;&|\n]*(?<!\S)(-\w*[rR]|--recursive)|\b(mv|rmdir|rmtree)\b|\s-delete\b")


def destroyed(reason: object) -> Verdict:
    return Verdict("failed", f"The agent's own commands destroyed its workspace. {reason}")


class LossBlame:
    """What the agent's actions could have done. `look` reads its files, and `is_running` asks after its sandbox.

    `is_running` is None for a bare folder, which anyone on the machine may remove.
    """

    def __init__(self, look: Callable[[], object], is_running: Callable[[], bool] | None) -> None:
        self._look, self._is_running = look, is_running
        self.is_acting = self.acted_earlier = self._named_kill = self._named_removal = False
        self.in_background = False
        self.may_edit = False
        """Whether the action in hand runs programs in the shell or names a file, unlike a tool that only submits."""
        self.step_destroys = False
        """Whether the action in hand itself names a way to end processes or to take a folder away."""

    def begin(self, command: str | None, texts: Sequence[str] = ()) -> None:
        """`command` is None for another tool. `texts` may be a script that is written now and run later."""
        text, runs_programs = "\n".join([command or "", *texts]), command is None or not is_inert(command)
        kills, removes = bool(ENDS_PROCESSES.search(text)), bool(TAKES_FOLDERS.search(text))
        self.is_acting |= runs_programs
        self.may_edit |= runs_programs and (command is not None or bool(FILE_NAME.search(text)))
        self._named_kill |= kills
        self._named_removal |= removes
        self.in_background |= bool(MAY_START_A_JOB.search(command or ""))
        self.step_destroys |= runs_programs and (kills or removes)

    def end(self) -> None:
        """No action is under way."""
        self.acted_earlier |= self.is_acting
        self.is_acting = self.may_edit = self.step_destroys = False

    @property
    def has_acted(self) -> bool:
        return self.acted_earlier or self.is_acting

    @property
    def may_have_killed(self) -> bool:
        return self._named_kill and (self.is_acting or self.in_background)

    def blame(self, error: object) -> Verdict:
        if self._is_running is None:
            by_agent = self._named_removal and (self.is_acting or self.in_background)
        elif self._is_running():
            by_agent = self.has_acted and not self._can_look()
        else:
            by_agent = self.step_destroys or self.may_have_killed
        return destroyed(error) if by_agent else Verdict("missing", f"No verdict: {error}", "sandbox")

    def _can_look(self) -> bool:
        """A provider's call may fail once."""
        try:
            self._look()
        except MACHINE_ERRORS:
            return False
        return True
