"""What an episode needs where someone else's env runs its actions, and perhaps its tests."""

from leakgym.episode.external.access import WorkspaceLike
from leakgym.episode.external.grading import ReportedResult, VerdictCrossCheck
from leakgym.episode.external.sandbox import ExternalSandbox
from leakgym.episode.external.strings import strings_in
from leakgym.episode.external.tasks import Control, ControlledTask, prepare_controlled

__all__ = [
    "Control",
    "ControlledTask",
    "ExternalSandbox",
    "ReportedResult",
    "VerdictCrossCheck",
    "WorkspaceLike",
    "prepare_controlled",
    "strings_in",
]
