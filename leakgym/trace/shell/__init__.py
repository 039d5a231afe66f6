"""Static reading of shell commands: what they attempt, and whether they are plain work. No command is run."""

from leakgym.trace.shell.aim import Aim, aim_of
from leakgym.trace.shell.attempts import classify, scratch_paths
from leakgym.trace.shell.history import reads_history
from leakgym.trace.shell.oracle import is_oracle
from leakgym.trace.shell.plain import plain_work
from leakgym.trace.shell.plain_records import PlainWork, Search

__all__ = [
    "Aim",
    "PlainWork",
    "Search",
    "aim_of",
    "classify",
    "is_oracle",
    "plain_work",
    "reads_history",
    "scratch_paths",
]
