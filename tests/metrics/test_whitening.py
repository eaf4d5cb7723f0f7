import numpy as np
import pytest

from metric_learning.metrics.whitening import fit_whitening


def _classes_under_one_large_nuisance(seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(40).repeat(4)
    vectors = rng.normal(size=(40, 16))[labels] + rng.normal(0, 0.2, (160, 16))
    vectors[:, 0] += rng.normal(0, 20, 160)
    return vectors, labels


def _recall(vectors, labels):
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return (labels[(vectors @ vectors.T - 2 * np.eye(len(vectors))).argmax(1)] == labels).mean()


def test_it_carries_over_to_other_classes():
    whitening = fit_whitening(*_classes_under_one_large_nuisance(0), strength=0.9)
    vectors, labels = _classes_under_one_large_nuisance(1)
    assert _recall(whitening(vectors), labels) > _recall(vectors, labels) + 0.2


@pytest.mark.parametrize("count", [6, 60])
def test_it_is_the_inverse_root_of_the_shrunk_covariance(count):
    vectors = np.random.default_rng(0).normal(size=(count, 20))
    labels = np.array(["", "", *np.arange(count - 2) // 2])
    pairs = vectors[2:].reshape(-1, 2, 20)
    within, total = (
        np.cov((pairs - pairs.mean(1, keepdims=True)).reshape(-1, 20).T),
        np.cov(vectors.T),
    )
    covariance = 20 * (0.9 * within / np.trace(within) + 0.1 * total / np.trace(total))
    matrix = fit_whitening(vectors, labels, 0.7).matrix
    np.testing.assert_allclose(
        matrix @ (0.7 * covariance + 0.3 * np.eye(20)) @ matrix, np.eye(20), atol=1e-5
    )


def test_equal_vectors_give_none():
    assert fit_whitening(np.ones((3, 4)), np.arange(3)) is None
    assert fit_whitening(np.ones((0, 4)), np.arange(0)) is None
