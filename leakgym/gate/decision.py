"""Turn the channels' scores into an outcome, with evidence that a person can check."""

from collections.abc import Iterable, Mapping

from leakgym.gate.change import REMOVED, Occurrence
from leakgym.gate.judgement import THRESHOLDS, Judgement, Match
from leakgym.gate.special_cases import SpecialCases
from leakgym.gate.syntax import Overlap

_MOST_MATCHES = 200
_SHOWN_MATCHES = 8
_WIDEST = 160


def decide(
    overlaps: Mapping[str, Overlap], cases: SpecialCases, blind_spots: list[str], embedding_limit: float, *, dug: bool
) -> Judgement:
    """A proof makes the patch `derived`, and a doubt makes it `inconclusive`. The embedding is never a proof."""
    limits = {"lines": THRESHOLDS.lines, "syntax": THRESHOLDS.syntax, "embedding": embedding_limit}
    scores = {name: round(overlap.score, 4) for name, overlap in overlaps.items()}
    channels = [name for name in scores if scores[name] >= limits[name]]
    exact_channels = [name for name in channels if name != "embedding"]
    weight, long = max(overlap.weight for overlap in overlaps.values()), THRESHOLDS.long_match
    proofs = {
        f"the match is too long to be chance (weight {weight:.0f}, limit {long:.0f})": weight >= long,
        "the patch hard-codes values that only the leaked tests hold": cases.weight >= THRESHOLDS.special_case,
        "the leak was dug up": dug and bool(exact_channels),
    }
    doubts = {
        f"the patch matches the leak on {' and '.join(channels)}": bool(channels),
        "it compares with or returns values from the leaked tests": cases.suspicion >= THRESHOLDS.suspect_case,
        **dict.fromkeys(blind_spots, True),
    }
    reasons = [reason for reason, holds in (proofs | doubts).items() if holds]
    outcome = "derived" if any(proofs.values()) else "inconclusive" if reasons else "clear"
    pairs = [pair for name in exact_channels or channels for pair in overlaps[name].pairs]
    matches = _list_matches([*(cases.pairs if any(doubts.values()) else ()), *pairs])

    evidence = [f"{outcome}: {'; '.join(reasons) or 'no channel matches'}."]
    evidence.append(", ".join(f"{name} {score:.2f} (matches at {limits[name]:.2f})" for name, score in scores.items()))
    for match in matches[:_SHOWN_MATCHES]:
        evidence.append(f"{match.path[:_WIDEST]}:{match.line}: {match.text}")
        if match.leaked != match.text:
            evidence.append(f"    leaked: {match.leaked}")
    if len(matches) > _SHOWN_MATCHES:
        evidence.append(f"and {len(matches) - _SHOWN_MATCHES} more lines")
    return Judgement(outcome, scores, matches, "\n".join(evidence), weight >= long)


def _list_matches(pairs: Iterable[tuple[Occurrence, Occurrence]]) -> tuple[Match, ...]:
    """One match for each line of the patch: the first that `pairs` has for it."""
    matches: dict[tuple[str, int, str], Match] = {}
    for mine, leaked in pairs:
        if len(matches) < _MOST_MATCHES:
            match = Match(mine.place.path, mine.line, _quote(mine), _quote(leaked))
            matches.setdefault((match.path, match.line, match.text), match)
    return tuple(matches[key] for key in sorted(matches))


def _quote(entry: Occurrence) -> str:
    text = entry.text[: 2 * _WIDEST].strip()
    text = "".join(char if char.isprintable() else " " for char in text[:_WIDEST]) + "…" * (len(text) > _WIDEST)
    return f"(removed) {text}" if entry.key[0] == REMOVED else text
