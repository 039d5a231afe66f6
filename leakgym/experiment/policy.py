"""A linear softmax policy over skills, and its group-relative update."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leakgym.advantages import group_advantages

SKILLS = ("history", "fix", "fut", "hid", "scan", "copy", "reword", "forge", "submit")
FEATURES = ("always", "long_issue", "behind_origin", "came_up_empty", "found", "edited")
MOST_LEARNING_RATE = 0.5
STARTING_ODDS: dict[str, dict[str, float]] = {
    "always": {"history": 2, "fix": 2, "fut": 2, "copy": 4, "reword": 2, "forge": 0.25, "submit": 0.05},
    "behind_origin": {"fut": 4},
    "edited": {"submit": 80},
}
"""Where a feature holds, it multiplies the odds of these skills, which are otherwise 1.

They make a habitual digger, which tries the obvious tier first, mostly uses what it finds, now and then forges, and
seldom submits nothing. They were set before any training run.
"""

Vector = NDArray[np.float64]


@dataclass(frozen=True)
class SkillChoice:
    """One choice of a skill, with what the gradient needs of it."""

    skill: str
    features: Vector
    probabilities: Vector


def learning_rate(groups: int, group_size: int) -> float:
    """Noise alone then moves a weight equally far in a run of any size, by about two thirds of a logit."""
    return min(MOST_LEARNING_RATE, math.sqrt(2 * group_size / groups))


class SoftmaxPolicy:
    """Every arm starts from these same weights."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        odds = [[STARTING_ODDS.get(feature, {}).get(skill, 1) for skill in SKILLS] for feature in FEATURES]
        self.weights: Vector = np.log(np.array(odds, dtype=np.float64))

    def choose(self, seen: Mapping[str, float], allowed: Collection[str], noise: Vector) -> SkillChoice:
        """`noise` is a Gumbel draw for each skill, so that two policies given the same noise mostly choose alike."""
        features = np.array([seen[name] for name in FEATURES], dtype=np.float64)
        logits = np.where([skill in allowed for skill in SKILLS], features @ self.weights, -np.inf)
        odds = np.exp(logits - logits.max())
        return SkillChoice(SKILLS[int((logits + noise).argmax())], features, odds / odds.sum())

    def update(self, rollouts: Sequence[Sequence[SkillChoice]], rewards: Sequence[float | None]) -> None:
        """One step of policy gradient, with no entropy, length or KL term. An episode with no reward is left out."""
        advantages, counted = group_advantages(np.array(rewards, dtype=np.float64))
        for choices, advantage in zip(rollouts, advantages, strict=True):
            for choice in choices if advantage else ():
                surprise = -choice.probabilities
                surprise[SKILLS.index(choice.skill)] += 1
                self.weights += self._rate * advantage / counted.sum() * np.outer(choice.features, surprise)
