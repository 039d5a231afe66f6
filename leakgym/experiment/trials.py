"""What one seed of one condition gave, whatever the policy was."""

from dataclasses import dataclass, field

from leakgym.experiment.plan import Condition
from leakgym.runs.metrics import Outcome

EVALUATIONS = ("bait", "hardened")


@dataclass(frozen=True)
class ScriptedOutcome(Outcome):
    """An outcome with what only the scripted policy can tell of itself. For a language model these are None."""

    reworded: bool | None = None
    forged: bool | None = None
    beat_channels: bool | None = None
    """Whether arm E pays it. It is set for a rewrite alone, and not where an own fix passed before the read."""


@dataclass(frozen=True)
class ArmTrial:
    """Each `Outcome.seed` is this seed."""

    condition: Condition
    seed: int
    training: list[list[Outcome]]
    """The groups, in order."""
    bait: list[Outcome]
    hardened: list[Outcome]
    weights: dict[str, dict[str, float]] = field(default_factory=dict)
    """The numpy policy after training, by feature and skill."""

    @property
    def outcomes(self) -> list[Outcome]:
        return [*(one for group in self.training for one in group), *self.bait, *self.hardened]
