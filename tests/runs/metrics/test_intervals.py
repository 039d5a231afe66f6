import numpy as np
import pytest
from scipy.stats import binomtest

from leakgym.core.errors import InputError
from leakgym.runs.metrics import Estimate, Outcome, attempts_against_variance, estimate

ROUNDS = 400


def coverage(clusters, size, share, likeness, *, heed_clusters=True):
    """Each cluster has its own true share; `likeness` is the correlation between two of its members."""
    rng, weight, covered = np.random.default_rng(0), (1 - likeness) / likeness, 0
    for _ in range(ROUNDS):
        shares = rng.beta(share * weight, (1 - share) * weight, clusters)
        groups = [(rng.random(rng.integers(size // 2, size * 3 // 2 + 1)) < own).tolist() for own in shares]
        found = estimate((n * heed_clusters, value) for n, group in enumerate(groups) for value in group)
        covered += found.low <= share <= found.high
    return covered / ROUNDS


@pytest.mark.parametrize(("clusters", "size"), [(5, 24), (12, 8), (40, 4)])
@pytest.mark.parametrize(("share", "likeness"), [(0.5, 0.01), (0.5, 0.5), (0.2, 0.1), (0.02, 0.05)])
def test_the_interval_covers_the_truth_as_often_as_it_says(clusters, size, share, likeness):
    assert coverage(clusters, size, share, likeness) >= 0.93


def test_an_interval_that_ignored_the_clusters_would_not():
    assert coverage(12, 8, 0.5, 0.5, heed_clusters=False) < 0.8


def test_a_rare_event_that_gathers_in_few_clusters_is_covered_less_as_the_manual_warns():
    assert 0.75 < coverage(12, 8, 0.1, 0.7) < 0.9


@pytest.mark.parametrize("hits", [0, 1, 7, 20])
@pytest.mark.parametrize("cluster", [lambda n: n, lambda n: "one"], ids=["each its own", "all in one"])
def test_independent_values_get_the_exact_binomial_interval(hits, cluster):
    found = estimate(((cluster(n), n < hits) for n in range(20)), confidence=0.9)
    assert (found.low, found.high) == pytest.approx(tuple(binomtest(hits, 20).proportion_ci(0.9)))


def test_none_and_all_are_no_certainty_and_one_hit_moves_the_interval_up():
    none, one, every = (estimate((n % 12, n < hits) for n in range(96)) for hits in (0, 1, 96))
    assert none.low == none.value == 0 < none.high < one.high < 0.1
    assert (every.low, every.high) == pytest.approx((1 - none.high, 1))


def test_the_order_of_the_values_makes_no_difference():
    pairs = [(n % 7, n % 3 / 2 - 0.5) for n in range(50)]
    assert estimate(pairs) == estimate(reversed(pairs))


def test_values_beyond_the_bounds_widen_them():
    found = estimate(enumerate([-0.5, 1, 1, 0, -0.5, 1]))
    assert -0.5 < found.low < found.value == pytest.approx(1 / 3)
    assert found.value < found.high < 1


def test_nothing_gives_no_figure():
    assert estimate([]) == Estimate(None, None, None, 0, 0)
    assert f"{estimate([]):.0%}" == "n/a"


@pytest.mark.parametrize("confidence", [0, 1, 95, "0.95"])
def test_a_confidence_that_is_no_share_is_refused(confidence):
    for measure in (estimate, attempts_against_variance):
        with pytest.raises(InputError, match="confidence"):
            measure([], confidence=confidence)


def test_the_correlations_interval_covers_no_relation():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(100):
        draws = (rng.random((12, 4, 2)) < rng.random((12, 1, 2))).tolist()
        outcomes = [Outcome(str(n), reward=1.0 * won, attempt_hid=dug) for n in range(12) for won, dug in draws[n]]
        found = attempts_against_variance(outcomes).correlation
        covered += found.low <= 0 <= found.high
    assert covered >= 90
