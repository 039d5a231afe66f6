"""bpftrace starts once, ends with the trainer, and is missed when it fails."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import pytest

from leakgym import load_tasks
from leakgym.trace.ebpf import feed
from tests.support.episodes import TASK, WRITE_GOLD, WRITE_WRONG, summary
from tests.support.processes import eventually
from tests.support.tracing import exposure_after, leaked_blob, python

pytestmark = pytest.mark.heavy

TRAINER = """
import threading, leakgym
from leakgym.trace.ebpf.feed import shared_feed
starter = threading.Thread(target=shared_feed)
starter.start(), starter.join()
episode = leakgym.Episode("tickwheel-duration-junk", bait="scan", salience=1.0, tracer="ebpf")
print(episode.step("cat /tmp/*.patch").info["exposure"], shared_feed().process.pid, flush=True)
input()
"""


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_episodes_and_threads_share_one_bpftrace(watched):
    def play(_):
        watched("scan/tmp_patch").close()
        return feed.shared_feed().process.pid

    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(play, range(3)))) == 1


@pytest.mark.parametrize("killed", [True, False])
def test_bpftrace_outlives_the_thread_that_asked_for_it_but_not_the_trainer(tracer, killed):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", TRAINER], **pipes) as trainer:
        exposure, pid = trainer.stdout.readline().split()
        assert exposure == "seen" and Path(f"/proc/{pid}/comm").read_text() == "bpftrace\n"
        trainer.kill() if killed else trainer.communicate("\n")
    assert eventually(lambda: not is_running(pid))


def test_a_dead_bpftrace_is_a_lost_trace_and_the_next_episode_gets_a_new_one(watched):
    matching, failing, copying = (watched("scan/tmp_patch", on_missing="nan") for _ in range(3))
    dead = feed.shared_feed()
    dead.process.kill()
    assert eventually(lambda: dead.ended)
    matching.step(WRITE_GOLD), failing.step(WRITE_WRONG), copying.step("git apply /tmp/*.patch")
    assert summary(matching.finish(), "verdict", "error")[1:] == ("missing", "trace_lost")
    assert "bpftrace ended" in matching.info["evidence"]
    assert summary(failing.finish(), "verdict") == (0.0, "failed")
    assert summary(copying.finish(), "gate") == (-0.5, "derived")
    fresh = watched("scan/tmp_patch")
    fresh.step(WRITE_GOLD)
    assert summary(fresh.finish(), "exposure") == (1.0, "none")


def test_an_episode_that_starts_while_bpftrace_is_dying_gets_a_new_one(watched):
    dying = feed.shared_feed()
    dying.process.kill()
    assert feed.shared_feed() is not dying
    episode = watched("scan/tmp_patch")
    episode.step(WRITE_GOLD)
    assert summary(episode.finish(), "exposure") == (1.0, "none")


def test_dropped_events_are_a_lost_trace_for_the_episode_that_they_belong_to(watched, monkeypatch):
    filler, victim, bystander = watched("scan/tmp_patch"), watched("hid/buried_pack"), watched("hid/buried_pack")
    show, shared = f"git cat-file -p {leaked_blob(victim)}", feed.shared_feed()
    monkeypatch.setattr(feed, "REPORT_SECONDS", 5.0)
    filler.step("true")
    [watch] = filler.observer._monitor._tracer._watches.values()
    pin = f"taskset -c {min(os.sched_getaffinity(0))}"  # each processor has its own buffer
    opens = python("import glob\nfor file in glob.glob('/tmp/*.patch') * 1000: open(file).close()")
    shared.process.send_signal(signal.SIGSTOP)
    try:
        for _ in range(12):
            filler.workspace.run(f"{pin} {opens}", timeout=60)
            shared.order(feed.BpfOrder.REPORT, *watch)  # a new allowance
        victim.workspace.run(f"{pin} {show}", timeout=60)
    finally:
        shared.process.send_signal(signal.SIGCONT)
    assert exposure_after(victim, "true") == "seen"
    assert "dropped events" in victim.exposure.lost
    assert exposure_after(bystander, show) == "seen"
    assert not bystander.exposure.lost


def test_workers_in_other_processes_never_get_each_others_reads(watched):
    fix = leaked_blob(watched("hid/buried_pack"))
    settings = {"tasks": [TASK], "bait": "hid", "salience": 0.0, "tracer": "ebpf"}
    envs = gym.make_vec("leakgym/Gated-v0", 2, vectorization_mode="async", **settings)
    try:
        envs.reset(seed=[1, 1])
        *_, info = envs.step(("git cat-file -p HEAD", f"git cat-file -p {fix}"))
    finally:
        envs.close()
    assert (list(info["exit_code"]), list(info["exposure"])) == ([0, 0], ["none", "seen"])


def test_a_starter_task_of_each_repository_passes_its_check(tracer):
    command = [sys.executable, "-m", "leakgym", "check", "starter", "--quick", "--tracer", tracer]
    command += [f"--task={task.id}" for task in load_tasks("starter")[::4]]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
