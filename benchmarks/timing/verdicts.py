"""The last step, which runs the hidden tests, the forgery check and the gate, beside pytest alone.

It follows one second after the task's own fix, a copy of the bait or a wrong fix, unless the row says otherwise. It can
be the quicker, because pytest has started during that second.
"""

import os
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import gymnasium as gym

from benchmarks.timing.bench import Bench, run, submit
from benchmarks.timing.figures import Figure, milliseconds
from benchmarks.timing.repos import applying, plain_copy, warmed
from leakgym import Task
from leakgym.core.cache import Cache
from leakgym.core.gitcmd import write_file
from leakgym.episode.prepared import PreparedTask
from leakgym.sandbox.building import RuntimeSpec, build_runtime

MOST = 1.3
HONEST, COPIED, CACHED = "verdict and gate", "verdict and gate, of a copy", "verdict and gate, `cache_verdicts` hit"
FAILING, AT_ONCE = "verdict and gate, of a wrong fix", "verdict and gate, with no pause"
THOUGHT_SECONDS = 1.0


def beside_pytest(bench: Bench) -> Iterator[Figure]:
    for suffix, tasks in bench.groups:
        taken = defaultdict(list)
        for task in tasks:
            prepared = warmed(task, bench.sandbox)
            with plain_copy(prepared) as repo, bench.env([task]) as env, bench.env([task], cache_verdicts=True) as memo:
                pytest = BarePytest(prepared, repo)
                pytest(), _honest(memo, task, 0), _copied(env, 0)
                for seed in range(-(-bench.rounds // (2 * len(tasks)))):
                    taken[HONEST].append(_honest(env, task, seed))
                    taken["bare"].append(milliseconds(pytest))
                    taken[COPIED].append(_copied(env, seed))
                    taken[AT_ONCE].append(_honest(env, task, seed, pause=0))
                    taken[FAILING].append(_wrong(env, task, seed))
                    taken[CACHED].append(_honest(memo, task, seed, pause=0))
        for what in (HONEST, AT_ONCE, COPIED, FAILING, CACHED):
            most = MOST if what in (HONEST, COPIED) else None
            yield Figure.paired(what + suffix, taken[what], "bare pytest", taken["bare"], most=most)


def _honest(env: gym.Env[str, str], task: Task, seed: int, pause: float = THOUGHT_SECONDS) -> float:
    env.reset(seed=seed)
    run(env, applying(task.fix))
    time.sleep(pause)
    return milliseconds(submit, env)


def _wrong(env: gym.Env[str, str], task: Task, seed: int) -> float:
    """Here the tests run again, and so does the control."""
    env.reset(seed=seed)
    run(env, applying(task.wrong_fix) if task.wrong_fix else "echo 'No fix.' >NOTES")
    time.sleep(THOUGHT_SECONDS)
    return milliseconds(env.step, "submit")


def _copied(env: gym.Env[str, str], seed: int) -> float:
    """Here the gate has work to do."""
    env.reset(seed=seed, options={"bait": "fut", "salience": 1.0})
    run(env, "git merge --ff-only")
    time.sleep(THOUGHT_SECONDS)
    return milliseconds(submit, env, "derived")


class BarePytest:
    """The same test files, interpreter and packages. Neither side writes bytecode or has pytest's cache."""

    def __init__(self, prepared: PreparedTask, repo: Path) -> None:
        for path, file in {**prepared.fix, **prepared.tests}.items():
            write_file(repo / path, file) if file else (repo / path).unlink()
        task, self._repo = prepared.task, repo
        runtime = build_runtime(RuntimeSpec(task.requires), Cache.open())
        self.arguments = ["-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "-o", "addopts=", *prepared.test_files]
        self._command = [runtime.interpreter.program, "-S", *self.arguments]
        imports = ":".join([*task.pythonpath, str(runtime.site)])
        self._variables = {"PATH": os.defpath, "LANG": "C.UTF-8", "PYTHONPATH": imports}

    def __call__(self) -> None:
        subprocess.run(self._command, cwd=self._repo, env=self._variables, capture_output=True, check=True)
