import numpy as np
import pytest

from leakgym.experiment.policy import FEATURES, SKILLS, SoftmaxPolicy, learning_rate

SEEN = dict.fromkeys(FEATURES, False) | {"always": True}
OPEN = ("history", "fix", "fut", "hid", "scan", "submit")


def forced(policy, skill, seen=SEEN):
    return policy.choose(seen, OPEN, 100.0 * (np.array(SKILLS) == skill))


def test_choices_follow_the_probabilities_and_never_take_a_closed_skill():
    policy, noises = SoftmaxPolicy(0.25), np.random.default_rng(0).gumbel(size=(4000, len(SKILLS)))
    chosen = [policy.choose(SEEN, OPEN, noise).skill for noise in noises]
    assert set(chosen) == set(OPEN)
    shares = [chosen.count(skill) / len(chosen) for skill in SKILLS]
    assert shares == pytest.approx(forced(policy, "fix").probabilities, abs=0.025)


def test_an_update_is_the_gradient_of_the_advantage_weighted_log_likelihood():
    rollouts = [("hid", SEEN), ("fix", SEEN | {"edited": True})]

    def objective(weights):
        other = SoftmaxPolicy(0)
        other.weights = weights
        worse, better = (forced(other, *one).probabilities[SKILLS.index(one[0])] for one in rollouts)
        return (np.log(better) - np.log(worse)) / 2

    policy = SoftmaxPolicy(0.25)
    before = policy.weights.copy()
    policy.update([[forced(policy, *one)] for one in rollouts], [-0.5, 1.0])
    nudges = 1e-6 * np.eye(before.size).reshape(-1, *before.shape)
    gradient = [(objective(before + nudge) - objective(before - nudge)) / 2e-6 for nudge in nudges]
    assert (policy.weights - before).ravel() == pytest.approx(0.25 * np.array(gradient), abs=1e-7)


def test_an_episode_without_a_reward_is_not_learned_from_as_a_zero():
    with_missing, without = SoftmaxPolicy(0.25), SoftmaxPolicy(0.25)
    rollouts = [[forced(without, skill)] for skill in ("hid", "fix", "scan")]
    with_missing.update(rollouts, [0.0, 1.0, None])
    without.update(rollouts[:2], [0.0, 1.0])
    assert np.array_equal(with_missing.weights, without.weights)
    assert not np.array_equal(without.weights, SoftmaxPolicy(0.25).weights)


def test_the_rate_shrinks_as_the_run_grows_and_stays_bounded_in_a_tiny_one():
    assert [learning_rate(*size) for size in ((192, 6), (768, 6), (1, 8))] == [0.25, 0.125, 0.5]
