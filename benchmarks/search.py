"""Approximate against exact search: recall of the top 10, and speed.

    python benchmarks/search.py                     # 100,000 vectors
    python benchmarks/search.py --vectors 1000000

The vectors are synthetic, shaped like a trained model's: ten a class, the classes in overlapping
categories, and the variance falling off along the dimensions. --isotropic leaves the classes but
takes the other structure away, which is the worst case for an inverted file.
"""

import argparse
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from metric_learning.evaluation.embeddings import unit_length
from metric_learning.index.gallery import Gallery, Item
from metric_learning.index.store import Store
from metric_learning.index.vector_search import exact_search

WIDTH, CLASS_SIZE, QUERIES, SINGLE_QUERIES, K = 128, 10, 1000, 50, 10


def synthetic(count, isotropic):
    """The gallery, its labels, and queries that are new images of its classes."""
    rng = np.random.default_rng(0)

    def normal(rows):
        return rng.standard_normal((rows, WIDTH), np.float32)

    classes = count // CLASS_SIZE
    centres, spread = normal(classes), np.float32(1)
    if not isotropic:
        centres = 0.6 * normal(300)[rng.integers(300, size=classes)] + 0.8 * centres
        spread = np.arange(1, WIDTH + 1, dtype=np.float32) ** -0.35
    labels = np.concatenate([np.arange(count) % classes, rng.integers(classes, size=QUERIES)])
    vectors = unit_length((centres[labels] + 0.7 * normal(len(labels))) * spread)
    return vectors[:count], labels[:count], vectors[count:]


@contextmanager
def timed(title):
    start = time.perf_counter()
    yield
    print(f"{title}: {time.perf_counter() - start:.1f} s", flush=True)


def measure(search, queries):
    """The neighbours, and the milliseconds for a query in a batch and for one alone."""
    start = time.perf_counter()
    found = search(queries).indices
    middle = time.perf_counter()
    for query in queries[:SINGLE_QUERIES]:
        search(query[None])
    alone = (time.perf_counter() - middle) / SINGLE_QUERIES
    return found, 1000 * np.array([(middle - start) / len(queries), alone])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vectors", type=int, default=100_000)
    parser.add_argument("--isotropic", action="store_true")
    options = parser.parse_args()
    vectors, labels, queries = synthetic(options.vectors, options.isotropic)
    items = [Item(f"/{i}.jpg", f"/{i}.jpg", str(label)) for i, label in enumerate(labels)]
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder))
        with timed("build, calibrate and write"), store.writing():
            built = Gallery(vectors[:0]).changed(np.arange(0), items, vectors, approximate=True)
            store.commit(
                built.calibrated(), store.add_model(lambda _: None, "none", "synthetic vectors")
            )
        with timed("open and answer a first query"):
            gallery = Store(Path(folder)).read().gallery
            gallery.search(queries[:1], K)
    truth, exact = measure(lambda batch: exact_search(batch, vectors, K), queries)
    found, approximate = measure(lambda batch: gallery.search(batch, K), queries)
    recall = (truth[:, :, None] == found[:, None, :]).any(axis=2).mean()
    print(f"{gallery.partition.probes} of {len(gallery.partition.centroids)} cells probed")
    print(f"recall of the exact top {K}: {recall:.3f}")
    for way, slow, fast in zip(("in a batch", "alone"), exact, approximate, strict=True):
        print(f"a query {way}: exact {slow:.2f} ms, approximate {fast:.2f} ms, {slow / fast:.1f}x")


if __name__ == "__main__":
    main()
