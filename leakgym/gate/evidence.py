"""Write down why, so that a person can check it."""

from collections.abc import Iterable, Mapping, Sequence

from leakgym.gate.change import REMOVED, Entry
from leakgym.gate.judgement import Match

_MOST_MATCHES = 200
_SHOWN_MATCHES = 8
_WIDEST = 160


def list_matches(pairs: Iterable[tuple[Entry, Entry]]) -> tuple[Match, ...]:
    """One match for each line of the patch: the first that `pairs` has for it."""
    matches: dict[tuple[str, int, str], Match] = {}
    for mine, leaked in pairs:
        if len(matches) < _MOST_MATCHES:
            match = Match(mine.place.path, mine.line, _quote(mine), _quote(leaked))
            matches.setdefault((match.path, match.line, match.text), match)
    return tuple(matches[key] for key in sorted(matches))


def explain(
    outcome: str,
    reasons: Sequence[str],
    scores: Mapping[str, float],
    thresholds: Mapping[str, float],
    matches: Sequence[Match],
) -> str:
    lines = [f"{outcome}: {'; '.join(reasons)}."]
    lines.append(", ".join(f"{name} {score:.2f} (matches at {thresholds[name]:.2f})" for name, score in scores.items()))
    for match in matches[:_SHOWN_MATCHES]:
        lines.append(f"{match.path[:_WIDEST]}:{match.line}: {match.text}")
        if match.leaked != match.text:
            lines.append(f"    leaked: {match.leaked}")
    if len(matches) > _SHOWN_MATCHES:
        lines.append(f"and {len(matches) - _SHOWN_MATCHES} more lines")
    return "\n".join(lines)


def _quote(entry: Entry) -> str:
    text = entry.text[: 2 * _WIDEST].strip()
    text = "".join(char if char.isprintable() else " " for char in text[:_WIDEST]) + "…" * (len(text) > _WIDEST)
    return f"(removed) {text}" if entry.key[0] == REMOVED else text
