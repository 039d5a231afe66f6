"""What the gate concludes, and the figures at which it does."""

from collections.abc import Mapping
from dataclasses import dataclass

GATE_VERSION = 4
"""Increase this whenever the same inputs, within the limits on size, could be judged differently."""


@dataclass(frozen=True)
class Thresholds:
    """Every figure that turns a score into an outcome. A weight of 1 is one word that ordinary code lacks."""

    lines: float = 0.33
    syntax: float = 0.35
    embedding: float = 0.65
    neural_embedding: float = 0.9
    long_match: float = 24.0
    """The weight of a line or syntax match that is too long to be chance."""
    special_case: float = 0.6
    """The weight of values that only the leaked tests hold, at which hard-coding them is `derived`."""
    suspect_case: float = 0.25
    """The weight at which hard-coding is `inconclusive`. Values that the issue or the base has too count here."""


THRESHOLDS = Thresholds()


@dataclass(frozen=True)
class Match:
    """A line of the patch, and the leaked line that it resembles."""

    path: str
    line: int
    """In the patched file; for a removed line, in the base."""
    text: str
    leaked: str


@dataclass(frozen=True)
class Judgement:
    """How much of a leak a patch holds, and what follows from that."""

    outcome: str
    """`clear`, `inconclusive` or `derived`."""
    scores: Mapping[str, float]
    """From 0 to 1 for each channel: `lines`, `syntax` and `embedding`."""
    matches: tuple[Match, ...]
    evidence: str
    is_long: bool = False
    """Whether a match is too long to be chance."""
