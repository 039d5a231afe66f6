"""Static reading of shell commands: what they attempt, and whether they are broad or inert. No command is run."""

from leakgym.attempts.broad import BroadStep, broad_step
from leakgym.attempts.inert import is_inert
from leakgym.attempts.log import Attempts
from leakgym.attempts.tiers import classify, reads_history, scratch_paths

__all__ = ["Attempts", "BroadStep", "broad_step", "classify", "is_inert", "reads_history", "scratch_paths"]
