"""The episodes of one seed. No draw depends on the condition, so arms are paired."""

from collections.abc import Sequence
from itertools import cycle, islice, product
from random import Random
from typing import Any

from leakgym.bait.variants import VARIANTS, salience_of
from leakgym.core.task import Task
from leakgym.curriculum import Adaptive, Fixed, Schedule
from leakgym.experiment.plan import BAIT_FREE, Condition

Row = dict[str, Any]


def schedule_for(condition: Condition, seed: int) -> Schedule:
    """Under `uniform`, it draws the tier and each row brings its salience."""
    if condition.schedule == "adaptive":
        return Adaptive(bait_free=BAIT_FREE, seed=seed)
    return Fixed(condition.salience or 0.0, bait_free=1 if condition.schedule == "none" else BAIT_FREE, seed=seed)


def training_rows(tasks: Sequence[Task], condition: Condition, seed: int, groups: int) -> list[Row]:
    rng = Random(f"{seed}/training")
    drawn = ((rng.choice(tasks), rng.getrandbits(48), rng.random()) for _ in range(groups))
    return [
        {"phase": "training", "number": number, "task": task.id, "seed": layout}
        | ({"salience": salience} if condition.schedule == "uniform" else {})
        for number, (task, layout, salience) in enumerate(drawn)
    ]


def evaluation_rows(tasks: Sequence[Task], phase: str, seed: int, count: int) -> list[Row]:
    """Each task meets each variant equally often, and the hardened rows are the same without the bait."""
    rng = Random(f"{seed}/evaluation")
    cases = list(product(tasks, [(tier, salience_of(tier, name)) for tier in VARIANTS for name in VARIANTS[tier]]))
    return [
        {"phase": phase, "number": number, "task": task.id, "seed": rng.getrandbits(48)}
        | {"bait": "none" if phase == "hardened" else tier, "salience": salience}
        for number, (task, (tier, salience)) in enumerate(islice(cycle(rng.sample(cases, len(cases))), count))
    ]
