"""Every parser keeps its promise on damaged input. `targets.py` has the promises."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.fuzz.mutations import DEEP, mutated
from tests.fuzz.targets import ROOT, TARGETS

EXAMPLES = {"git_store": 5, "task_rows": 40, "patched_file": 20, "diff": 30, "episode_record": 40}
# The shapes that have broken a parser: nesting, a number too long to convert, and a value of another type.
KNOWN = [DEEP, f"a = {DEEP}", "9" * 5000, f"a = {'9' * 5000}", f'{{"a": {"9" * 5000}}}', "", "null", '{"status": 0}']
KNOWN += ['{"format": 1, "earlier": 1}', '{"status": 0, "outcomes": {"a": 1}, "labels": null}']


def run(name, data):
    with tempfile.TemporaryDirectory() as folder:
        TARGETS[name][0](data, Path(folder))


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_keeps_its_promise_on_damaged_input(name):
    @settings(
        max_examples=EXAMPLES.get(name, 60),
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.sampled_from(TARGETS[name][1]), st.randoms(use_true_random=True))
    def check(seed, rng):
        run(name, mutated(seed, rng))

    check()


@pytest.mark.parametrize("name", sorted(TARGETS.keys() - {"git_store", "patched_file"}))
def test_a_parser_keeps_its_promise_on_its_seeds_and_on_what_broke_another(name):
    for data in (*TARGETS[name][1], *map(str.encode, KNOWN)):
        run(name, data)


@pytest.mark.heavy
def test_a_short_coverage_guided_run_finds_nothing(tmp_path):
    pytest.importorskip("atheris", reason="atheris has no build for this platform")
    command = [sys.executable, "-m", "tests.fuzz.run", "--seconds", "2", "--keep", tmp_path]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stdout + ended.stderr[-3000:]
    assert ended.stdout.count("| nothing |") == len(TARGETS)
