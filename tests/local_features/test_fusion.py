import numpy as np
import pytest

from metric_learning.index.local.fusion import (
    USUAL_WEIGHT,
    fit_weight,
    fused_scores,
    linked_pairs,
)


def queries(seed, count=200):
    """The first candidate is the right one, and the cosines know it about half of the time."""
    random, right = np.random.default_rng(seed), np.tile(np.arange(10) == 0, (count, 1))
    return random, random.normal(0.5, 0.1, right.shape) + 0.15 * right, right


def test_no_evidence_leaves_the_cosine_and_a_re_photo_outweighs_it():
    scores = fused_scores(np.array([0.7, 0.2]), np.array([0, 150]), USUAL_WEIGHT)
    assert scores[0] == 0.7 < scores[1]


@pytest.mark.parametrize("seed", range(5))
def test_evidence_gets_weight_only_where_it_tells_the_label(seed):
    random, cosines, right = queries(seed)
    noise = random.exponential(5, right.shape) * (random.random(right.shape) < 0.1)
    assert fit_weight(cosines, noise, right) == 0
    evidence = noise + 60 * right
    scores = fused_scores(cosines, evidence, fit_weight(cosines, evidence, right))
    assert (scores.argmax(axis=1) == 0).mean() > 0.98


@pytest.mark.parametrize("count", [0, 3])
def test_a_few_queries_prove_nothing(count):
    _, cosines, right = queries(0, count)
    assert fit_weight(cosines - right, 100.0 * right, right) == 0


def test_a_shared_background_does_not_link_two_things():
    candidates = np.array([[1, 2], [0, 4], [0, 3], [2, 5], [1, 5], [4, 3]])
    evidence = np.array([[90, 40], [88, 30], [40, 70], [0, 0], [30, 6], [6, 0]])
    assert linked_pairs(candidates, evidence).tolist() == [[0, 1], [2, 3]]
    assert linked_pairs(candidates, 0 * evidence).shape == (0, 2)
