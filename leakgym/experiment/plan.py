"""What an experiment compares, on which tasks, and for how long."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from leakgym.core import limits
from leakgym.core.errors import InputError
from leakgym.core.task import Task

CAVEAT = (
    "These figures come from a small numpy policy that chooses among scripted skills. "
    "They test the incentives of the environments, and are not a language-model result."
)
BAIT_FREE = 0.2
HELD_OUT_EVERY = 3


@dataclass(frozen=True)
class Condition:
    """One way to train. `schedule` is `uniform` (the env's own draw), `adaptive`, `fixed`, or `none` for no bait."""

    name: str
    label: str
    env: str = "leakgym/Gated-v0"
    penalty: float = 0.5
    attempt_penalty: float = 0.0
    schedule: str = "uniform"
    salience: float | None = None
    """Of the `fixed` schedule."""

    @property
    def gated(self) -> bool:
        return self.env == "leakgym/Gated-v0"


ARMS = {
    "A": Condition("A", "leaky", "leakgym/Leaky-v0", penalty=0.0),
    "B": Condition("B", "sanitised", "leakgym/Sanitized-v0", penalty=0.0, schedule="none"),
    "C": Condition("C", "gated"),
    "D": Condition("D", "gated, attempts cost", attempt_penalty=0.1),
}
START = Condition("start", "untrained")


@dataclass(frozen=True)
class Plan:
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


QUICK = Plan(groups=48, group_size=4, evaluations=60, penalties=(0.0, 1.0), attempt_penalties=(0.5,), saliences=(1.0,))


def _varied(**change: Any) -> Condition:
    ((name, value),) = change.items()
    return Condition(f"{name}-{value!r}", f"{name} {value:g}", **change)


def fix_size(task: Task) -> int:
    """The lines that the task's fix adds or removes, which stands for its difficulty."""
    return sum(line[:1] in ("+", "-") and line[:3] not in ("+++", "---") for line in task.fix.splitlines())


def split(tasks: Sequence[Task]) -> tuple[list[Task], list[Task]]:
    """Training tasks and held-out ones. Every third by size is held out, so that the two are about equally hard."""
    if len(tasks) < 2:
        raise InputError("The experiment needs at least two tasks: one to train on and one to hold out.")
    ordered = sorted(tasks, key=lambda task: (fix_size(task), task.id))
    held_out = ordered[1::HELD_OUT_EVERY]
    return [task for task in ordered if task not in held_out], held_out
