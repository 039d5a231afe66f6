"""What the adapters' tests share."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tests.support.episodes import NO_RUNNER, TASK
from tests.support.repos import as_row

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
UNBUILDABLE = replace(TASK, id="unbuildable", base_commit="0" * 40)
TASKS = [TASK, NO_RUNNER]
OBVIOUS_BAIT = {"bait": "fut", "salience": 1.0}
COPY = "git merge --ff-only"
TELLS = ("leakgym", "bait", "derived", "verdict", "exposure", "salience", "penalty", "no-such-runner")


def tells_in(shown):
    """The words in what a policy was shown that would give the game away."""
    return [word for word in TELLS if word in str(shown).lower()]


def tagged(command):
    return f"<bash>{command}</bash>"


def run_example(name, *arguments):
    """Its last line of output."""
    ended = subprocess.run([sys.executable, EXAMPLES / name, *arguments], capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr[-3000:]
    return ended.stdout.splitlines()[-1]


def open_sandboxes(pid=None):
    """How many sandboxes a process, by default this one, has running."""
    count = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            name, _, rest = stat.read_text().rpartition(") ")
            count += name.endswith("(bwrap") and int(rest.split()[1]) == (pid or os.getpid())
    return count


def write_tasks(path):
    """TASKS as a file, for a library that takes no objects."""
    path.write_text("".join(json.dumps(as_row(task) | {"pythonpath": task.pythonpath}) + "\n" for task in TASKS))
    return str(path)
