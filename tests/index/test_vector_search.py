import subprocess
import sys

import numpy as np
import pytest

from metric_learning import Index
from metric_learning.metrics.embeddings import unit_length
from metric_learning.store.opening import open_store
from metric_learning.store.records import Row
from metric_learning.store.vector_search import exact_search
from tests.index.checks import png
from tests.metrics.brute_force import clustered


@pytest.mark.parametrize("queries", [0, 1, 7, 8, 30])
@pytest.mark.parametrize("count", [0, 3, 200, 500, 1000])
def test_few_and_many_queries_find_what_brute_force_finds(queries, count):
    rng = np.random.default_rng(0)
    vectors = unit_length(rng.standard_normal((1000, 9), np.float32))
    asked, rows = vectors[:queries], np.sort(rng.choice(1000, count, replace=False))
    truth = np.argsort(-asked @ vectors[rows].T)[:, :5]
    np.testing.assert_array_equal(exact_search(asked, vectors[rows], 5).ids, truth)
    np.testing.assert_array_equal(exact_search(asked, vectors, 5, rows).ids, rows[truth])


def test_approximate_search_keeps_its_recall_and_filters_exactly(embedder, location):
    vectors = unit_length(clustered(150, 20, noise=0.6, width=embedder.width).vectors)
    np.random.default_rng(0).shuffle(vectors)
    index = Index(location, embedder)
    index.add([], approximate=True)
    for ids in np.split(np.arange(1, 3001), [200, 2500]):
        rows = [Row(id, str(id), str(id), attributes={"n": str(id % 100)}) for id in ids.tolist()]
        with open_store(location).writing() as tables:
            tables.put(rows, dict(zip(ids.tolist(), vectors[ids - 1], strict=True)))
        index.add([])
        index.close()
    state = open_store(location).state()
    assert state.indexed_images
    assert state.probes < 25  # of 100 cells
    index.neighbours(1)
    index.remove(ids=range(1, 101))
    left, found = np.arange(101, 3001), []
    for id in range(101, 201):
        order = left[np.argsort(-vectors[left - 1] @ vectors[id - 1])[1:]]
        found += [match.id in order[:10] for match in index.neighbours(id, 10)[0]]
        filtered = [match.id for match in index.neighbours(id, 10, where={"n": 7})[0]]
        assert filtered == order[order % 100 == 7][:10].tolist()
    assert sum(found) >= 950
    assert len(index.neighbours(101, 9999)[0]) == 2899
    (id,) = index.add(png(1)).ids
    assert index.search(png(1))[0].matches[0].id == id


def test_faiss_works_when_paddle_was_loaded_first(run, patterns):
    """The two bring different OpenMP runtimes."""
    code = f"""
from metric_learning import Embedder
from metric_learning.store.vector_search import exact_search, train_centroids
embedder = Embedder.load({str(run.checkpoint)!r})
before = embedder.embed({str(patterns)!r})
centroids = train_centroids(before.repeat(50, axis=0))
# There are more centroids than photos, though k-means may still leave a few to share one.
assert (exact_search(before, centroids, 1).scores > 0.99).mean() > 0.7
assert (embedder.embed({str(patterns)!r}) == before).all()
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)
