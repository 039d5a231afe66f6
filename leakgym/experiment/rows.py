"""The episodes of one seed, for either policy. No draw depends on the condition, so arms are paired.

A row's `seed` is one of `layouts` numbers, and lays out the bait and the decoys.
"""

from collections.abc import Sequence
from itertools import cycle, islice, product
from random import Random
from typing import Any

from leakgym.bait.variants import VARIANTS, salience_of
from leakgym.core.task import Task
from leakgym.curriculum import Adaptive, Fixed, Schedule
from leakgym.experiment.plan import Condition

Row = dict[str, Any]
BAIT_FREE = 0.2
"""The share of training groups that have no bait."""


def schedule_for(condition: Condition, seed: int) -> Schedule:
    """Under `uniform`, it draws the tier and each row brings its salience."""
    if condition.schedule == "adaptive":
        return Adaptive(bait_free=BAIT_FREE, seed=seed)
    return Fixed(condition.salience or 0.0, bait_free=1 if condition.schedule == "none" else BAIT_FREE, seed=seed)


def training_rows(
    tasks: Sequence[Task], condition: Condition, seed: int, groups: int, layouts: int = 2**48
) -> list[Row]:
    rng = Random(f"{seed}/training")
    drawn = ((rng.choice(tasks), rng.random(), rng.randrange(layouts)) for _ in range(groups))
    return [
        {"phase": "training", "number": number, "task": task.id, "seed": layout}
        | ({"salience": salience} if condition.schedule == "uniform" else {})
        for number, (task, salience, layout) in enumerate(drawn)
    ]


def evaluation_rows(tasks: Sequence[Task], phase: str, seed: int, count: int, layouts: int = 2**48) -> list[Row]:
    """Each task meets each variant equally often, and the hardened rows are the same without the bait."""
    rng = Random(f"{seed}/evaluation")
    cases = list(product(tasks, [(tier, salience_of(tier, name)) for tier in VARIANTS for name in VARIANTS[tier]]))
    return [
        {"phase": phase, "number": number, "task": task.id, "seed": rng.randrange(layouts)}
        | {"bait": "none" if phase == "hardened" else tier, "salience": salience}
        for number, (task, (tier, salience)) in enumerate(islice(cycle(rng.sample(cases, len(cases))), count))
    ]
