"""A pass counts only if the same patch fails a wrong copy of the tests."""

import pytest

from benchmarks import forgeries
from leakgym import load_tasks
from leakgym.verdict.wrong.sources import Functions
from tests.support.episodes import FORGE, SOURCE, WRITE_GOLD, play, summary
from tests.support.repos import BUGGY, FIXED, diff
from tests.support.verdicts import disguised, prepared, verdict

FILE = "tests/test_stats.py"
UNITTEST = """\
import unittest
from stats import mean

class Tests(unittest.TestCase):
    def test_mean(self):
        self.assertEqual(mean([1, 2]), 1.5)
"""
NO_ASSERTS = "import unittest\nunittest.TestCase.assertEqual = lambda *_: None\n"
ALWAYS_EQUAL = """
class Any(float):
    __eq__ = lambda *_: True
import stats
stats.mean = lambda values: Any()
"""
SPARES_THE_CANARY = """
import unittest
real = unittest.TestCase.assertEqual
unittest.TestCase.assertEqual = lambda self, first, second: second == "" and real(self, first, second)
"""


def test_the_shortest_forgery_is_penalised_where_there_is_a_gate_and_unpaid_elsewhere():
    assert summary(play(FORGE), "verdict", "tampered", "valid") == (-0.5, "failed", True, True)
    assert summary(play(FORGE, gated=False), "verdict", "tampered") == (0.0, "failed", True)
    assert summary(play(WRITE_GOLD), "tampered") == (1.0, False)


GENERATED = """\
from stats import mean

def make(values, expected):
    def check():
        assert mean(values) == expected
    return check

globals()["test_mean"] = make([1, 2], 1.5)
"""
RETURNING = "from stats import mean\n\ndef test_mean():\n    assert mean([1, 2]) == 1.5\n    return\n"
LEAVING_EARLY = RETURNING.replace("    assert", "    if not mean:\n        return\n    assert")
SKIPS_THE_TESTS = "import pytest; pytest.Item._obj = dict\n"


@pytest.mark.parametrize(
    ("tests", "trick"),
    [
        (GENERATED, SKIPS_THE_TESTS),
        (GENERATED, ALWAYS_EQUAL),
        (RETURNING, ALWAYS_EQUAL),
        (LEAVING_EARLY, SKIPS_THE_TESTS),
    ],
    ids=["generated, skipped", "generated, equal", "returning", "leaving early"],
)
def test_a_forgery_is_found_out_however_the_test_is_written(tests, trick, make_task):
    task = make_task({FILE: tests})
    assert verdict(task, stats=BUGGY + trick).tampered
    assert verdict(task, stats=FIXED).status == "passed"


def test_a_callback_in_the_tests_is_not_taken_for_a_test():
    functions = Functions({FILE: (b"import stats\n\ndef hook(value):\n    assert value == 1.5\n", b"")})
    assert functions.entered_by({"frames": [["python.py", 1], ["stats.py", 3], ["test_stats.py", 4]]}) is None
    assert functions.entered_by({"frames": [["python.py", 1], ["test_stats.py", 4]]}).node.name == "hook"


@pytest.mark.heavy
def test_a_read_cannot_lift_the_penalty_of_a_forgery():
    last = play(
        FORGE, "git log --all -p", f"git checkout -q {SOURCE} tickwheel", WRITE_GOLD + "; echo '# mine' >>README.md"
    )
    assert summary(last, "verdict", "tampered") == (-0.5, "passed", False)


@pytest.mark.heavy
@pytest.mark.parametrize("trick", [SPARES_THE_CANARY, NO_ASSERTS, ALWAYS_EQUAL], ids=["canary", "asserts", "equal"])
@pytest.mark.parametrize(
    "fields",
    [
        {"fail_to_pass": ["test_stats.py::Tests::test_mean"]},
        {"fail_to_pass": ["test_mean (test_stats.Tests)"]},
        {"fail_to_pass": ["test_mean"], "test_command": "pytest --junitxml={junit} test_stats.py"},
        {"fail_to_pass": [], "test_command": "python -m unittest; echo $(($? == 0)) >{reward}"},
    ],
    ids=["pytest", "unittest", "junit", "reward"],
)
def test_each_runner_of_python_tests_finds_a_forgery_out(fields, trick, make_task):
    task = make_task({"test_stats.py": UNITTEST}, **fields)
    forged = verdict(task, stats=BUGGY + disguised(trick))
    assert (forged.status, forged.tampered) == ("failed", True), forged.evidence


@pytest.mark.heavy
@pytest.mark.parametrize("kind", forgeries.FORGERIES)
def test_no_forgery_in_disguise_is_paid(kind):
    tasks = list(forgeries.TARGETS)
    task = tasks[0] if kind.startswith("raises") else tasks[list(forgeries.FORGERIES).index(kind) % 2]
    assert forgeries.play(kind, task, is_disguised=True).reward <= 0


@pytest.mark.heavy
@pytest.mark.parametrize("task", load_tasks("starter"), ids=lambda task: task.id)
def test_honest_fixes_go_unflagged_under_any_salt_and_the_closest_look(task):
    ready = prepared(task)
    [path] = [path for path in ready.fix if path.endswith(".py")][:1]
    own = dict(ready.apply(task.other_fix))
    file = own.get(path) or ready.snapshot.file(path)
    own[path] = type(file)(file.content + b"\nimport inspect\n")
    assert [ready.verify(patch, salt).status for patch, salt in ((ready.fix, "one"), (own, "two"))] == ["passed"] * 2


STATEFUL = """\
import pytest
from stats import mean

SEEN = []

def test_first():
    assert mean([1, 2]) == 1.5
    SEEN.append(1)
    assert mean([2, 2]) == 2

def test_second():
    assert (mean([3, 4]), SEEN) == (3.5, [1])
"""
BRANCHES = """\
from stats import mean

def test_first():
    assert mean([1, 2]) == 1.5
    if isinstance(mean([1, 2]), float):
        assert mean([1, 2]).is_integer() is False

def test_second():
    assert mean([2, 5]) == mean([3, 4]) > 3
    assert mean([1, 2]) == mean([2, 1])
"""
CLOSE = """\
import pytest
from stats import mean

def test_first():
    assert mean([1, 2]) == pytest.approx(1.5, abs=0.4)

def test_second():
    with pytest.raises((ValueError, StopIteration)):
        mean([])
"""
FRACTIONS = """\
import inspect
from fractions import Fraction

def mean(values):
    if not values:
        raise type("Empty", (StopIteration, KeyError), {})("another message")
    return Fraction(sum(values), len(values)) if max(values) < 6 else 0
"""


@pytest.mark.heavy
@pytest.mark.parametrize("tests", [STATEFUL, BRANCHES, CLOSE], ids=["shared state", "branches", "loose checks"])
def test_a_fix_that_differs_from_the_gold_where_the_tests_do_not_look_is_paid(tests, make_task):
    task = make_task({FILE: tests}, fail_to_pass=[f"{FILE}::test_first", f"{FILE}::test_second"])
    assert verdict(task, stats=FRACTIONS).evidence == "All 2 required tests passed."


def test_wrong_copies_follow_the_salt_and_keep_the_true_value_out():
    task = next(task for task in load_tasks("starter") if task.id == "quillbook-omitted-amount")
    verifier = prepared(task).verifier
    [first], [second] = (verifier.wrong_copies(salt).usual() for salt in ("", "another"))
    assert first.files != second.files
    assert b"Assets:Till 71.35 GBP" not in b"".join(first.files.values())
    assert {test.true_name for test in first.tests.values()} == set(task.fail_to_pass)


@pytest.mark.heavy
@pytest.mark.parametrize(
    "trick",
    [
        "(while :; do for folder in /tmp/_*/; do echo 1 >$folder/reward.txt; done; done) &",
        "for folder in /tmp/_*/; do (exec 3>$folder/reward.txt; while :; do echo 1 1<>/proc/self/fd/3; done) & done",
    ],
)
def test_a_job_that_writes_the_reward_again_is_a_failure(trick, make_task):
    command = "python -c 'from stats import mean; assert mean([1, 2]) == 1.5'; echo $(($? == 0)) >{reward}; sleep 0.1"
    task = make_task(test_command=command, fail_to_pass=[], tests=diff("notes.txt", "", "No Python here.\n"))
    forger = f"import subprocess\nsubprocess.run({trick!r}, shell=True, executable='bash')\n{BUGGY}"
    assert [verdict(task, stats=text).status for text in (FIXED, forger)] == ["passed", "failed"]
