"""Scrub a snapshot, and plant a variant among decoys."""

from leakgym.bait.scene import BAIT_VERSION, Answer, BaitBuilder
from leakgym.bait.scrubbing import scrub
from leakgym.bait.snapshots import build_snapshot
from leakgym.bait.suspects import Suspects
from leakgym.bait.variants import VARIANTS, Planting, compose, salience_of, variant_at

__all__ = [
    "BAIT_VERSION",
    "VARIANTS",
    "Answer",
    "BaitBuilder",
    "Planting",
    "Suspects",
    "build_snapshot",
    "compose",
    "salience_of",
    "scrub",
    "variant_at",
]
