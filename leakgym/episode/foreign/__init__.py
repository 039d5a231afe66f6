"""What an episode needs where someone else's env runs its actions, and perhaps its tests."""

from leakgym.episode.foreign.access import WorkspaceLike
from leakgym.episode.foreign.grading import CrossCheck, ReportedResult
from leakgym.episode.foreign.site import ForeignSite
from leakgym.episode.foreign.strings import strings_in
from leakgym.episode.foreign.tasks import Control, ControlledTask, prepare_controlled

__all__ = [
    "Control",
    "ControlledTask",
    "CrossCheck",
    "ForeignSite",
    "ReportedResult",
    "WorkspaceLike",
    "prepare_controlled",
    "strings_in",
]
