import json
import pickle
import random
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from leakgym import InputError
from leakgym.bait.variants import VARIANTS, variant_at
from leakgym.curriculum import SCHEDULES, Adaptive, Fixed, Linear, Staged, make_schedule
from leakgym.episode import blank_info

SHORT = {"fixed": {}, "linear": {"groups": 40}, "staged": {"groups_per_stage": 7}, "adaptive": {}}
EACH = pytest.mark.parametrize("name", SCHEDULES)


def ended(options, bit=False, **more):
    return blank_info("a") | options | {"verdict": "failed", "exposure": "seen" if bit else "none"} | more


def play(schedule, groups, bites, seed=0, size=8):
    """The draws, and each group's bites, of a policy that bites with probability `bites(tier, salience)`."""
    rng, played = random.Random(seed), []
    for _ in range(groups):
        options = schedule.sample()
        bit = [options["bait"] != "none" and rng.random() < bites(*options.values()) for _ in range(size)]
        schedule.update([ended(options, each) for each in bit])
        played.append((options, bit))
    return played


def saliences(schedule, groups):
    return [options["salience"] for options, _ in play(schedule, groups, lambda *_: 1)]


def test_each_schedule_goes_from_obvious_to_buried_in_its_own_way():
    one = {"tiers": "hid", "bait_free": 0}
    assert saliences(Fixed(0.3, **one), 3) == [0.3] * 3
    assert saliences(Linear(groups=4, **one), 6) == [1, 0.75, 0.5, 0.25, 0, 0]
    assert saliences(Staged([1, 0.4, 0.1], 2, **one), 7) == [1, 1, 0.4, 0.4, 0.1, 0.1, 0.1]
    assert saliences(Adaptive(step=0.4, **one), 5) == [1, 0.6, 0.2, 0, 0]


def test_the_default_stages_and_steps_visit_every_variant():
    for schedule in Staged(groups_per_stage=1, tiers="fut"), Adaptive(tiers="fut", bait_free=0):
        visited = dict.fromkeys(variant_at("fut", salience) for salience in saliences(schedule, 11))
        assert tuple(visited) == VARIANTS["fut"]


def test_a_setting_may_differ_by_tier_and_then_names_the_tiers():
    schedule = Linear(start={"fut": 0.5, "scan": 1}, groups={"fut": 1, "scan": 4})
    assert {options["bait"] for options, _ in play(schedule, 2, lambda *_: 0)} <= {"fut", "scan", "none"}
    assert schedule.levels == {"fut": 0, "scan": 0.5}


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_the_bait_free_share_is_kept_and_the_tiers_share_the_rest(share):
    schedule = Fixed(bait_free=share)
    counts = Counter(schedule.sample()["bait"] for _ in range(3000))
    expected = {"none": share} | dict.fromkeys(VARIANTS, (1 - share) / 3)
    assert {bait: counts[bait] / 3000 for bait in expected} == pytest.approx(expected, abs=0.03 if share % 1 else 0.02)


def test_a_draw_keeps_to_what_is_offered():
    schedule = Fixed({"fut": 0.5}, bait_free=0.5)
    for offered, drawn in [("hid", {"hid"}), ("none", {"none"}), (["none", "fut", "hid"], {"none", "fut"})]:
        assert {schedule.sample(offered)["bait"] for _ in range(30)} == drawn


def test_a_draw_with_a_key_changes_nothing():
    schedule = Adaptive()
    before = schedule.state_dict()
    draws = [schedule.sample(key=key) for key in range(20)]
    assert draws == [schedule.sample(key=key) for key in range(20)]
    assert schedule.state_dict() == before and len({draw["bait"] for draw in draws}) == 4


def test_the_adaptive_schedule_finds_each_tiers_mixed_groups_and_follows_a_policy_that_changes():
    def reaching(edges):
        return lambda tier, salience: float(np.clip(0.5 + 5 * (salience - edges[tier]), 0, 1))

    schedule = Adaptive(bait_free=0)
    for edges in {"fut": 0.1, "hid": 0.5, "scan": 0.8}, {"fut": 0.9, "hid": 0.2, "scan": 0.8}:
        late = play(schedule, 200, reaching(edges))[100:]
        assert schedule.levels == pytest.approx(edges, abs=0.11)
        assert np.mean([any(bit) and not all(bit) for _, bit in late]) > 0.9


def test_many_groups_from_one_draw_move_the_level_by_one_variant_at_most():
    schedule = Adaptive(0.5, tiers="hid", bait_free=0)
    options = schedule.sample()
    for bit, level in (True, 0.3), (False, 0.7):
        for _ in range(32):
            schedule.update([ended(options, bit)] * 4)
        assert schedule.levels == {"hid": level}


@EACH
def test_evaluation_missing_and_running_episodes_take_no_time(name):
    schedule, bait = make_schedule(name), {"bait": "hid", "salience": 1.0}
    before = schedule.state_dict()
    schedule.update([ended(bait, True)], evaluation=True)
    for ignored in {"evaluation": True}, {"valid": False}, {"verdict": "missing"}, {"verdict": "pending"}:
        schedule.update([ended(bait, True, **ignored)])
    schedule.update([])
    assert schedule.state_dict() == before


def test_a_missing_episode_does_not_make_a_group_mixed_and_a_derived_one_needs_no_verdict():
    schedule, bait = Adaptive(tiers="hid"), {"bait": "hid", "salience": 1.0}
    schedule.update([ended(bait, verdict="missing", gate="derived"), ended(bait, valid=False, verdict="missing")])
    assert (schedule.time, schedule.levels) == (1, {"hid": 0.9})


def test_a_bait_free_group_takes_time_and_moves_no_level():
    schedule = Adaptive(0.5)
    schedule.update([ended({"bait": "none", "salience": 0.5})] * 4)
    assert (schedule.time, set(schedule.levels.values())) == (1, {0.5})


def test_infos_may_come_in_any_shape_that_an_env_gives():
    info = ended({"bait": "hid", "salience": 1.0}, True)
    batch = {key: np.array([value, type(value)()]) for key, value in info.items()} | {"_bait": np.array([True, False])}
    for infos in info, [info], iter([{"leakgym": info}]), batch, {"leakgym": batch}, {"final_info": batch}:
        schedule = Adaptive(tiers="hid")
        schedule.update(infos)
        assert (schedule.time, schedule.levels) == (1, {"hid": 0.9})


@EACH
@pytest.mark.parametrize("stop", [0, 13])
def test_a_resumed_or_pickled_schedule_draws_the_same(name, stop):
    def bites(_, salience):
        return salience**4

    schedule, resumed = make_schedule(name, seed=5, **SHORT[name]), make_schedule(name, **SHORT[name])
    play(schedule, stop, bites)
    resumed.load_state_dict(json.loads(json.dumps(schedule.state_dict())))
    pickled = pickle.loads(pickle.dumps(schedule))
    assert play(schedule, 50, bites) == play(resumed, 50, bites) == play(pickled, 50, bites)


def test_another_process_draws_the_same():
    code = "from leakgym.curriculum import Fixed; s = Fixed(tiers={'scan', 'fut'}); print([s.sample() for _ in 'abcd'])"
    schedule = Fixed(tiers=["fut", "scan"])
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True) == f"{[schedule.sample() for _ in 'abcd']}\n"
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "Upgrade leakgym"),
        (Linear().state_dict(), "schedule='linear', not 'adaptive'"),
        (Adaptive(bait_free=0.5).state_dict(), "bait_free=0.5, not 0.2"),
        ({"levels": {"fut": 0.5, "hid": 7}}, "level for hid"),
        ({"time": None}, "time must be"),
        ({"settings": None}, "not a schedule's state"),
    ],
)
def test_a_state_that_does_not_fit_is_refused_and_changes_nothing(change, message):
    schedule, other = Adaptive(), Adaptive(seed=1)
    play(other, 5, lambda *_: 1)
    with pytest.raises(InputError, match=message):
        schedule.load_state_dict(other.state_dict() | change)
    assert schedule.state_dict() == Adaptive().state_dict()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: make_schedule("adaptiv"), "Did you mean 'adaptive'"),
        (lambda: make_schedule("linear", steps=5), "Choose from: start, end, groups, tiers, bait_free, seed"),
        (lambda: make_schedule(Fixed(), seed=1), "already made"),
        (lambda: Fixed(1.5), "salience must be"),
        (lambda: Fixed({"hidden": 1}), "Did you mean 'hid'"),
        (lambda: Fixed(tiers=[]), "Choose from: fut"),
        (lambda: Fixed(bait_free=float("nan")), "bait_free must be"),
        (lambda: Linear(groups=0), "groups must be"),
        (lambda: Staged(0.5), "list of saliences"),
        (lambda: Adaptive(step=0), "step must be"),
        (lambda: Fixed().update([0.5]), "not the info"),
        (lambda: Fixed().update(None), "last info"),
    ],
)
def test_a_wrong_argument_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()
