import numpy as np

from metric_learning.index.review import confusions as module
from metric_learning.metrics import neighbour_graph
from metric_learning.metrics.embeddings import unit_length
from tests.index.test_review import store_of


def gallery(count):
    rng = np.random.default_rng(0)
    classes = np.arange(count).repeat(rng.integers(1, 7, count))
    centres = rng.normal(size=(20, 16))[np.arange(count) % 20] + 0.3 * rng.normal(size=(count, 16))
    vectors = centres[classes] + 0.3 * rng.normal(size=(len(classes), 16))
    return unit_length(vectors.astype(np.float32)), classes.astype(str)


def test_each_label_gets_the_one_whose_mean_is_nearest(tmp_path):
    vectors, labels = gallery(200)
    means = {x: unit_length(vectors[labels == x].mean(axis=0)[None])[0] for x in set(labels)}
    nearest = {x: max(means.keys() - {x}, key=lambda y: means[x] @ means[y]) for x in means}
    found = module.confusions(vectors, labels.tolist())
    assert {label: each.other for label, each in found.items()} == nearest
    with store_of(tmp_path / "gallery", vectors, labels.tolist()).searching() as tables:
        singly = module.confusions_of(tables, list(means))
    assert np.mean([singly[label].other == other for label, other in nearest.items()]) > 0.95


def test_the_graph_finds_nearly_the_same_labels(monkeypatch):
    vectors, labels = gallery(600)
    exact = module.confusions(vectors, labels.tolist())
    monkeypatch.setattr(neighbour_graph, "MOST_SEARCHED_EXACTLY", 10)
    near = module.confusions(vectors, labels.tolist())
    assert np.mean([near[label].other == each.other for label, each in exact.items()]) > 0.95


def test_only_labels_whose_images_mingle_are_warned_of(tmp_path, caplog):
    rng = np.random.default_rng(0)
    classes = np.r_[np.arange(90).repeat(rng.integers(1, 5, 90)), [90] * 12]
    spread = np.where(classes == 90, 0.5, 1.3)[:, None]
    vectors = rng.normal(size=(91, 32))[classes] + spread * rng.normal(size=(len(classes), 32))
    vectors = unit_length(vectors.astype(np.float32))
    labels = [*map(str, classes[:-12]), *["mug", "cup"] * 6]
    nearest = (vectors @ vectors.T - 2 * np.eye(len(vectors))).argmax(axis=1)
    assert np.sum(classes[nearest] != classes) > 10
    found = module.confusions(vectors, labels).items()
    module.warn_of_confusions(store_of(tmp_path / "gallery", vectors, labels), found)
    (warning,) = caplog.messages
    assert '"mug"' in warning and '"cup"' in warning
