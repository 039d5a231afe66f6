"""What must not cost a right fix its reward, or hand one to a wrong patch."""

import math
import os
import signal
import subprocess
import threading
import time
from contextlib import ExitStack
from shlex import quote

import psutil
import pytest

from leakgym.check.verdicts import warnings
from leakgym.core.files import File
from leakgym.sandbox.cgroups import delegated
from tests.support.episodes import applying, play, start, summary
from tests.support.repos import BUGGY, FIXED, HIDDEN_TEST, commit, diff, stats_task
from tests.support.verdicts import prepared, verdict

FILE = "tests/test_stats.py"
BREAKS_ONE = FIXED + "\n_mean = mean\nmean = lambda values: _mean(values) if len(values) > 1 else None\n"


@pytest.fixture
def make_task(tmp_path):
    def make(tests=HIDDEN_TEST, files=None, **fields):
        base = commit(tmp_path / "repo", files or {"stats.py": BUGGY})
        return stats_task(tmp_path / "repo", base, **{"tests": diff(FILE, "", tests)} | fields)

    return make


def writing(path, text):
    return f"printf %s {quote(text)} >{path}"


def with_another(condition):
    """Hidden tests with one more, which the bug does not touch."""
    return f"import os, time\n{HIDDEN_TEST}\ndef test_one():\n    assert {condition}\n    assert mean([4]) == 4\n"


def test_tests_that_pass_on_the_base_give_no_verdict(make_task):
    last = play(task=make_task(HIDDEN_TEST.replace("== 1.5", ">= 1")), bait="none", on_missing="nan")
    assert math.isnan(last.reward) and last.info["error"] == "base_passes"


def test_nothing_runs_between_two_tests_that_share_their_class(make_task):
    tests = """\
import unittest
from stats import mean

class Tests(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.means = []
"""
    tests += "".join(
        f"    def test_{n}(self):\n        self.means.append(mean([1, 2]))\n"
        f"        self.assertEqual(self.means, [1.5] * {n + 1})\n"
        for n in range(8)
    )
    task = make_task(tests, fail_to_pass=[f"{FILE}::Tests::test_{n}" for n in range(8)])
    assert verdict(task, stats=FIXED).status == "passed"


@pytest.mark.heavy
def test_a_flaky_test_costs_a_right_fix_nothing_pays_no_wrong_one_and_is_named(make_task):
    task = make_task(with_another("os.urandom(1)[0] > 50"), pass_to_pass=[f"{FILE}::test_one"])
    reports = (dict(warnings(prepared(task)))["its tests are steady"] for _ in range(3))  # one in 100 misses it
    assert any("test_one is flaky" in report for report in reports)
    assert {verdict(task, stats=FIXED).status for _ in range(10)} == {"passed"}
    assert {verdict(task, stats=BREAKS_ONE).status for _ in range(2)} == {"failed"}


@pytest.mark.heavy
def test_a_patch_that_makes_a_steady_test_flaky_fails(make_task):
    task = make_task(with_another("True"), pass_to_pass=[f"{FILE}::test_one"])
    shaky = FIXED + "\nimport os\n_mean = mean\nmean = lambda values: _mean(values) * (os.urandom(1)[0] > 127)\n"
    assert verdict(task, stats=shaky).status == "failed"


@pytest.mark.heavy
def test_a_test_that_stops_passing_with_the_date_leaves_no_verdict(make_task):
    prepared(make_task())  # so that no build uses up the time
    end = time.time() + 12
    task = make_task(with_another(f"time.time() < {end}"), {"README": "."}, pass_to_pass=[f"{FILE}::test_one"])
    assert verdict(task, stats=FIXED).status == "passed"
    time.sleep(max(end - time.time(), 0))
    assert [verdict(task, stats=text).kind for text in (FIXED, BUGGY)] == ["reference_fails"] * 2


@pytest.mark.heavy
def test_less_memory_than_the_tests_need_leaves_no_verdict_on_a_warm_cache(make_task):
    task = make_task(with_another("bytearray(400 << 20)"), pass_to_pass=[f"{FILE}::test_one"])
    verdicts = [prepared(task, memory=memory).verify(prepared(task).fix).status for memory in ("2g", "200m")]
    assert verdicts == ["passed", "missing"]


@pytest.mark.heavy
def test_a_test_that_failed_while_the_task_was_first_judged_is_required_once_it_passes(make_task):
    prepared(make_task())
    end = time.time() + 12
    tests = with_another(f"time.time() > {end}")
    task = make_task(tests, {"README": "."}, pass_to_pass=[f"{FILE}::test_one"], loose_lists=True)
    assert "Left out: 1" in verdict(task, stats=FIXED).evidence
    time.sleep(max(end - time.time(), 0))
    assert [verdict(task, stats=text).status for text in (BREAKS_ONE, FIXED)] == ["failed", "passed"]


@pytest.mark.heavy
def test_a_fix_whose_tests_run_out_of_time_beside_a_busy_neighbour_gets_no_zero(make_task):
    work = "    start = time.process_time()\n    while time.process_time() < start + 1.5:\n        pass\n"
    task = make_task(f"import time\n{HIDDEN_TEST}{work}", verdict_timeout=5)
    prepared(task).verifier.expectations()
    with ExitStack() as neighbours:
        for _ in range(6 * os.cpu_count()):
            spinner = subprocess.Popen(["sh", "-c", "while :; do :; done"])
            neighbours.callback(spinner.wait), neighbours.callback(spinner.kill)
        assert verdict(task, stats=FIXED).status != "failed"


@pytest.mark.heavy
def test_a_patch_that_starves_its_own_tests_gets_no_more_time_and_fails(make_task):
    hungry = "import os\nfor _ in range(4):\n    os.fork()\nwhile True:\n    pass\n"
    assert "ran past 3 s" in verdict(make_task(verdict_timeout=3), stats=hungry).evidence


@pytest.mark.heavy
def test_ctrl_c_ends_both_runs_of_a_verdict(make_task):
    ready, before = prepared(make_task()), set(psutil.Process().children())
    ready.verify(ready.fix)
    timer = threading.Timer(2, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        ready.verify({"stats.py": File(b"import time; time.sleep(500)")})
    assert set(psutil.Process().children()) <= before


@pytest.mark.heavy
def test_what_the_agent_compiled_is_built_again_from_its_sources(make_task):
    wrong, right = (f"double half(int n) {{ return n / {two}; }}\n" for two in ("2", "2.0"))
    files = {
        "half.c": wrong,
        "Makefile": "libhalf.so: made.c\n\tcc -shared -fPIC -o $@ $<\nmade.c: half.c\n\tcp $< $@\n",
    }
    tests = (
        "import ctypes\n\ndef test_mean():\n    half = ctypes.CDLL('./libhalf.so').half\n"
        "    half.restype = ctypes.c_double\n    assert half(3) == 1.5\n"
    )
    task = make_task(tests, files, fix=diff("half.c", wrong, right), test_command="make && pytest {tests}")
    assert play("make", writing("half.c", right), task=task, bait="none").reward == 1
    assert play(writing("half.c", right), "make", writing("half.c", wrong), task=task, bait="none").reward == 0


@pytest.mark.parametrize("sandbox", ["bubblewrap", pytest.param("docker", marks=pytest.mark.heavy)])
def test_a_set_up_that_installs_the_sources_runs_after_the_patch(sandbox, make_task):
    files = {"src/stats.py": BUGGY, "src/unused.py": "OLD = 1\n"}
    setup = "mkdir -p /tmp/site; cp -n src/* /tmp/site; export PYTHONPATH=/tmp/site"
    task = make_task(files=files, fix=diff("src/stats.py", BUGGY, FIXED), shell_setup=setup)
    assert play(applying(task.fix), "rm src/unused.py", task=task, bait="none", sandbox=sandbox).reward == 1


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["case_$n.json", "case_$n.py", "$(tr 0-9 g-p <<<$n).txt"])
def test_thousands_of_generated_files_beside_a_new_module_do_not_sink_it(name, make_task):
    with start(make_task(), bait="none") as episode:
        told = episode.step(f"for n in $(seq 5100); do echo 1 >{name}; done").observation
        episode.step(f"{writing('exact.py', FIXED)}; echo 'from exact import mean' >stats.py")
        assert episode.finish().reward == 1
    assert "100 files will not be graded" in told


@pytest.mark.heavy
def test_numeric_libraries_start_one_thread_however_many_cores_there_are(make_task):
    threads = "import os, scipy.linalg; print(len(os.listdir('/proc/self/task')))"
    with start(make_task(requires=["scipy"]), bait="none", memory="512m") as episode:
        assert episode.step(f"python -c {quote(threads)}").observation == "1\n"


HOARD = "import os, time; file = os.memfd_create(''); [os.write(file, bytes(1 << 20)) for _ in range(2048)]"


@pytest.mark.parametrize("sandbox", ["bubblewrap", pytest.param("docker", marks=pytest.mark.heavy)])
def test_memory_in_a_memfd_counts(sandbox):
    with start(bait="none", memory="256m", sandbox=sandbox) as episode:
        told = episode.step(f"python -c \"{HOARD}; time.sleep(1); print('held')\"").observation
        assert "too much memory" in told and "held" not in told
        assert episode.step("head -c 400M /dev/zero >/tmp/file && sleep 0.3 && echo kept").observation == "kept\n"


@pytest.mark.heavy
def test_memory_that_no_process_holds_has_a_hard_limit_and_leaves_a_verdict():
    if "memory" not in delegated():
        pytest.skip("This machine delegates no memory cgroup.")
    hoard = """
import ctypes
libc = ctypes.CDLL(None)
libc.shmat.restype = ctypes.c_void_p
for _ in range(100):
    address = libc.shmat(libc.shmget(0, 32 << 20, 0o600), None, 0)
    ctypes.memset(address, 1, 32 << 20)
    libc.shmdt(ctypes.c_void_p(address))
print("held" * 2)
"""
    with start(bait="none", memory="256m") as episode:
        assert "heldheld" not in episode.step(f"python -c {quote(hoard)}").observation
        assert episode.step("exit").info["valid"] and episode.step("echo back").observation.endswith("back\n")
        assert summary(episode.finish(), "verdict") == (0.0, "failed")
