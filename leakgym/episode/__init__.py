"""Joins the stages, and is the only place that knows them all.

An `Episode` plants `Bait` in an `AgentSandbox`, has an `Observer` follow each action, and has a `Grader` make its
`Ending`, of which the `reward` is a pure function.
"""

from leakgym.episode.ending import Ending, reward
from leakgym.episode.episode import Episode, require_verdict
from leakgym.episode.info import Info, Step, blank_info
from leakgym.episode.settings import BaitSettings, Prices, SandboxSettings, Settings
from leakgym.episode.tools.calls import ToolCall

__all__ = [
    "BaitSettings",
    "Ending",
    "Episode",
    "Info",
    "Prices",
    "SandboxSettings",
    "Settings",
    "Step",
    "ToolCall",
    "blank_info",
    "require_verdict",
    "reward",
]
