"""Write tasks as Harbor task folders, with a job file that names the environment and the verifier."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from leakgym.core.errors import InputError, require_choice
from leakgym.core.extras import needs_extra
from leakgym.core.files import valid_text
from leakgym.integrations.factory import EpisodeFactory
from leakgym.integrations.harbor.folders import new_folder, write_files
from leakgym.integrations.harbor.plugins import ENVIRONMENT, VERIFIER
from leakgym.integrations.harbor.recipe import ARGUMENTS, NAME, Recipe
from leakgym.runs.records.folder import episode_name
from leakgym.sandbox.base import MOST_PROCESSES
from leakgym.tasks import TaskSource

with needs_extra("harbor"):
    from harbor.models.task.config import TaskConfig

JOB = "job.json"
START_SECONDS = 3600.0
# The fix, the patch, a control run and the patch again may each take the whole limit.
MOST_TEST_RUNS = 6
# As process 1, `sleep` ignores the agent's signals, so the agent cannot end the container to escape a verdict.
COMPOSE = f"""services:
  main:
    command: [sleep, infinity]
    pull_policy: never
    pids_limit: {MOST_PROCESSES}
    stop_grace_period: 0s
"""
NO_NETWORK = "    network_mode: none\n"
SOLVE = '#!/bin/bash\ngit apply "$(dirname "$0")/fix.patch"\n'
NO_REWARD = f"""#!/bin/bash
# A script in the agent's container cannot tell what was read there, so this one writes no reward.
echo "Run this task with: --env {ENVIRONMENT} --verifier {VERIFIER}" >&2
exit 2
"""


def export_tasks(
    folder: str | os.PathLike[str],
    tasks: TaskSource = "starter",
    *,
    rounds: int = 1,
    seed: int = 0,
    network: bool = False,
    **arguments: Any,
) -> Path:
    """Write each task `rounds` times, with other bait, under `folder`/tasks. Returns the file for `harbor run -c`.

    `arguments` are those of `Episode` for bait, gate and verifier. `network` leaves the network to Harbor.
    """
    folder = Path(folder).expanduser().absolute()
    arguments = {require_choice("argument", name, ARGUMENTS): _storable(name, arguments[name]) for name in arguments}
    factory = EpisodeFactory(tasks, sandbox="docker", **arguments)
    job = {
        "datasets": [{"path": str(folder / "tasks")}],
        "environment": {"import_path": ENVIRONMENT},
        "verifier": {"import_path": VERIFIER},
    }
    with new_folder(folder) as partial:
        for row in factory.rows(rounds, seed):
            recipe = Recipe(factory.tasks[row["task"]], row["seed"], arguments)
            write_files(partial / "tasks" / episode_name(row["task"], row["seed"]), _task_files(recipe, network))
        write_files(partial, {JOB: f"{json.dumps(job, indent=2)}\n"})
    return folder / JOB


def _task_files(recipe: Recipe, network: bool) -> dict[str, str]:
    prepared, settings = recipe.prepare(), recipe.settings
    task = prepared.task
    config = TaskConfig(
        metadata={"difficulty": task.difficulty} if task.difficulty else {},
        agent={"timeout_sec": settings.limit("max_steps", task) * settings.limit("step_timeout", task)},
        verifier={"timeout_sec": MOST_TEST_RUNS * settings.limit("verdict_timeout", task) + START_SECONDS},
        environment={
            "docker_image": recipe.image_name,
            "workdir": task.workdir,
            "memory_mb": settings.limit("memory", task) >> 20,
            "build_timeout_sec": START_SECONDS,
        },
    )
    return {
        NAME: recipe.text(),
        "task.toml": config.model_dump_toml(),
        "instruction.md": valid_text(task.issue),
        "environment/docker-compose.yaml": COMPOSE + ("" if network else NO_NETWORK),
        "solution/solve.sh": SOLVE,
        "solution/fix.patch": task.fix,
        "tests/test.sh": NO_REWARD,
    }


def _storable(name: str, value: object) -> object:
    """Harbor reads the arguments back in another process, which may start in another folder."""
    is_path = isinstance(value, Path) or name == "cache_dir" or (name == "embedder" and os.path.isdir(str(value)))
    if is_path and isinstance(value, str | os.PathLike):
        return os.path.abspath(os.path.expanduser(value))
    if name == "bait" and isinstance(value, Iterable) and not isinstance(value, str):
        value = list(value)
    try:
        json.dumps(value)
    except TypeError:
        raise InputError(
            f"{name} is stored with each task, so it must be text or a number, not {value!r:.80}."
        ) from None
    return value
