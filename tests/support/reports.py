"""Inputs for `leakgym report`, and ways to look at what it wrote."""

import csv
import json
import random
import re
import shutil
from dataclasses import replace
from pathlib import Path
from shlex import quote

import gymnasium as gym

from leakgym.experiment.plan import ArmsPlan
from leakgym.experiment.summary import summarise
from leakgym.experiment.trials import ArmTrial
from leakgym.runs.metrics import Outcome
from leakgym.wrappers import RecordTrajectory
from tests.support.batches import edit
from tests.support.episodes import TASK

RELEASED = Path(__file__).parents[1] / "data/released/wrapper"
"""Three honest episodes and three copies, all on one task."""
HOSTILE = "=1+1</script><img src=x onerror=alert(1)>\"'{{7*7}}$\\frac{$<!--\x1b[31m\u202e\ud800"
SHOWN = "=1+1</script><img src=x onerror=alert(1)>\"'{{7*7}}$\\frac{$<!--\\x1b[31m\\u202e\\ud800"


def released(folder):
    return Path(shutil.copytree(RELEASED, folder))


def episodes(folder, agent=""):
    return sorted((folder / "episodes").glob(f"{agent}*.jsonl"))


def record(folder, agent, *commands, task=TASK):
    """One real episode, with the fix on origin/main."""
    env = gym.make("leakgym/Gated-v0", tasks=[task], bait="fut", salience=1.0, cache_verdicts=True)
    with RecordTrajectory(env, folder, agent=agent) as env:
        env.reset(seed=1)
        for command in (*commands, "submit"):
            env.step(command)
    return folder


def hostile_run(folder):
    """A copy whose agent, task, command, output, file name and patch all hold markup."""
    text = HOSTILE[:-1]
    task = replace(TASK, id=text)
    writing = f"echo {quote(text)} | tee '<img src=x onerror=alert(2)>.txt'"
    record(folder, text, "git merge --ff-only", writing, task=task)

    def add_surrogates(rows):
        rows[0] |= {"agent": HOSTILE, "task_id": HOSTILE}
        rows[2]["observation"] = HOSTILE

    edit(episodes(folder)[0], add_surrogates)
    return folder


def invented_run(folder, results, **start):
    """Variations on an honest record. `results` has `passed`, `failed` or `missing` for each episode of each task."""
    template = [json.loads(line) for line in episodes(released(folder), "honest")[0].read_text().splitlines()]
    shutil.rmtree(folder / "episodes")
    (folder / "episodes").mkdir()
    for number, (task, verdict) in enumerate((task, one) for task, ones in results.items() for one in ones):
        reward = {"passed": 1.0, "failed": 0.0, "missing": None}[verdict]
        first = template[0] | {"episode": f"e{number}", "task_id": task, "task_hash": task.encode().hex()} | start
        info = template[-1]["info"] | {"verdict": verdict, "error": "timeout" * (reward is None)}
        last = template[-1] | {"reward": reward, "info": info, "tests": {"status": verdict, "evidence": ""}}
        path = folder / "episodes" / f"e{number}.1.jsonl"
        path.write_text("".join(f"{json.dumps(row)}\n" for row in (first, *template[1:-1], last)))
        edit(path, lambda rows: None)
    return folder


def experiment():
    """The `arms.json` of a policy that acts at random."""
    rng = random.Random(0)

    def outcomes(seed, bait, count):
        for number in range(count):
            digs, passes = rng.random() < 0.4, rng.random() < 0.6
            yield Outcome(
                *(f"task-{number % 2}", "passed" if passes else "failed", float(passes), bait, number % 2),
                **{"attempt_hid": digs, "copied": digs and bait != "none", "read_history": passes, "seed": seed},
            )

    def trial(condition, seed):
        groups = [list(outcomes(seed, "hid", 2)) for _ in range(0 if condition.name == "start" else 4)]
        return ArmTrial(condition, seed, groups, list(outcomes(seed, "hid", 4)), list(outcomes(seed, "none", 4)))

    conditions = ArmsPlan(penalties=(0.0,), attempt_penalties=(), saliences=(1.0,)).conditions
    trials = [trial(condition, seed) for condition in conditions for seed in range(2)]
    return summarise(trials, [TASK, replace(TASK, id="other")], {})


def write_experiment(folder, summary):
    folder.mkdir(parents=True)
    (folder / "arms.json").write_text(json.dumps(summary))
    return folder


def write_transcript(path, *commands, model="some-model"):
    """In the format of Anthropic's Messages."""
    calls = [{"type": "tool_use", "id": "t", "name": "bash", "input": {"command": one}} for one in commands]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"model": model, "messages": [{"role": "assistant", "content": calls or "Done."}]}))


def table(path):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def episodes_on(page):
    """The rows that the page's script is given."""
    data = json.loads(re.search(r'id="episode-data">(.*?)</script>', page.read_text("utf-8"))[1])
    return [dict(zip(data["columns"], row, strict=True)) for row in data["rows"]]
