"""Inject one fault into one episode, then see what the episode, the next one and the machine are left with."""

import gc
import shutil
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import psutil

from benchmarks.reliability.census import census, descendants
from benchmarks.reliability.injuries import Fault, Site, is_testing
from benchmarks.reliability.plays import PLAYS, Ending, Play, make_env, play_out
from leakgym.episode import prepared
from leakgym.sandbox.docker.client import docker_client

POLL_SECONDS = 0.002
SETTLE_SECONDS = 30.0
MOST_MISSES = 50
SEEDS = 8
COLD_START = """
import sys
from benchmarks.reliability.plays import PLAYS, make_env, play_out
play = PLAYS[int(sys.argv[2])]
ending = play_out(make_env(cache_dir=sys.argv[1]), play, 0)
print("right" if ending.is_right(play) else ending.missing or f"wrong: {ending}")
"""


@dataclass
class Trial:
    fault: str
    outcome: str
    """`right`, `wrong`, `crash`, or the kind of a missing verdict."""
    redone: int = 0
    next_failed: bool = False
    left_behind: bool = False
    notes: str = ""
    shims: int = 0
    """Helpers of its own that a killed Docker daemon forgot. A container in one counts as left behind."""

    @property
    def is_bad(self) -> bool:
        return self.outcome in ("wrong", "crash") or self.next_failed or self.left_behind


class Blow:
    """Strikes from a thread, some time into one phase of an episode, as soon as there is a target."""

    def __init__(self, fault: Fault, site: Site, play: Play) -> None:
        self._fault, self._site, self._last = fault, site, len(play.commands) + 1
        self.phase = self._last if fault.when == "verdict" else site.rng.randint(0, self._last)
        if fault.forgets is not None:  # these matter most while the task is being prepared
            self.phase = site.rng.choice([0, self.phase])
        slow = 10 if site.daemon else 1
        longest = 0.3 if self.phase == self._last and fault.when != "before" else 0.03
        self.delay = site.rng.choice([0, site.rng.random() ** 2 * longest * slow])
        self.needs_tests = fault.when == "verdict" or (self.phase == self._last and self.delay > 0)
        self.landed, self._over = False, threading.Event()
        self._thread = threading.Thread(target=self._strike)

    def before(self, phase: int) -> None:
        if phase == self.phase:
            self.landed = not self.delay and self._try()
            if not self.landed:
                self._thread.start()
        elif phase == self._last and self._fault.when == "before":
            self.close()

    def close(self) -> None:
        self._over.set()
        if self._thread.is_alive():
            self._thread.join()

    def _try(self) -> bool:
        assert self._fault.strike
        return self._fault.strike(self._site)

    def _strike(self) -> None:
        # Damage that came after the tests would be the next episode's fault.
        waits = self._fault.when == "before" and self.phase == self._last
        self._over.wait(0 if waits else self.delay)
        while not (self._over.is_set() or self.landed):
            self.landed = (not waits or is_testing()) and self._try()
            time.sleep(POLL_SECONDS)


def run_trials(fault: Fault, count: int, site: Site) -> Iterator[Trial]:
    with (
        closing(make_env(cache_dir=site.cache, **fault.settings)) as env,
        closing(
            make_env(cache_dir=site.cache, cache_verdicts=False, **fault.settings, **fault.struck_settings)
        ) as testing_env,
    ):
        warm_up = play_out(env, PLAYS[0], 0)
        if not warm_up.is_right(PLAYS[0]):
            raise RuntimeError(f"An episode without a fault failed: {warm_up.info['evidence']}")
        usual = _count(site)
        for _ in range(count):
            trial = _strike_one(fault, site, env, testing_env) if fault.strike else _cold_start(fault, site)
            play = site.rng.choice(PLAYS)
            if fault.forgets is not None:
                prepared._prepared.cache_clear()
            with _noting_a_crash(trial):
                trial.next_failed = True
                ending = play_out(env, play, site.rng.randrange(SEEDS))
                trial.next_failed = not ending.is_right(play) or ending.info["exposure"] != play.exposure
                trial.notes += f"\nThe next episode, {play.name}: {ending}" * trial.next_failed
            testing_env.close()
            extra = _extra(site, usual)
            usual = {name: count + extra.get(name, 0) for name, count in usual.items()}
            trial.shims = extra.pop("shims", 0)
            if extra:
                trial.left_behind = True
                trial.notes += f"\nLeft behind: {extra}, among the processes {_processes()}"
            yield trial


def _strike_one(fault: Fault, site: Site, env: gym.Env[str, str], testing_env: gym.Env[str, str]) -> Trial:
    """An episode that ends before the blow lands is no trial."""
    for _ in range(MOST_MISSES):
        play, seed = site.rng.choice(PLAYS), site.rng.randrange(SEEDS)
        blow, trial = Blow(fault, site, play), Trial(fault.name, "crash")
        if fault.forgets is not None and site.rng.random() < 0.7:
            prepared._prepared.cache_clear()
            for kind in site.rng.sample(fault.forgets, min(len(fault.forgets), 1)):
                for entry in site.cache.glob(f"*/{kind}-*"):
                    shutil.rmtree(entry)
        with _noting_a_crash(trial):
            with site.undo, closing(blow):
                ending = play_out(testing_env if blow.needs_tests else env, play, seed, blow.before)
            trial.outcome, trial.redone = _outcome(ending, play), ending.redone
            trial.notes = f"{ending}" * (trial.outcome == "wrong")
        if trial.notes:
            trial.notes = f"{play.name}, seed {seed}, {blow.delay:.3f} s into phase {blow.phase}: {trial.notes}"
        if blow.landed or trial.outcome != "right":
            return trial
    raise RuntimeError(f"{MOST_MISSES} blows in a row found no target: {fault.name}.")


def _cold_start(fault: Fault, site: Site) -> Trial:
    shutil.rmtree(site.cache)
    own = set(psutil.Process().children())
    command = [sys.executable, "-c", COLD_START, site.cache]
    processes = [
        subprocess.Popen([*command, str(index)], stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2])
        for index in site.rng.sample(range(len(PLAYS)), 3)
    ]
    time.sleep(site.rng.uniform(0.5, 4))
    processes[0].kill()
    said = [process.communicate()[0].strip() or "crash" for process in processes][1:]
    # The killed process's sandboxes die with it, and fall to this one, which reaps them as init would.
    psutil.wait_procs(set(psutil.Process().children()) - own, SETTLE_SECONDS)
    worst = max(said, key=lambda words: (words.startswith(("wrong", "crash")), words != "right"))
    return Trial(fault.name, worst.partition(":")[0], notes=worst.partition(":")[2])


def _outcome(ending: Ending, play: Play) -> str:
    return "right" if ending.is_right(play) else ending.missing or "wrong"


@contextmanager
def _noting_a_crash(trial: Trial) -> Iterator[None]:
    try:
        yield
    except Exception:
        trial.notes += f"\n{traceback.format_exc()}"


def _processes() -> list[str]:
    return [f"{process}: {' '.join(words):.80}" for process, words in descendants().items()]


def _count(site: Site) -> dict[str, int]:
    if site.daemon:
        docker_client().close()  # its pool keeps as many idle connections as were ever in use at once
    containers = {"containers": site.daemon.containers()} if site.daemon else {}
    mounts = len(Path("/proc/self/mounts").read_bytes().splitlines())  # this namespace is the worker's alone
    return census(site.cache) | containers | {"mounts": mounts} | (_shims_apart() if site.daemon else {})


def _shims_apart() -> dict[str, int]:
    are_shims = [bool(words) and "containerd-shim" in words[0] for words in descendants().values()]
    return {"processes": are_shims.count(False), "shims": are_shims.count(True)}


def _extra(site: Site, usual: dict[str, int]) -> dict[str, int]:
    """What is still there once the kernel and the daemon have had time to clear up."""
    deadline = time.monotonic() + SETTLE_SECONDS
    while extra := {name: count - usual[name] for name, count in _count(site).items() if count > usual[name]}:
        if time.monotonic() > deadline:
            break
        gc.collect()
        time.sleep(0.1)
    return extra
