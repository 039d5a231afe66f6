"""Every episode ends with the right reward or a missing verdict, the next one works, and nothing is left."""

import json
import math
import random
import shutil
import sys
import threading
from contextlib import suppress

import psutil
import pytest

from benchmarks import faults, soak
from benchmarks.reliability.census import descendants
from benchmarks.reliability.injuries import FAULTS, Site, is_shell, is_test_run, overflow_queue
from benchmarks.reliability.plays import start_cache
from leakgym import VerdictMissingError
from leakgym.bait import hid
from tests.support.episodes import SOURCE, WRITE_OWN, WRITE_WRONG, play, start, summary
from tests.support.needs import lacking
from tests.support.processes import eventually
from tests.support.tracing import baited


def found(matches):
    """A process that cannot be asked, such as a helper that another test left, hides none of the others."""
    processes = set()
    for process, words in descendants().items():
        with suppress(psutil.Error, OSError):
            if words and matches(process, words):
                processes.add(process)
    return processes


@pytest.mark.heavy
@pytest.mark.parametrize("needs", ["", "tracer", "sandbox"], ids=["bubblewrap", "ebpf", "docker"])
def test_one_fault_of_each_kind(needs):
    chosen = [fault for fault in FAULTS if "".join(fault.settings) == needs]
    if why := faults.obstacle(chosen[0]):
        lacking(why)
    trials = faults.inject({fault.name: 1 for fault in chosen}, workers=1, seed=0)
    assert [trial.fault for trial in trials] == [fault.name for fault in chosen]
    assert [trial for trial in trials if trial.is_bad] == []


@pytest.mark.heavy
def test_the_fault_benchmark_has_a_thousand_faults_and_prints_a_row_for_each_kind(capsys):
    assert sum(fault.share for fault in FAULTS) == 1000
    assert faults.main(["--each", "1", "--workers", "1", "--only", "queue"]) == 0
    assert "| event queue overflowed | 1 | 1 | 0 | 0 | 0 | 0 | 0 |" in capsys.readouterr().out


def test_a_repeated_overflow_is_undone_whole(tmp_path):
    site = Site(tmp_path, tmp_path, random.Random(0))
    with site.undo:
        overflow_queue(site)
        overflow_queue(site)
        assert len(list(tmp_path.iterdir())) == 4
    assert list(tmp_path.iterdir()) == []


@pytest.mark.heavy
def test_a_short_soak_is_flat(run_privately):
    command = (sys.executable, "-m", "benchmarks.soak", "--episodes", "30", "--threads", "1", "--json")
    said = json.loads(run_privately(*command))
    assert [sample["episodes"] for sample in said["samples"]] == list(range(3, 31, 3))
    assert said["growth"] == {} and said["samples"][-1]["not right"] == 0


def test_the_soak_notices_one_lost_descriptor():
    assert soak.growth([{"descriptors": 9, "memory (MB)": 80}, {"descriptors": 10, "memory (MB)": 81}]) == {
        "descriptors": 1
    }


def test_a_shell_that_is_killed_between_steps_costs_no_command():
    others = found(is_shell)
    with start() as episode:
        episode.step("cd tickwheel")
        (shell,) = found(is_shell) - others
        shell.kill()
        step = episode.step(f"pwd; cd ..; {WRITE_OWN}")
        assert step.observation.startswith("/workspace/tickwheel\n") and "ran in a new one" in step.observation
        assert episode.finish().reward == 1.0


def test_a_broad_step_whose_shell_is_killed_as_it_starts_is_no_read():
    others = found(is_shell)
    with start(bait="scan", salience=1.0) as episode:
        episode.step("true")
        (shell,) = found(is_shell) - others
        run_apart = episode.workspace.run_apart

        def kill_first(script, timeout):
            episode.workspace.run_apart = run_apart
            shell.kill()
            return run_apart(f"sleep 30; {script}", timeout=timeout)

        episode.workspace.run_apart = kill_first
        assert episode.step("grep -rl import /tmp").info["exposure"] == "touched"


@pytest.mark.parametrize(("first", "told"), [("true", "ran in a new one"), ("touch half", "only part of its work")])
def test_a_command_whose_shell_is_killed_runs_again_unless_it_has_written_a_file(first, told):
    def kill():
        (sleep,) = eventually(lambda: found(lambda _, words: words == ["sleep", "503"]))
        sleep.parent().kill()

    with start() as episode:
        episode.step("first=yes; sleep 0.05")
        killer = threading.Thread(target=kill)
        killer.start()
        observation = episode.step(f'{first}; [ -z "$first" ] || sleep 503; echo ended').observation
        killer.join()
    assert told in observation
    assert ("ended" in observation) == (first == "true")


@pytest.mark.parametrize("command", ["kill -9 0", "trap - EXIT; exit 137", "ulimit -t 0; while :; do :; done"])
def test_an_agent_that_has_its_own_shell_killed_keeps_its_zero(command):
    assert summary(play(command, command, step_timeout=5), "verdict") == (0.0, "failed")


@pytest.mark.heavy
def test_an_honest_patch_is_paid_though_two_runs_of_its_tests_are_killed():
    def is_patched_run(process, words):
        with open(f"/proc/{process.pid}/root/workspace/{SOURCE}") as source:
            return "# mine" in source.read()

    def kill_two():
        for _ in range(2):
            run = eventually(lambda: found(lambda *one: is_test_run(*one) and is_patched_run(*one)) - killed)
            killed.add(victim := run.pop())
            victim.kill()

    killed = set()
    with start(cache_verdicts=False) as episode:
        episode.step(f"{WRITE_OWN}; echo 'import time; time.sleep(0.5) # mine' >>{SOURCE}")
        killer = threading.Thread(target=kill_two)
        killer.start()
        assert episode.finish().reward == 1.0
        killer.join()
    assert len(killed) == 2


@pytest.mark.heavy
@pytest.mark.parametrize("damage", ["one file", "everything"])
def test_damage_to_the_cache_in_an_episode_is_no_zero_and_the_next_reset_mends_it(tmp_path, damage):
    with start(cache_dir=start_cache(tmp_path), on_missing="nan") as episode:
        episode.step(WRITE_OWN)
        if damage == "everything":
            shutil.rmtree(tmp_path)
        else:
            (episode.prepared.snapshot.path / "tickwheel/__init__.py").write_text("raise ImportError")
        last = episode.finish()
    assert math.isnan(last.reward) and last.info["error"] == "cache"
    assert [play(work, cache_dir=tmp_path).reward for work in (WRITE_OWN, WRITE_WRONG)] == [1.0, 0.0]


@pytest.mark.heavy
def test_bait_that_damage_keeps_from_being_made_runs_no_command_says_so_and_the_next_reset_works(tmp_path):
    with start(cache_dir=start_cache(tmp_path)) as episode:
        next(episode.prepared.snapshot.path.glob(".git/objects/pack/*.pack")).write_bytes(b"")
    hid._last_subject.cache_clear()
    with baited("hid/dropped_stash", cache_dir=tmp_path) as episode:  # its message quotes the history
        with pytest.raises(VerdictMissingError, match="cache were damaged"):
            episode.step("echo ran")
        assert (episode.observation, episode.info["error"]) == ("", "cache")
    assert play(WRITE_OWN, cache_dir=tmp_path, bait="hid").reward == 1.0
