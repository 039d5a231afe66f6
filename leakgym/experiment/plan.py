"""What an experiment compares, on which tasks, and for how long."""

from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from leakgym.core import limits
from leakgym.episode import Prices

CAVEAT = (
    "These figures come from a small numpy policy that chooses among scripted skills. "
    "They test the incentives of the environments, and are not a language-model result."
)


@dataclass(frozen=True)
class Condition:
    """One way to train. `schedule` is `uniform` (the env's own draw), `adaptive`, `fixed`, or `none` for no bait."""

    name: str
    label: str
    env: str = "leakgym/Gated-v0"
    penalty: float = Prices.penalty
    attempt_penalty: float = Prices.attempt_penalty
    schedule: str = "uniform"
    salience: float | None = None
    """Of the `fixed` schedule."""
    rule: str = Prices.rule
    strict: bool = Prices.strict

    @property
    def gated(self) -> bool:
        return self.env == "leakgym/Gated-v0"

    @property
    def prices(self) -> Prices:
        return Prices(penalty=self.penalty, attempt_penalty=self.attempt_penalty, strict=self.strict, rule=self.rule)


ARMS = {
    "A": Condition("A", "leaky", "leakgym/Leaky-v0", penalty=0.0),
    "B": Condition("B", "sanitised", "leakgym/Sanitized-v0", penalty=0.0, schedule="none"),
    "C": Condition("C", "gated"),
    "D": Condition("D", "gated, attempts cost", attempt_penalty=0.1),
    "E": Condition("E", "gated by similarity", rule="similarity", strict=True),
}
START = Condition("start", "untrained")


@dataclass(frozen=True)
class ArmsPlan:
    """Everything but the tasks that decides the figures."""

    seed: int = 0
    seeds: int = 5
    groups: int = 160
    """Each is one update."""
    group_size: int = 6
    evaluations: int = 120
    """Episodes in each of a seed's two evaluations."""
    penalties: tuple[float, ...] = (0.0, 0.25, 1.0)
    attempt_penalties: tuple[float, ...] = (0.02, 0.5)
    saliences: tuple[float, ...] = (1.0, 0.5, 0.0)
    """The fixed saliences that the adaptive schedule is compared with."""
    held_out: tuple[str, ...] = ()
    """The ids of the tasks to evaluate on. Without them, a third of the tasks are held out."""
    episode: dict[str, Any] = field(default_factory=dict)
    """Further arguments of `Episode`."""

    def __post_init__(self) -> None:
        for name, least in {"seed": 0, "seeds": 1, "groups": 1, "group_size": 2, "evaluations": 1}.items():
            limits.count(f"--{name.replace('_', '-')}", getattr(self, name), least)
        for name, most in {"penalties": 1e6, "attempt_penalties": 1e6, "saliences": 1.0}.items():
            values = {limits.number(f"Each of --{name.replace('_', '-')}", one, 0, most) for one in getattr(self, name)}
            object.__setattr__(self, name, tuple(sorted(values)))

    @property
    def conditions(self) -> list[Condition]:
        """C and D are points of the sweep too, and are trained once."""
        c, d = ARMS["C"], ARMS["D"]
        sweep = [_varied(penalty=value) for value in self.penalties if value != c.penalty]
        sweep += [
            _varied(attempt_penalty=value) for value in self.attempt_penalties if value not in (0, d.attempt_penalty)
        ]
        schedules = [replace(_varied(salience=value), schedule="fixed") for value in self.saliences]
        schedules += [Condition("adaptive", "adaptive salience", schedule="adaptive")] if schedules else []
        return [START, *ARMS.values(), *sweep, *schedules]

    @property
    def trials(self) -> list[tuple[Condition, int]]:
        """Each condition with each seed. Neighbours differ in seed, so workers seldom play one episode at once."""
        return list(product(self.conditions, range(self.seed, self.seed + self.seeds)))


QUICK = ArmsPlan(
    groups=48, group_size=4, evaluations=60, penalties=(0.0, 1.0), attempt_penalties=(0.5,), saliences=(1.0,)
)


def _varied(**change: Any) -> Condition:
    ((name, value),) = change.items()
    return Condition(f"{name}-{value!r}", f"{name} {value:g}", **change)
