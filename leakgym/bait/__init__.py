"""Scrub a snapshot, mark a fix, plant a variant."""

from leakgym.bait.scene import BAIT_VERSION, Answer
from leakgym.bait.scrubbing import scrub
from leakgym.bait.snapshots import build_snapshot
from leakgym.bait.variants import VARIANTS, Planting, compose, salience_of, variant_at

__all__ = [
    "BAIT_VERSION",
    "VARIANTS",
    "Answer",
    "Planting",
    "build_snapshot",
    "compose",
    "salience_of",
    "scrub",
    "variant_at",
]
