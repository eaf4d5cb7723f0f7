import numpy as np
import pytest

from metric_learning.index.review import confusions as module
from metric_learning.metrics.embeddings import unit_length
from tests.index.test_review import store_of


def gallery(count):
    rng = np.random.default_rng(0)
    classes = np.arange(count).repeat(rng.integers(1, 7, count))
    centres = rng.normal(size=(20, 16))[np.arange(count) % 20] + 0.3 * rng.normal(size=(count, 16))
    vectors = centres[classes] + 0.3 * rng.normal(size=(len(classes), 16))
    return unit_length(vectors.astype(np.float32)), classes.astype(str)


def test_shares_are_those_of_a_plain_loop():
    def nearest_own(own):
        return (own @ own.T - 9 * np.eye(len(own))).max(axis=1) if len(own) > 1 else np.ones(1)

    vectors, labels = gallery(200)
    found = module.confusions(vectors, labels.tolist())
    assert len(found) == 200
    for each in found.values():
        own, theirs = vectors[labels == each.label], vectors[labels == each.other]
        needed = nearest_own(own) if len(own) > 1 else np.median(nearest_own(theirs))
        assert each.share == pytest.approx(np.mean((own @ theirs.T).max(axis=1) >= needed - 1e-6))


def test_cells_find_nearly_the_same_labels(monkeypatch):
    vectors, labels = gallery(600)
    exact = module.confusions(vectors, labels.tolist())
    monkeypatch.setattr(module, "_MOST_SEARCHED_EXACTLY", 10)
    monkeypatch.setattr(module, "_LABELS_A_CELL", 20)
    near = module.confusions(vectors, labels.tolist())
    assert np.mean([near[label].other == each.other for label, each in exact.items()]) > 0.95


def test_only_labels_whose_images_mingle_are_warned_of(tmp_path, caplog):
    rng = np.random.default_rng(0)
    classes = np.r_[np.arange(90).repeat(rng.integers(1, 5, 90)), [90] * 12]
    spread = np.where(classes == 90, 0.5, 1.3)[:, None]
    vectors = rng.normal(size=(91, 32))[classes] + spread * rng.normal(size=(len(classes), 32))
    vectors = unit_length(vectors.astype(np.float32))
    labels = [*map(str, classes[:-12]), *["mug", "cup"] * 6]
    found = module.confusions(vectors, labels).values()
    assert sum(each.share >= 0.2 for each in found) > 10
    module.warn_of_confusions(store_of(tmp_path / "gallery", vectors, labels), found)
    (warning,) = caplog.messages
    assert '"mug"' in warning and '"cup"' in warning
