import subprocess
import sys

import numpy as np
import pytest

from metric_learning.evaluation.calibration import TRAINED, Calibration
from metric_learning.evaluation.embeddings import Embeddings, unit_length
from metric_learning.index.gallery import Gallery, Item
from metric_learning.index.store import Store
from tests.evaluation.brute_force import clustered


def items_for(labels):
    return [Item(f"{row}", f"{row}", str(label)) for row, label in enumerate(labels)]


def test_approximate_search_keeps_its_recall_through_changes_and_storage(tmp_path):
    vectors = unit_length(clustered(300, 20, noise=0.6).vectors)
    np.random.default_rng(0).shuffle(vectors)
    queries, vectors = vectors[:400], vectors[400:]
    gallery = Gallery(vectors[:0]).changed(np.arange(0), items_for(range(300)), vectors[:300], True)
    gallery = gallery.changed(np.arange(300), items_for(range(4000)), vectors[300:4000])
    gallery = gallery.changed(np.arange(600, 4000), items_for(range(5000)), vectors[4000:])
    store = Store(tmp_path)
    store.commit(gallery, store.add_model(lambda _: None, "", ""))
    gallery = Store(tmp_path).read().gallery
    assert gallery.partition.probes < len(gallery.partition.centroids) / 4
    truth = np.argsort(-queries @ vectors[600:].T)[:, :10]
    together = gallery.search(queries, 10).indices
    alone = np.concatenate([gallery.search(query[None], 10).indices for query in queries])
    assert (together == alone).mean() > 0.999
    assert (truth[:, :, None] == together[:, None]).any(axis=2).mean() >= 0.95
    assert len(set(gallery.search(queries[:1], 9999).indices[0])) == 5000


@pytest.mark.parametrize("count", [1, 2, 40])
def test_a_tiny_gallery_may_be_approximate(count):
    vectors = unit_length(clustered(count, 1, noise=0).vectors)
    gallery = Gallery(vectors[:0]).changed(np.arange(0), items_for(range(count)), vectors, True)
    assert gallery.search(vectors, 3).indices[:, 0].tolist() == list(range(count))


def test_the_calibration_is_the_one_nearest_to_new_classes_in_this_gallery():
    data = clustered(30, 5, noise=0.5)
    gallery = Gallery(unit_length(data.vectors), items_for(data.labels))
    models_own, trained = Calibration((0.5,) * 200, 40, 200), set(data.labels)
    strangers = Embeddings(np.eye(16)[:1], ["new"])
    own = gallery.calibrated({"0", "1"}, models_own, strangers).calibration
    assert (own.stranger_classes, own.basis) == (28, "held-out classes in the gallery")
    carried = gallery.calibrated(trained, models_own, strangers).calibration
    assert carried.stranger_scores == pytest.approx([gallery.vectors[:, 0].max()], abs=1e-6)
    assert gallery.calibrated(trained).calibration.basis == TRAINED
    unlabelled = Gallery(gallery.vectors, items_for([""] * 150))
    assert unlabelled.calibrated(trained, models_own, strangers).calibration == models_own


def test_faiss_searches_rightly_when_paddle_was_loaded_first(run, patterns):
    """The two bring different OpenMP runtimes. The commands load them in the other order."""
    code = f"""
import numpy as np
from metric_learning import Embedder
embedder = Embedder.load({str(run.checkpoint)!r})
before = embedder.embed({str(patterns)!r})
from metric_learning.index.vector_search import Partition, exact_search
vectors = np.random.default_rng(0).normal(size=(3000, 64)).astype(np.float32)
vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
assert (exact_search(vectors, vectors, 2).indices[:, 0] == np.arange(3000)).all()
assert (Partition.train(vectors).search(vectors[:4], 2).indices[:, 0] == np.arange(4)).all()
assert (embedder.embed({str(patterns)!r}) == before).all()
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)
