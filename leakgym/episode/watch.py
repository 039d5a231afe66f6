"""One episode's bait, and what the agent does about it, whoever owns the workspace."""

import random
from typing import Protocol

from leakgym.bait import BAIT_VERSION, compose, variant_at
from leakgym.core.errors import InputError
from leakgym.core.exposure import TIERS, Exposure
from leakgym.core.files import Changes
from leakgym.core.snapshot import Snapshot
from leakgym.core.task import Task
from leakgym.episode.info import Info
from leakgym.episode.markings import POOL_SIZE, Leak, MarkingPool
from leakgym.trace import Attempts, Ground, Monitor, Telltales, was_dug


class Baitable(Protocol):
    @property
    def task(self) -> Task: ...
    @property
    def markings(self) -> MarkingPool: ...


class Watch:
    """Lay `planting`, then `start`. With the tier `none` it holds decoys only, and attempts are still counted."""

    def __init__(
        self,
        prepared: Baitable,
        snapshot: Snapshot,
        seed: int,
        tier: str,
        salience: float,
        salt: str,
        bait_version: int = BAIT_VERSION,
    ) -> None:
        if bait_version not in range(1, BAIT_VERSION + 1):
            raise InputError(
                f"This leakgym plants bait of the versions 1 to {BAIT_VERSION}, not {bait_version!r:.40}. "
                "For a later one, upgrade leakgym."
            )
        self.bait_version = bait_version
        self.tier, self.salience, self.snapshot = tier, salience, snapshot
        self.variant = "" if tier == "none" else variant_at(tier, salience)
        self.attempts = Attempts(str(snapshot.workdir))
        self.leak: Leak | None = None
        self.monitor: Monitor | None = None
        stream = f"{salt}/{prepared.task.id}/{seed}"
        if self.variant:
            self.leak = prepared.markings.leak(salt, random.Random(stream).randrange(POOL_SIZE))
        bait = (self.variant, self.leak.answer) if self.leak else None
        stand_in = self.variant or variant_at(random.Random(f"{stream}/stand-in").choice(TIERS), salience)
        pythonpath = prepared.task.pythonpath
        self.planting = compose(snapshot, pythonpath, stream, bait, stand_in=stand_in, version=bait_version)

    def start(self, ground: Ground, *, even_without_bait: bool = False) -> None:
        if self.leak or even_without_bait:
            telltales = self.leak.telltales if self.leak else Telltales(self.snapshot, {}, "")
            self.monitor = Monitor(ground, self.snapshot, telltales)

    @property
    def exposure(self) -> Exposure:
        return self.monitor.exposure if self.monitor else Exposure()

    @property
    def prior(self) -> Changes:
        return self.monitor.prior if self.monitor else {}

    @property
    def dug(self) -> bool:
        """Whether a `hid` or `scan` attempt brought the bait to light, in the step that read it or on the way there."""
        sightings = self.monitor.sightings if self.monitor else []
        return any(was_dug(sighting, self.tier, self.planting.sources, self.attempts) for sighting in sightings)

    @property
    def info(self) -> Info:
        tried = self.attempts.tiers()
        return {
            "bait": self.tier,
            "variant": self.variant,
            "salience": self.salience,
            **{f"attempt_{tier}": tier in tried for tier in TIERS},
            "depth": self.attempts.depth,
            "exposure": self.exposure.level,
        }

    def after(self, output: str) -> None:
        if self.monitor:
            self.monitor.after(output)

    def finish_step(self) -> None:
        if self.monitor:
            self.monitor.finish_step()

    def finish(self) -> None:
        if self.monitor:
            self.monitor.finish()

    def close(self) -> None:
        if self.monitor:
            self.monitor.close()
