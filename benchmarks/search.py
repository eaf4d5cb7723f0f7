"""What a large gallery costs: adding one image, opening it, and exact against approximate search.

    python benchmarks/search.py --vectors 10000 100000 1000000
    python benchmarks/search.py --vectors 100000 --index postgresql://...   # an empty database

The vectors are synthetic, shaped like a trained model's: ten a class, the classes in overlapping
categories, and the variance falling off along the dimensions. The model is a tiny one, and the time
that it takes is subtracted.

With --filters it times whole searches with DINOv2-small instead, each under a filter that it has
not been asked before, as ratios to a search without one.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from metric_learning import Embedder, Index
from metric_learning.metrics.embeddings import unit_length
from metric_learning.store.opening import open_store
from metric_learning.store.records import Row
from metric_learning.store.vector_search import exact_search

WIDTH, CLASS_SIZE, QUERIES, K, AT_ONCE = 384, 10, 50, 10, 50_000
FILTERS = {
    "0.1% pass": "shop={}",
    "10% pass": "price<=10.{}",
    "Half pass": "price>50.{}",
    "All but 0.1% pass": "shop!={}",
    "Three conditions": "price>20.{} price<80 size=1 size=2",
}


def synthetic(count):
    rng, classes = np.random.default_rng(0), count // CLASS_SIZE

    def normal(rows):
        return rng.standard_normal((rows, WIDTH), np.float32)

    centres = 0.6 * normal(300)[rng.integers(300, size=classes)] + 0.8 * normal(classes)
    labels, spread = np.arange(count) % classes, np.arange(1, WIDTH + 1, dtype=np.float32) ** -0.35
    return unit_length((centres[labels] + 0.7 * normal(count)) * spread), labels


def seconds(call, *arguments, **options):
    start = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - start


def attributes_of(id):
    return {"price": str(id * 7919 % 10_000 / 100), "shop": str(id % 997), "size": str(id % 5)}


def fill(place, vectors, labels):
    """Straight into the store, after the first image, which has the id 1."""
    store = open_store(place)
    for start in range(0, len(vectors), AT_ONCE):
        ids = range(start + 2, min(start + AT_ONCE, len(vectors)) + 2)
        rows = [Row(id, f"/{id}.jpg", f"/{id}.jpg", str(labels[id - 2])) for id in ids]
        rows = [replace(row, attributes=attributes_of(row.id)) for row in rows]
        with store.writing() as tables:
            tables.put(rows, {id: vectors[id - 2] for id in ids})
    store.close()


def measure(place, count, folder):
    model = Embedder.load(model="Conv4", image_shape="3,16,16", embedding_size=WIDTH)
    pictures = iter(np.random.default_rng(0).integers(256, size=(200, 32, 32, 3), dtype=np.uint8))
    vectors, labels = synthetic(count)
    Index(place, model).add(next(pictures), "first")
    fill(place, vectors, labels)
    np.save(folder / "plain.npy", vectors)
    reading = seconds(np.load, folder / "plain.npy")
    truth = exact_search(vectors[:QUERIES], vectors, K + 1).ids[:, 1:] + 2
    del vectors
    for approximate in (False, True):
        writer = Index(place, model)
        fitting = seconds(writer.add, next(pictures), "first", approximate=approximate)
        fitting += seconds(writer.close)  # which waits for a fit in the background
        opening = seconds(lambda: Index(place, model).neighbours([2], K))
        index = Index(place, model)
        found = [index.neighbours([row + 2], K)[0] for row in range(QUERIES)]
        recall = np.mean(
            [[x.id in ids for x in each] for each, ids in zip(found, truth, strict=True)]
        )
        searching = median(seconds(index.neighbours, [row + 2], K) for row in range(QUERIES))
        embedding = median(seconds(model.embed, next(pictures)) for _ in range(10))
        adding = []
        for label in map(str, range(20)):
            picture = next(pictures)
            added, answered = seconds(index.add, picture, label), seconds(index.search, picture)
            # What a first search after the change costs beyond a second one belongs to the change.
            adding.append(added - embedding + answered - seconds(index.search, picture))
        index.close()
        print(
            f"| {count:,} | {'approximate' if approximate else 'exact'} | {fitting:.1f} s "
            f"| {1000 * median(adding):.0f} ms | {opening:.2f} s ({reading:.2f} s) "
            f"| {1000 * searching:.1f} ms | {recall:.3f} |",
            flush=True,
        )


def measure_filters(place, count, _folder):
    model = Embedder.load(model="DINOv2-small")
    picture = np.random.default_rng(0).integers(256, size=(224, 224, 3), dtype=np.uint8)
    Index(place, model).add(picture, "first", local_features=False)
    fill(place, *synthetic(count))
    for approximate in (False, True):
        index = Index(place, model)
        index.add([], approximate=approximate)
        index.close()
        index.search(picture)
        cells = [f"{count:,}", "approximate" if approximate else "exact"]
        for where in FILTERS.values():
            pairs = [
                [seconds(index.search, picture, where=x) for x in (None, where.format(n).split())]
                for n in range(9)
            ]
            cells.append(f"{median(filtered / plain for plain, filtered in pairs):.2f}")
        print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--vectors", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--index", help="left out, a temporary folder")
    parser.add_argument("--filters", action="store_true")
    options = parser.parse_args()
    if options.index and len(options.vectors) > 1:
        parser.error("a database holds one index, so give one number of --vectors")
    costs = ["Fit", "Add one", "Open (read a file)", "One query", f"Top {K} found"]
    print("| Images | Search |", " | ".join(FILTERS if options.filters else costs), "|")
    print("| --- " * 7 + "|")
    run = measure_filters if options.filters else measure
    for count in options.vectors:
        with tempfile.TemporaryDirectory() as folder:
            run(options.index or Path(folder, "index"), count, Path(folder))


if __name__ == "__main__":
    main()
