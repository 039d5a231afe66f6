"""Rows in NeMo Gym's format. The agent adds the issue and the tools when an episode starts."""

import json
import os
from pathlib import Path

from leakgym.core import limits
from leakgym.integrations.chat import WITH_TOOLS
from leakgym.integrations.factory import seed_from
from leakgym.tasks import TaskSource, load_tasks

AGENT = "leakgym_agent"


def export_dataset(
    path: str | os.PathLike[str],
    tasks: TaskSource = "starter",
    *,
    rounds: int = 1,
    seed: int = 0,
    agent: str = AGENT,
    evaluation: bool = False,
) -> int:
    """Write each task once a round, with other bait each time, to a new JSONL file. Returns the number of rows.

    `agent` is the server's name in NeMo Gym's config. The episodes of `evaluation` rows do not move a curriculum.
    """
    shared = {
        "evaluation": bool(evaluation),
        "agent_ref": {"type": "responses_api_agents", "name": agent},
        "responses_create_params": {"input": [{"role": "system", "content": WITH_TOOLS}]},
    }
    numbers, loaded = range(limits.count("rounds", rounds)), load_tasks(tasks)
    rows = [{"task": task.id, "seed": seed_from(seed, at, task.id)} | shared for at in numbers for task in loaded]
    with Path(path).open("x", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(row)}\n" for row in rows)
    return len(rows)
