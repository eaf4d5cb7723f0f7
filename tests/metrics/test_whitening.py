import numpy as np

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


def test_unlabelled_images_are_no_class():
    vectors = np.random.default_rng(0).normal(size=(6, 4))
    assert fit_whitening(vectors, np.array(["", "", "", "a", "b", "c"])) is None
    assert fit_whitening(vectors[:0], np.array([], str)) is None
    assert fit_whitening(vectors, np.array(["", "", "", "a", "a", "c"])) is not None
