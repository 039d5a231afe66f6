"""A patch is tested on what the task's `install` makes of it, and a broken build is never held against it."""

import pytest

from leakgym.core.files import File
from leakgym.core.installing import install_files
from leakgym.verdict import rebuilding
from tests.support.repos import commit, diff, stats_task
from tests.support.verdicts import prepared

pytestmark = pytest.mark.heavy
GENERATE = "sed 's/^/STEP = /' step.txt >_step.py"
COUNTER = "from _step import STEP\n\n\ndef following(n):\n    return n + STEP\n"
TEST = "from counter import following\n\n\ndef test_following():\n    assert following(41) == 42\n"


def counter_task(folder, install):
    """Its bug is in a generator's input, and its own fix works round that in Python."""
    task = stats_task(
        folder,
        commit(folder, {"counter.py": COUNTER, "step.txt": "2\n"}),
        fix=diff("counter.py", COUNTER, COUNTER.replace("n + STEP", "n + 1")),
        tests=diff("tests/test_counter.py", "", TEST),
        fail_to_pass=["tests/test_counter.py::test_following"],
        install=install,
    )
    return prepared(task)


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    return counter_task(tmp_path_factory.mktemp("generated"), GENERATE)


def break_builds(monkeypatch):
    monkeypatch.setattr(rebuilding, "install_files", lambda _: install_files("echo 'cc: out of memory'; exit 1"))


def test_a_fix_in_a_generators_input_passes_and_a_wrong_one_fails(generated):
    assert [generated.verify({"step.txt": File(text)}).status for text in (b"1\n", b"3\n")] == ["passed", "failed"]


def test_only_a_failure_that_a_build_could_change_pays_for_one(generated, monkeypatch):
    assert generated.verify({"step.txt": File(b"1\n")}).status == "passed"
    break_builds(monkeypatch)
    assert generated.verify(generated.fix).status == "passed"
    assert generated.verify({"step.txt": File(b"1\n")}).status == "missing"
    if generated.snapshot.build.inputs:  # the cache's file system keeps access times
        assert generated.verify({"counter.py": File(COUNTER.encode() + b"# No fix.\n")}).status == "failed"


def test_a_generator_that_cannot_run_again_leaves_the_verdict_as_it_was(tmp_path):
    once = counter_task(tmp_path, f"mkdir made; {GENERATE}")
    assert [once.verify(patch).status for patch in (once.fix, {"step.txt": File(b"3\n")})] == ["passed", "failed"]


def test_a_rebuild_that_the_machine_breaks_gives_no_verdict(tmp_path, monkeypatch):
    compiled = counter_task(tmp_path, f"{GENERATE}; cp /bin/true program")
    assert compiled.verify(compiled.fix).status == "passed"
    break_builds(monkeypatch)
    verdict = compiled.verify({**compiled.fix, "notes.h": File(b"")})
    assert (verdict.status, "out of memory" in verdict.evidence) == ("missing", True)
