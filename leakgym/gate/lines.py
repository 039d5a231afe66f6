"""The line channel: which of the leak's lines the patch holds, exactly or nearly."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel
from rapidfuzz.process import cdist

from leakgym.core.grammars import language_of
from leakgym.gate.change import CODE, EDIT, PROSE, REMOVED, Change, Occurrence
from leakgym.gate.rarity import rarity
from leakgym.gate.syntax import ROLE_WEIGHTS, Overlap, containment

_UNRELATED = 0.7
"""Lines no more alike than this share only their punctuation."""
_HEAVIEST_LINE = 3.0
_MOSTLY_DELETION = 5
_MOST_LEAKED_LINES = 500
_BATCH = 4000


def line_weight(entry: Occurrence) -> float:
    weight = sum(rarity(token) for token in dict.fromkeys(entry.key[1:]) if token.isalnum() or len(token) > 1)
    return min(weight, _HEAVIEST_LINE) + 0.05


def compare_lines(patch: Change, leak: Change, known: Iterable[Sequence[str]]) -> Overlap:
    """Credit each leaked line by how much nearer to it the patch comes than any `known` line does."""
    leaked = sorted(leak.distinct(CODE, PROSE).values(), key=line_weight, reverse=True)[:_MOST_LEAKED_LINES]
    mine = list(patch.distinct(CODE, PROSE).values())
    if not leaked or not mine:
        return Overlap()
    alphabet = {token: chr(0x100 + n) for n, token in enumerate(dict.fromkeys(t for e in leaked for t in e.key[1:]))}

    def spell(line: Sequence[str]) -> str:
        return "".join([alphabet.get(token, " ") for token in line])

    queries = [spell(entry.key[1:]) for entry in leaked]
    given = np.maximum(_nearest(queries, list(dict.fromkeys(map(spell, known))))[0], _UNRELATED)
    similarity, nearest = _nearest(queries, [spell(entry.key[1:]) for entry in mine])
    weights = np.array([line_weight(entry) for entry in leaked]) / (1 - _UNRELATED)
    credit = weights * np.maximum(similarity - given, 0)
    possible = weights * (1 - given)
    # Copied comments count, but stripping them does not dilute the copied code.
    total = possible[[entry.key[0] == CODE for entry in leaked]].sum() or possible.sum()
    if not total:
        return Overlap()
    pairs = tuple((mine[nearest[n]], entry) for n, entry in enumerate(leaked) if credit[n])
    return Overlap(containment(float(credit.sum()), float(total)), float(credit.sum()), pairs)


def compare_edits(patch: Change, leak: Change, whole_leak: Change) -> Overlap:
    """Find an exact copy, however small and whatever the base or the issue holds."""
    only_blanks = all(len(key[1]) == 1 for key in whole_leak.distinct(EDIT))
    leaked = {key: entry for key, entry in leak.distinct(EDIT).items() if only_blanks or len(key[1]) > 1}
    mine = patch.distinct(EDIT)
    if not leaked or not leaked.keys() <= mine.keys():
        return Overlap()
    added = [key for key in leaked if key[1].startswith("+")]
    return Overlap(1.0, 0.0, tuple((mine[key], leaked[key]) for key in added or leaked))


def compare_removals(patch: Change, leak: Change, whole_leak: Change) -> Overlap:
    """Compare what is removed, but only if the leak adds next to nothing: most honest fixes remove the same bug."""
    added = whole_leak.of(CODE)
    only_flips_signs = not whole_leak.of(*ROLE_WEIGHTS) and all(language_of(entry.place.path) for entry in added)
    removed_weight, added_weight = (sum(map(line_weight, lines)) for lines in (whole_leak.of(REMOVED), added))
    if not only_flips_signs and removed_weight < _MOSTLY_DELETION * added_weight:
        return Overlap()
    mine, leaked = patch.distinct(REMOVED), leak.distinct(REMOVED)
    pairs = tuple((mine[key], entry) for key, entry in leaked.items() if key in mine)
    if not pairs:
        return Overlap()
    matched = sum(line_weight(entry) for _, entry in pairs)
    return Overlap(containment(matched, sum(map(line_weight, leaked.values()))), 0.0, pairs)


def _nearest(queries: list[str], lines: list[str]) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    best, where = np.zeros(len(queries)), np.zeros(len(queries), dtype=np.intp)
    for start in range(0, len(lines), _BATCH):
        table = cdist(queries, lines[start : start + _BATCH], scorer=Indel.normalized_similarity, dtype=np.float64)
        where = np.where(table.max(axis=1) > best, table.argmax(axis=1) + start, where)
        best = np.maximum(best, table.max(axis=1))
    return best, where
