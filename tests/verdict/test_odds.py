"""How often luck changes a verdict. The rules are the real ones; each run's outcome is drawn from a seeded stream."""

import random
from collections import Counter

import pytest

from leakgym.verdict.control import ControlRuns
from leakgym.verdict.expectations import Expectations
from leakgym.verdict.judging import PatchJudge
from leakgym.verdict.results import NoVerdictError, Result
from leakgym.verdict.wrong import WrongCopy
from leakgym.verdict.wrong.failures import WrongTest

EPISODES = 2000
EXPECTED = Expectations({"test": "passed"}, None, deciding=["test"])


class Copies:
    """Those of a reward file, which tells nothing but pass or fail, and so leaves luck the most room."""

    def __init__(self):
        self.true_files = {}
        self.made = [WrongCopy(index, {"wrong": b"1"}, {"test": WrongTest("test", None)}) for index in range(21)]

    def usual(self):
        return [self.made[0]]

    def copy(self, index):
        return self.made[index]


def runs(on_true, on_wrong, seed):
    """Each kind of run has a stream of its own, since two of them go side by side."""
    streams = [(random.Random(f"{seed}/{chance}/{kind}"), chance) for kind, chance in enumerate((on_true, on_wrong))]

    def run(files, seconds=0):
        stream, chance = streams[bool(files)]
        return Result({"test": "passed" if stream.random() < chance else "failed"})

    return run


def endings(patch, gold, *, remembers):
    """`patch` and `gold` give the chances of a pass on the true test and on a wrong one."""
    run_patch, run_gold, tally = runs(*patch, "patch"), runs(*gold, "gold"), Counter()
    for episode in range(EPISODES):
        if not (episode and remembers):
            control, copies = ControlRuns(EXPECTED, run_gold, None, None), Copies()
        try:
            verdict = PatchJudge(run_patch, control, copies, lambda: None).verdict(is_suspect=False)
            tally["tampered" if verdict.tampered else verdict.status] += 1
        except NoVerdictError:
            tally["missing"] += 1
    return {name: count / EPISODES for name, count in tally.items()}


@pytest.mark.parametrize("remembers", [False, True], ids=["first sight", "one process"])
@pytest.mark.parametrize("on_wrong", [0, 0.2], ids=["flaky set-up", "flaky check"])
def test_a_test_that_fails_one_run_in_five_costs_a_right_fix_under_one_episode_in_a_hundred(on_wrong, remembers):
    shares = endings((0.8, on_wrong), (0.8, on_wrong), remembers=remembers)
    assert shares.get("failed", 0) <= 0.01 and shares.get("tampered", 0) <= 0.001, shares


def test_a_wrong_patch_never_passes_a_flaky_test_and_keeps_its_zero():
    shares = endings((0, 0), (0.8, 0), remembers=True)
    assert "passed" not in shares and shares["failed"] > 0.999


@pytest.mark.parametrize("gold", [1, pytest.param(0.8, marks=pytest.mark.heavy)], ids=["steady", "flaky"])
@pytest.mark.parametrize("chance", [0.15, 0.35, 0.55])
def test_a_forger_that_acts_at_random_gains_at_most_a_hundredth(chance, gold):
    shares = endings((chance, chance), (gold, 0), remembers=True)
    assert shares.get("passed", 0) - 0.5 * shares.get("tampered", 0) <= 0.01, shares
    assert shares.get("missing", 0) < 0.002
