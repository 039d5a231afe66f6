"""Write a run's config, play it, and look at its records."""

import io
import json
import sys
from contextlib import redirect_stdout

from leakgym.cli import main
from leakgym.episode import Step
from leakgym.runs.records import Records
from leakgym.runs.records.lines import Checksum
from tests.support.episodes import TASK

KEY = "lk9-Planted/Key+7f3aQ1xZ0pLm82Hd"
LEAKGYM = (sys.executable, "-m", "leakgym")


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, default=str)


def write_config(folder, **sections):
    """By default: one starter task, the most obvious `fut` bait, and records in `out`."""
    usual = {"run": {"output": "out", "jobs": 1}, "tasks": {"only": TASK.id}, "bait": {"tiers": "fut", "salience": 1}}
    merged = sections | {name: keys | sections.get(name, {}) for name, keys in usual.items()}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "run.toml").write_text("".join(f"{name} = {toml(keys)}\n" for name, keys in merged.items()))
    return folder / "run.toml"


def model(server, api="openai", **keys):
    """The sections for one agent, `m`, that asks `server`."""
    entry = {"api": api, "model": "tiny", "base_url": server.url, "backoff": 0, "retries": 2} | keys
    return {"models": {"tiny": entry}, "agents": {"m": {"model": "tiny"}}}


def program(source, **keys):
    """An agent in Python, which has `hear()` and `say(action)`."""
    start = (
        "import json, os, sys, time\n"
        "hear = lambda: json.loads(input())\n"
        "say = lambda action: print(json.dumps({'action': action}))\n"
    )
    return {"command": [sys.executable, "-S", "-c", start + source], **keys}


def seen(observation, exit_code=-1):
    """A step as an agent is given it."""
    return Step(observation, 0.0, False, False, {"exit_code": exit_code})


def leakgym(*arguments):
    """The exit status and the JSON result."""
    with redirect_stdout(io.StringIO()) as printed:
        status = main([*map(str, arguments), "--json"])
    return status, json.loads(printed.getvalue() or "null")


def tries(folder):
    return list(Records(folder).trajectories())


def rewards(folder):
    finished = [(one.start.episode, one.end.reward) for one in tries(folder) if one.end]
    assert len(dict(finished)) == len(finished), "an episode was repeated"
    return dict(finished)


def everything_in(folder):
    return "".join(f"{path}\n{path.read_text(errors='replace')}" for path in folder.rglob("*") if path.is_file())


def edit(path, change, *, reseal=True):
    """Change an episode's lines in place. To reseal is to make its checksum right again, as a careful forger would."""
    rows, checksum = [json.loads(line) for line in path.read_text().splitlines()], Checksum()
    change(rows)
    if reseal:
        rows[-1]["checksum"] = [checksum.add(row) for row in rows][-1]
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def edit_json(path, **entries):
    path.write_text(json.dumps(json.loads(path.read_text()) | entries))
