"""Schedules that choose each group's bait, from obvious to buried. They need no Gymnasium."""

from leakgym.curriculum.kinds import SCHEDULES, Adaptive, Fixed, Linear, Staged, make_schedule
from leakgym.curriculum.schedule import Schedule

__all__ = ["SCHEDULES", "Adaptive", "Fixed", "Linear", "Schedule", "Staged", "make_schedule"]
