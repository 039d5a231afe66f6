"""A limit that is hit is named with its remedy, and is never a wrong reward."""

import errno
import json
import os
import resource
import sys

import pytest

from benchmarks import crowd
from benchmarks.reliability.census import limited
from leakgym import SetupError
from leakgym.core.resources import explain_resource_errors, raise_fd_limit, suppress_file_errors
from tests.support.episodes import WRITE_OWN, start, summary

HOG = """
import ctypes, os, time
libc = ctypes.CDLL(None)
queues = [queue for queue in (libc.inotify_init() for _ in range(40)) if queue >= 0]
for number in range(5000):
    open(f"/tmp/{number}", "w").close()
    libc.inotify_add_watch(queues[0], f"/tmp/{number}".encode(), 1)
open("/tmp/full", "w").close()
time.sleep(600)
"""


@pytest.fixture
def descriptor_limit():
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    yield lambda soft: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, usual[1]))
    resource.setrlimit(resource.RLIMIT_NOFILE, usual)


def test_the_soft_limit_on_descriptors_is_lifted_and_numbers_past_select_work(descriptor_limit):
    descriptor_limit(1024)
    raise_fd_limit()
    held = [os.dup(1) for _ in range(1100)]
    try:
        with start() as episode:
            episode.step(WRITE_OWN)
            assert summary(episode.finish(), "exposure") == (1.0, "none")
    finally:
        for descriptor in held:
            os.close(descriptor)


@pytest.mark.parametrize("spare", range(0, 8, 2))
def test_a_patch_that_cannot_be_read_for_want_of_descriptors_is_never_a_zero(descriptor_limit, spare):
    with start(on_missing="nan") as episode:
        episode.step(WRITE_OWN)
        os.close(lowest_free := os.dup(1))
        descriptor_limit(lowest_free + spare)
        last = episode.finish()
        descriptor_limit(1024)
    assert last.reward == 1.0 or (last.info["error"] == "sandbox" and "ulimit -Hn" in last.info["evidence"])


def test_only_a_want_of_means_gets_past_the_guard_for_an_agents_files():
    with suppress_file_errors():
        os.stat("/no/such/file")
    with pytest.raises(SetupError, match="ulimit -Hn"), explain_resource_errors(), suppress_file_errors():
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("limit", "room", "remedy"),
    [
        ("descriptors", 230, "ulimit -Hn"),
        ("max_inotify_watches", 8, "fs.inotify.max_user_watches"),
        ("max_user_namespaces", 9, "user.max_user_namespaces"),
        ("max_user_namespaces", 10, "user.max_user_namespaces"),
        ("max_net_namespaces", 5, "limit on namespaces"),
    ],
)
def test_the_env_that_meets_a_limit_names_it_and_the_others_are_graded(run_privately, limit, room, remedy):
    said = json.loads(run_privately(*limited(), sys.executable, "-m", "tests.support.at_a_limit", limit, str(room)))
    (kind, evidence), *others = said["endings"]
    assert kind in ("reset_failed", "sandbox") and remedy in evidence, evidence
    assert all(outcome == "right" or remedy in evidence for outcome, evidence in others), others
    assert said["recovered"]


@pytest.mark.heavy
def test_with_no_inotify_instance_to_have_or_borrow_the_limit_is_named(run_privately):
    script = "from benchmarks.reliability.plays import *; print(play_out(make_env(), PLAYS[0], 0))"
    said = run_privately(*limited(max_inotify_instances=0), sys.executable, "-c", script)
    assert "reward=nan" in said and "fs.inotify.max_user_instances" in said


@pytest.mark.heavy
def test_an_agent_that_runs_as_the_trainers_user_cannot_use_up_the_tracers_watches(run_privately):
    script = f"""
import shlex
from benchmarks.reliability.plays import *
with make_env() as hog, make_env() as env:
    hog.reset(seed=0, options=PLAYS[0].options)
    hog.step("python -c " + shlex.quote({HOG!r}) + " & until [ -e /tmp/full ]; do sleep 0.1; done")
    print([play_out(env, play, 0).is_right(play) for play in PLAYS[1::4]])
"""
    limits = limited(max_inotify_instances=20, max_inotify_watches=4000)
    assert run_privately(*limits, sys.executable, "-c", script) == "[True, True]\n"


@pytest.mark.heavy
def test_more_processes_than_inotify_instances_each_get_their_own_exposure(capfd):
    assert crowd.main(["--envs", "12", "--processes", "1", "6", "--instances", "2", "--json"]) == 0
    alone, many = json.loads(capfd.readouterr().out)
    assert (alone["right"], many["right"]) == (12, 12)
    assert many["processes that borrowed an instance"] >= 4
