import numpy as np
import pytest

from metric_learning.metrics import suspects as module


@pytest.fixture
def planted():
    """Thirty tight classes of twelve, in which five images have the next class's label."""
    rng = np.random.default_rng(0)
    classes = np.arange(30).repeat(12)
    vectors = rng.normal(size=(30, 32))[classes] + 0.3 * rng.normal(size=(len(classes), 32))
    wrong = [3, 50, 122, 200, 341]
    labels = classes + np.isin(np.arange(len(classes)), wrong)
    return vectors.astype(np.float32), labels.astype(str).tolist(), classes, wrong


@pytest.mark.parametrize("agreement", [0, 0.8])
def test_planted_labels_are_the_suspects_and_the_witness_has_the_true_one(planted, agreement):
    vectors, labels, classes, wrong = planted
    found = module.suspects(vectors, labels, agreement=agreement)
    assert sorted(each.row for each in found) == wrong
    assert all(labels[each.witness] == str(classes[each.row]) for each in found)


def test_a_large_gallery_finds_them_among_its_least_typical_images(planted, monkeypatch):
    vectors, labels, _, wrong = planted
    monkeypatch.setattr(module, "_MOST_PAIRS", 20 * len(vectors))
    assert sorted(each.row for each in module.suspects(vectors, labels, most=10)) == wrong


def test_agreement_leaves_out_an_image_whose_neighbours_are_mixed():
    angles = np.radians([0, 1, 2, 3, 4, 5, 60, 61, 62])
    vectors = np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)
    labels = ["a", "b", "c", "b", "c", "b", "a", "a", "a"]
    assert 0 in [each.row for each in module.suspects(vectors, labels)]
    assert 0 not in [each.row for each in module.suspects(vectors, labels, agreement=0.8)]
