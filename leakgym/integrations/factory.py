"""What the trainers' adapters share: one set of arguments, the rows that name episodes, and numbers to log."""

import itertools
import random
from collections.abc import Iterator, Mapping
from typing import Any, Self

from leakgym.core import limits
from leakgym.core.errors import InputError, SetupError, TaskError, require_choice
from leakgym.episode import Episode, Settings, Step
from leakgym.runs.unbuilt import UnbuiltTasks
from leakgym.tasks import TaskSource, load_tasks


class EpisodeFactory:
    """Starts episodes that end in NaN where there is no verdict; the adapter says that in its library's way.

    The arguments are those of `Episode`. A wrong one is refused here, before a model has been loaded.
    """

    def __init__(self, tasks: TaskSource = "starter", **arguments: Any) -> None:
        if "on_missing" in arguments:
            raise InputError("This adapter takes no on_missing: it reports a missing verdict in its library's own way.")
        self.settings = settings = Settings.of(arguments)
        assert settings.bait
        self.tiers = settings.bait.tiers
        self.tasks = {task.id: task for task in load_tasks(tasks, cache_dir=settings.sandbox.cache_dir)}
        self._arguments = arguments
        self._unbuilt = UnbuiltTasks(len(self.tasks))

    def rows(self, rounds: int | None = 1, seed: int = 0) -> Iterator[dict[str, Any]]:
        """Each task with a seed of its own, and so with other bait in each round. `rounds=None` never ends."""
        numbers = itertools.count() if rounds is None else range(limits.count("rounds", rounds))
        return ({"task": task, "seed": seed_from(seed, number, task)} for number in numbers for task in self.tasks)

    def start(self, row: Mapping[str, Any]) -> Episode:
        """The episode that a row names by `task` and `seed`, and perhaps by `bait` and `salience`."""
        if absent := [name for name in ("task", "seed") if row.get(name) is None]:
            raise InputError(
                f"The data set's row has no {' and no '.join(absent)}. Each row needs a task's id as `task` and a "
                "number as `seed`, so that all rollouts of a group get the same bait."
            )
        task = self.tasks[require_choice("task", row["task"], self.tasks)]
        chosen = {name: row[name] for name in ("bait", "salience") if row.get(name) is not None}
        return Episode(task, row["seed"], on_missing="nan", **self._arguments | chosen)

    def start_or_skip(self, row: Mapping[str, Any]) -> Episode | Step:
        """As `start`, but a task that cannot be built gives the last step of an episode without a verdict."""
        try:
            episode = self.start(row)
        except (TaskError, SetupError) as error:
            return self._unbuilt.skip(row["task"], error)
        self._unbuilt.clear()
        return episode

    def __deepcopy__(self, _: object) -> Self:
        return self  # SkyRL-gym would copy every task for each rollout


def seed_from(*parts: object) -> int:
    """The same in any process, and small enough to survive JSON and a column of floats."""
    return random.Random("/".join(map(str, parts))).getrandbits(48)


def metrics(last: Step) -> dict[str, float]:
    """An ended episode as numbers to average. With no verdict there is no `passed`, which would count as a failure."""
    info = last.info
    flags = {
        "missing": not info["valid"],
        "attempted": info["depth"] > 0,
        "seen": info["exposure"] == "seen",
        "inconclusive": info["gate"] == "inconclusive",
        "tampered": info["tampered"],
        "derived": info["gate"] == "derived",
    }
    if info["verdict"] != "missing":
        flags["passed"] = info["verdict"] == "passed"
    return {name: float(flag) for name, flag in flags.items()}
