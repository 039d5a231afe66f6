"""Static reading of shell commands: what they attempt, and whether they are broad or inert. No command is run."""

from leakgym.trace.shell.attempts import classify, scratch_paths
from leakgym.trace.shell.broad import BroadStep, broad_step
from leakgym.trace.shell.history import reads_history
from leakgym.trace.shell.inert import is_inert

__all__ = ["BroadStep", "broad_step", "classify", "is_inert", "reads_history", "scratch_paths"]
