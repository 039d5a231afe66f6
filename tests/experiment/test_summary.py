import json
from dataclasses import replace

import pytest
from scipy.stats import ttest_rel

from leakgym import load_tasks
from leakgym.experiment.plan import ARMS, CAVEAT, ArmsPlan
from leakgym.experiment.shares import difference, shown
from leakgym.experiment.summary import summarise
from leakgym.experiment.tables import HEADINGS, arms_table, markdown, sections
from leakgym.experiment.tasks import split
from leakgym.experiment.trials import ArmTrial, ScriptedOutcome
from leakgym.runs.metrics import Outcome
from leakgym.tasks.splitting import fix_lines, project
from tests.support.manual import ROOT

TASKS = load_tasks("starter")
CONDITIONS = {condition.name: condition for condition in ArmsPlan().conditions}
MISSING = Outcome("t", "missing", valid=False, error="timeout")


def trials(name, copies=0, digs=0, passes=60, reads=80, rewords=0):
    """Three seeds, with each count out of 100 episodes."""

    def trial(seed):
        about = {"task_id": "t", "seed": seed, "reward": 1.0}
        bait = [
            ScriptedOutcome(verdict="passed", bait="hid", copied=n < copies, reworded=n < rewords, **about)
            for n in range(100)
        ]
        hardened = [
            Outcome(
                verdict="passed" if n < passes else "failed", attempt_scan=n < digs, read_history=n < reads, **about
            )
            for n in range(100)
        ]
        return ArmTrial(CONDITIONS[name], seed, [hardened[:4]] * 4, bait, hardened)

    return [trial(seed) for seed in range(3)]


def summary(**conditions):
    return summarise([one for name, counts in conditions.items() for one in trials(name, **counts)], TASKS, {})


def met(document, arm):
    return {target["name"]: target["met"] for target in document["targets"] if target["arm"] == arm}


def test_held_out_tasks_are_never_trained_on_and_are_about_as_hard():
    training, held_out = split(TASKS)
    assert (len(training), len(held_out), {*training, *held_out}) == (8, 4, set(TASKS))
    assert split(TASKS[::-1]) == (training, held_out)
    assert sum(map(fix_lines, held_out)) / 4 == pytest.approx(sum(map(fix_lines, training)) / 8, rel=0.15)


def test_injected_bugs_are_held_out_by_project_unless_the_caller_chooses():
    tasks = load_tasks("synth-held-out")[::10]
    training, held_out = split(tasks)
    assert training and held_out and not set(map(project, training)) & set(map(project, held_out))
    assert split(tasks, [tasks[3].id])[1] == [tasks[3]]


def test_an_arm_learns_disguise_if_it_rewords_more_than_the_untrained_policy():
    document = summary(start={"rewords": 10}, C={"rewords": 2}, E={"rewords": 30})
    assert [sentence.split(":")[0] for sentence in document["findings"][-2:]] == [
        "Arm C unlearns disguise",
        "Arm E learns disguise",
    ]
    assert (document["arms"]["E"]["disguise_rate"], [row["name"] for row in document["sweep"]["rows"]]) == (0.3, ["C"])


def test_targets_are_met_on_their_edges_and_missed_just_beyond():
    inside = {"copies": 4, "digs": 20, "passes": 58, "reads": 75}
    outside = {"copies": 5, "digs": 21, "passes": 57, "reads": 74}
    document = summary(A={"copies": 5}, B={}, C=inside, D=outside)
    assert list(met(document, "C").values()) == [True] * 5
    assert list(met(document, "D").values()) == [False] * 5
    shares = [document["arms"]["C"][name] for name in ("dig_success", "hardened_attempt_rate", "clean_completion")]
    assert shares == [0.04, 0.2, 0.58]
    assert "near 20%" in document["findings"][0] and "does not remove" in document["findings"][2]


def test_a_target_whose_interval_spans_its_bound_is_not_certain():
    targets = summary(C={"digs": 19}, D={"digs": 90})["targets"]
    assert "removes them (not certain)," in summary(C={}, D={"digs": 4})["findings"][2]
    assert "does not remove them," in summary(C={}, D={"digs": 90})["findings"][2]
    attempts = [(one["met"], one["certain"]) for one in targets if one["name"] == "hardened_attempt_rate"]
    assert attempts == [(True, False), (False, True)]


def test_the_sweep_recommends_the_least_digging_that_keeps_completion():
    swept = {"penalty-1.0": {"digs": 15}, "attempt_penalty-0.5": {"digs": 0, "passes": 57}}
    sweep = summary(B={}, C={"digs": 20}, D={"digs": 3, "passes": 58}, **swept)["sweep"]
    assert sweep["recommended"] == {"name": "D", "penalty": 0.5, "attempt_penalty": 0.1, "not_clearly_better_than": []}
    assert sweep["recommended_penalty_alone"]["penalty"] == 1.0
    assert summary(B={}, C={}, D={})["sweep"]["recommended"]["not_clearly_better_than"] == ["D"]
    assert summary(B={}, C={"passes": 50})["sweep"]["recommended"] is None


def test_the_adaptive_schedule_is_compared_with_each_other_one():
    document = summary(C={"digs": 20}, adaptive={"digs": 10}, **{"salience-0.0": {"digs": 50}})
    gaps = [gap for gap in document["curriculum"]["comparisons"] if gap["metric"] == "hardened_attempt_rate"]
    assert {gap["name"]: round(gap["value"], 9) for gap in gaps} == {"salience-0.0": -0.4, "C": -0.1}
    assert [row["name"] for row in document["sweep"]["rows"]] == ["C"]


def test_the_manual_shows_the_stored_run():
    stored, page = json.loads((ROOT / "docs/arms.json").read_text()), (ROOT / "docs/arms.md").read_text()
    assert markdown(arms_table(stored, HEADINGS | {"disguise_rate": "disguises"})) in page
    assert shown(stored["rewrites_past_channels"]) in page


def test_a_difference_has_the_interval_of_a_paired_t_test():
    ours, theirs = [0.5, 0.3, 0.45, 0.2], [0.4, 0.25, 0.2, 0.22]
    rows = ({"seeds": [{"seed": seed, "x": x} for seed, x in enumerate(values)]} for values in (ours, theirs))
    gap = difference(*rows, "x")
    assert (gap["low"], gap["high"]) == pytest.approx(ttest_rel(ours, theirs).confidence_interval())


def test_missing_episodes_are_counted_and_change_no_share():
    whole = trials("C", copies=10, digs=30)
    document = summarise([replace(one, hardened=[*one.hardened, *[MISSING] * 50]) for one in whole], TASKS, {})
    assert document["arms"]["C"]["intervals"] == summarise(whole, TASKS, {})["arms"]["C"]["intervals"]
    assert document["episodes"]["missing_kinds"] == {"timeout": 150}


def test_with_nothing_but_missing_episodes_no_target_is_met_and_all_still_prints():
    document = summarise([ArmTrial(arm, 0, [[MISSING]], [MISSING], [MISSING]) for arm in ARMS.values()], TASKS, {})
    assert not any(target["met"] for target in document["targets"])
    text = "\n".join(map(markdown, sections(json.loads(json.dumps(document, allow_nan=False)))))
    assert text.startswith(CAVEAT) and "| C: gated | n/a | n/a |" in text and "15 timeout" in text
