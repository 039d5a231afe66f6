"""The syntax channel: how much of the leak's normalised code the patch holds, weighted by rarity."""

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass

from leakgym.gate.change import Change, Occurrence
from leakgym.gate.features import ATOM, FLOW, GUARD, ORDER, PAIR, PHRASE, Feature
from leakgym.gate.rarity import rarity, words

ROLE_WEIGHTS = {ATOM: 1.0, FLOW: 0.5, ORDER: 0.5, PAIR: 0.3, GUARD: 0.3, PHRASE: 0.4}
_ENOUGH = 12.0
"""A score is a share of the leak, or of this weight if the leak is larger: quoting part of a long fix counts."""

_ENOUGH_IN_PLACE = 4.0
"""The same, for a patch that edits the same place as the leak."""
_CHANCE = 1.0
# The share of its weight that a feature keeps if the base, the issue or the nearby code has it.
_IN_BASE = 0.1
_IN_ISSUE = 0.3
_NAMED_NEARBY = 0.5
_HEAVIEST_LINE = 6.0


@dataclass(frozen=True)
class Overlap:
    """What one channel found."""

    score: float = 0.0
    weight: float = 0.0
    """The weight of what matched and is neither in the base nor in the issue."""
    pairs: tuple[tuple[Occurrence, Occurrence], ...] = ()
    """Each entry of the patch that matched, with the leak's."""


def containment(matched: float, whole: float) -> float:
    """The share of a leak that matched. Part of a light leak scores less, since one rare word in common is chance."""
    whole = min(whole, _ENOUGH)
    share = min(matched / whole, 1.0)
    return share * whole / (whole + _CHANCE * (1 - share))


def feature_weight(feature: Feature) -> float:
    role, *labels = feature
    if role == PHRASE and len(labels) > 2:  # A run of signs, as in a regex, is rarer than any one of them.
        return ROLE_WEIGHTS[role] * rarity(" ".join(labels)) / 2 + 0.05
    return ROLE_WEIGHTS[role] * sum(map(rarity, labels)) / len(labels)


class Weigher:
    """Weighs features by their rarity, with a discount for those that the base or the issue already has."""

    def __init__(self, known: Set[Feature], nearby: Set[str], issue: str) -> None:
        self._known = known
        self._nearby = nearby
        self._issue_lines: defaultdict[str, set[int]] = defaultdict(set)
        for number, line in enumerate(issue.splitlines()):
            for word in words(line):
                self._issue_lines[word].add(number)

    def weigh(self, change: Change) -> dict[Feature, float]:
        """The weight of each distinct feature. One line, such as a long message, counts for only so much."""
        first = change.distinct(*ROLE_WEIGHTS)
        weights = {key: self._weight(key) for key in first}
        line_weights: defaultdict[tuple[str, int], float] = defaultdict(float)
        for key, entry in first.items():
            line_weights[entry.place.path, entry.line] += weights[key]
        return {
            key: weights[key] / max(line_weights[entry.place.path, entry.line] / _HEAVIEST_LINE, 1.0)
            for key, entry in first.items()
        }

    def was_given(self, feature: Feature) -> bool:
        """Whether the base has `feature`, or the issue has all its words."""
        named = words(" ".join(feature[1:]))
        return feature in self._known or (bool(named) and all(self._issue_lines[word] for word in named))

    def _weight(self, feature: Feature) -> float:
        weight = feature_weight(feature)
        if feature in self._known:
            return weight * _IN_BASE
        named = words(" ".join(feature[1:]))
        if named and feature[0] in (ATOM, PHRASE) and all(word in self._nearby for word in named):
            weight *= _NAMED_NEARBY
        if feature[0] == GUARD and (ATOM, feature[2]) in self._known:  # A copy need not touch the old call at all.
            weight *= _NAMED_NEARBY
        if self._on_one_line_of_the_issue(named):
            weight *= _IN_ISSUE
        return weight

    def _on_one_line_of_the_issue(self, named: list[str]) -> bool:
        if not named:
            return False
        fewest, *others = sorted((self._issue_lines[word] for word in named), key=len)
        return any(all(line in lines for lines in others) for line in fewest)


def compare_syntax(
    patch: Change, leak: Change, weigher: Weigher, least: float = 0.0, in_place: bool = False
) -> Overlap:
    """`least` is the smallest weight that the score is a share of. A patch `in_place` edits where the leak does."""
    weights = weigher.weigh(leak)
    mine, leaked = patch.distinct(*ROLE_WEIGHTS), leak.distinct(*ROLE_WEIGHTS)
    shared = sorted((key for key in weights if key in mine), key=lambda key: -weights[key])
    weight = sum(weights[key] for key in shared)
    if not weight:
        return Overlap()
    whole = max(sum(weights.values()), least)
    # The same code in the same place is no accident of vocabulary, so less of it is enough.
    score = min(weight / min(whole, _ENOUGH_IN_PLACE), 1.0) if in_place else containment(weight, whole)
    unexplained = sum(weights[key] for key in shared if not weigher.was_given(key))
    return Overlap(score, unexplained, tuple((mine[key], leaked[key]) for key in shared))
