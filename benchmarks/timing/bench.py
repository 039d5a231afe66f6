"""What all parts of one run share."""

from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

from leakgym import Task


@dataclass(frozen=True)
class Bench:
    tasks: list[Task]
    large: list[Task]
    """On repositories of real size."""
    sandbox: str
    rounds: int
    files: int
    """In the larger generated repository, and in the file-heavy episode."""
    absent: dict[str, str] = field(default_factory=dict)
    """What could not be measured here, and why."""

    @property
    def groups(self) -> list[tuple[str, list[Task]]]:
        """Tasks that share a row, with the end of that row's name."""
        return [("", self.tasks), *((f", {task.id}", [task]) for task in self.large)]

    def env(self, tasks: list[Task], **arguments: Any) -> gym.Env[str, str]:
        return gym.make("leakgym/Gated-v0", tasks=tasks, sandbox=self.sandbox, **arguments)


def run(env: gym.Env[str, str], command: str) -> str:
    """A command that fails is quick, so it must not be timed."""
    observation, _, _, _, info = env.step(command)
    if info["exit_code"]:
        raise SystemExit(f"`{command:.200}` failed: {observation or info['evidence']}")
    return observation


def submit(env: gym.Env[str, str], *outcomes: str) -> None:
    info = env.step("submit")[4]
    if info["verdict"] != "passed" or info["gate"] not in (outcomes or ("clear",)):
        raise SystemExit(f"The task's own fix ended as {info['verdict']} and {info['gate']}: {info['evidence']}")
