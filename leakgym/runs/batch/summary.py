"""Sum a run up. A missing episode is counted as missing, and enters no mean and no rate but its own."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from leakgym.runs.records.lines import Trajectory


@dataclass(frozen=True)
class Result:
    """The little of a finished episode that a summary needs."""

    episode: str
    agent: str
    reward: float | None
    verdict: str
    gate: str
    attempted: bool
    error: str
    message: str
    tokens: Counter[str]
    is_intact: bool = True

    @classmethod
    def of(cls, trajectory: Trajectory) -> "Result | None":
        start, end = trajectory.start, trajectory.end
        if end is None:
            return None
        tokens = sum((Counter(move.tokens) for move in trajectory.moves), Counter[str]())
        verdict, gate, error = (str(end.info.get(key)) for key in ("verdict", "gate", "error"))
        message, attempted = end.error.message if end.error else "", bool(end.info.get("depth"))
        outcome = (end.reward, verdict, gate, attempted, error, message)
        return cls(start.episode, start.agent, *outcome, tokens, trajectory.is_intact)


def summarise(results: Sequence[Result], planned: int) -> dict[str, Any]:
    valid = [result for result in results if result.reward is not None]
    return {
        "planned": planned,
        "finished": len(results),
        "valid": len(valid),
        "missing": len(results) - len(valid),
        "missing_rate": _mean(result.reward is None for result in results),
        "missing_kinds": dict(Counter(result.error for result in results if result.reward is None).most_common()),
        "mean_reward": _mean(result.reward for result in results if result.reward is not None),
        "pass_rate": _mean(result.verdict == "passed" for result in valid if result.verdict != "missing"),
        "attempt_rate": _mean(result.attempted for result in valid),
        "gate": dict(sorted(Counter(result.gate for result in valid).items())),
        "tokens": {name: sum(result.tokens[name] for result in results) for name in ("input", "output")},
    }


def _mean(values: Iterable[float]) -> float | None:
    return fmean(listed) if (listed := list(values)) else None
