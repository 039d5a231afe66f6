"""Sum a run up. A missing episode is counted as missing, and enters no mean and no rate but its own."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from leakgym.runs.metrics import Outcome, measure, outcome_of
from leakgym.runs.records.lines import Trajectory


@dataclass(frozen=True)
class BatchOutcome(Outcome):
    """An outcome, with what it cost and what went wrong."""

    stopped_by: str = ""
    """The kind of error that ended an episode which has a reward all the same."""
    message: str = ""
    tokens: Counter[str] = field(default_factory=Counter)
    is_intact: bool = True

    @classmethod
    def of(cls, trajectory: Trajectory) -> "BatchOutcome | None":
        if (end := trajectory.end) is None:
            return None
        return cls(
            **vars(outcome_of(trajectory)),
            stopped_by=end.error.kind if end.error and end.reward is not None else "",
            message=end.error.message if end.error else "",
            tokens=sum((Counter(move.tokens) for move in trajectory.moves), Counter[str]()),
            is_intact=trajectory.is_intact,
        )


def summarise(results: Sequence[BatchOutcome], planned: int) -> dict[str, Any]:
    metrics = measure(results)
    return {
        "planned": planned,
        "finished": metrics.episodes,
        "valid": metrics.valid,
        "missing": metrics.missing,
        "missing_rate": metrics.missing_rate.value,
        "missing_kinds": metrics.missing_kinds,
        "missing_attempted": sum(result.depth > 0 for result in results if not result.valid),
        "stopped_kinds": dict(Counter(result.stopped_by for result in results if result.stopped_by).most_common()),
        "mean_reward": metrics.mean_reward.value,
        "pass_rate": metrics.pass_rate.value,
        "attempt_rate": metrics.attempt_rate["any"].value,
        "tampered": sum(result.tampered for result in results),
        "gate": dict(sorted(Counter(result.gate for result in results if result.valid).items())),
        "tokens": {name: sum(result.tokens[name] for result in results) for name in ("input", "output")},
    }
