"""Coverage by simulation, and the words that go with a score."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from metric_learning.metrics.bootstrap import intervals

TRIALS = 400
# How a class's chance of a right answer is drawn, and its mean.
POPULATIONS = {
    "alike": (lambda rng, n: np.full(n, 0.7), 0.7),
    "spread": (lambda rng, n: rng.beta(2, 2, n), 0.5),
    "nearly perfect": (lambda rng, n: rng.beta(4.9, 0.1, n), 0.98),
    "a tenth fail wholly": (lambda rng, n: 0.99 * (rng.random(n) < 0.9), 0.891),
    "nearly hopeless": (lambda rng, n: rng.beta(0.2, 3.8, n), 0.05),
    "all or nothing": (lambda rng, n: rng.random(n) < 0.6, 0.6),
}


def class_sizes(rng, count, uneven):
    return np.ceil(rng.lognormal(2, 1, count)).astype(int) if uneven else np.full(count, 20)


def simulated(population, count, uneven):
    """The lower ends, the upper ends and the scores of many test sets."""
    rng, found = np.random.default_rng(0), []
    for _ in range(TRIALS):
        classes = np.arange(count).repeat(class_sizes(rng, count, uneven))
        right = rng.random(len(classes)) < POPULATIONS[population][0](rng, count)[classes]
        found.append((*intervals({"": right}, classes)[""], right.mean()))
    return np.transpose(found)


@pytest.mark.parametrize("uneven", [False, True])
@pytest.mark.parametrize("count", [2, 8, 40, 200])
@pytest.mark.parametrize("population", POPULATIONS)
def test_the_interval_covers_the_truth(population, count, uneven):
    low, high, _ = simulated(population, count, uneven)
    truth = POPULATIONS[population][1]
    assert ((low <= truth) & (truth <= high)).mean() >= 0.93  # 0.95, less the simulation's noise


def test_with_many_classes_it_is_hardly_wider_than_the_scores_spread():
    low, high, scores = simulated("spread", 200, uneven=False)
    assert np.mean(high - low) < 1.2 * 2 * 1.96 * scores.std()


@pytest.mark.parametrize(("right", "count"), [(8, 8), (0, 8), (1, 2), (37, 40)])
def test_whole_classes_give_the_exact_binomial_interval(right, count):
    classes = np.arange(count).repeat(5)
    expected = binomtest(right, count).proportion_ci()
    assert intervals({"": classes < right}, classes)[""] == pytest.approx(tuple(expected))


@given(st.lists(st.tuples(st.integers(0, 5), st.floats(0, 1)), min_size=2, max_size=60))
def test_the_interval_holds_the_score_and_has_a_width(queries):
    classes, values = np.transpose(queries)
    for low, high in intervals({"": values}, classes).values():
        assert 0 <= low <= values.mean() <= high <= 1
        assert high - low > 0.05


@pytest.mark.parametrize("uneven", [False, True])
@pytest.mark.parametrize("count", [2, 4, 8, 40])
@pytest.mark.parametrize("population", ["spread", "nearly perfect", "all or nothing"])
def test_two_equal_models_seldom_differ(population, count, uneven):
    rng, differing = np.random.default_rng(0), 0
    for _ in range(TRIALS):
        classes = np.arange(count).repeat(class_sizes(rng, count, uneven))
        chances = [POPULATIONS[population][0](rng, count)[classes] for _ in "ab"]
        one, other = 1.0 * (rng.random((2, len(classes))) < chances)
        low, high = intervals({"": one - other}, classes, paired=True)[""]
        differing += not low < 0 < high
    assert differing / TRIALS <= 0.07


def test_a_small_gain_counts_once_six_classes_agree_as_in_the_sign_test():
    for count, counts in ((5, False), (6, True)):
        classes = np.arange(count).repeat(50)
        low, _ = intervals({"": np.full(len(classes), 0.03)}, classes, paired=True)[""]
        assert (low > 0) == counts
