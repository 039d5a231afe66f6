"""Training with verl. This module writes the data set and needs no verl; `agent_loop` plays its rows."""

import os
from pathlib import Path

from leakgym.core.errors import InputError
from leakgym.core.extras import needs_extra
from leakgym.core.limits import count
from leakgym.integrations.chat import WITH_TOOLS
from leakgym.integrations.factory import seed_from
from leakgym.tasks import TaskSource, load_tasks


def export_dataset(path: str | os.PathLike[str], tasks: TaskSource = "starter", rounds: int = 1, seed: int = 0) -> int:
    """Write a Parquet row for each task and round, and return their number. The agent loop adds the issue."""
    with needs_extra("parquet"):
        import pyarrow.parquet

    ids = [task.id for task in load_tasks(tasks)]
    episodes = [(task, seed_from(seed, number, task)) for number in range(count("rounds", rounds)) for task in ids]
    shared = {"data_source": "leakgym", "agent_name": "leakgym", "prompt": [{"role": "system", "content": WITH_TOOLS}]}
    rows = [shared | {"extra_info": {"index": at, "task": one[0], "seed": one[1]}} for at, one in enumerate(episodes)]
    try:
        Path(path).expanduser().parent.mkdir(parents=True, exist_ok=True)
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error}. Name a file that you can write to.") from error
    return len(rows)
