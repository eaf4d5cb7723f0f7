"""What local features gain in a gallery that is made with no flags, and what they cost.

    python benchmarks/local_features.py accuracy covers=DINOv2-small,query.txt,gallery.txt
    python benchmarks/local_features.py cost covers=DINOv2-small,query.txt,gallery.txt

A set is a model (a checkpoint or a name) with its test part. With one list, every other image is
the gallery. `accuracy` compares the first candidates with those of the vectors alone; --unknown
leaves every fourth label out of the gallery. `cost` fills the gallery up with made entries, whose
keypoints are mixtures of the real images', and times a search and an add with them and without.
"""

import argparse
import shutil
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from metric_learning import Embedder, Index
from metric_learning.index.local.shortlist import CODES, LocalUse
from metric_learning.index.local.verification import KEYPOINTS
from metric_learning.inference.embedder import embed_with_labels
from metric_learning.inference.inputs import as_parts
from metric_learning.metrics.embeddings import load_embeddings, save_embeddings, unit_length
from metric_learning.readers.layouts import read_images
from metric_learning.store.opening import open_store
from metric_learning.store.records import Row

CODE_BYTES = 10


def loaded(model):
    name, _, side = model.partition("@")
    shape = {"image_shape": (3, int(side), int(side))} if side else {}
    return Embedder.load(**{"checkpoint" if Path(name).exists() else "model": name}, **shape)


def remember_vectors(embedder, name, parts, cache):
    """So that each image goes through the model once, however many indexes are made."""
    known, embed = {}, embedder.embed
    for number, images in enumerate(parts):
        if not (file := cache / f"{name}-{number}.npz").exists():
            save_embeddings(file, embed_with_labels(embedder, images))
        known.update(zip(images.identities.tolist(), load_embeddings(file).vectors, strict=True))

    def from_memory(given):
        identities = [x for part in as_parts(given) for x in part.identities.tolist()]
        return (
            np.array([known[x] for x in identities])
            if known.keys() >= {*identities}
            else embed(given)
        )

    embedder.embed = from_memory


def accuracy(name, embedder, queries, gallery, folder, options):
    if options.unknown:
        absent = np.unique(gallery.labels)[::4]
        gallery = gallery.take(np.flatnonzero(~np.isin(gallery.labels, absent)))
    index = Index(folder, embedder)
    index.add(gallery)
    queries = queries.take(np.random.default_rng(0).permutation(len(queries))[: options.queries])
    is_known, facts, fused = (
        np.isin(queries.labels, gallery.labels),
        index.info(),
        index.search(queries),
    )
    index.add(gallery.take([0]), local_features=False)
    cells = []
    for results in (index.search(queries), fused):
        first = np.array([[*result.candidates, ""][0] for result in results]) == queries.labels
        named = np.array([result.matched for result in results])
        cells.append(f"{first[is_known].mean():.3f}")
        if options.unknown:
            right, false = (first & named)[is_known].mean(), named[~is_known].mean()
            cells[-1] += f"; {right:.1%} named, {false:.1%} false"
    choice = f"{'on' if facts['local_features'] else 'off'}: {facts['local_features_reason']}"
    print(f"| {name} | {is_known.sum()} | {' | '.join(cells)} | {choice} |", flush=True)


def fill(folder, size):
    """The made entries have codes to be voted for, and are never good enough to be verified."""
    rng = np.random.default_rng(0)
    with open_store(folder).writing() as tables:
        state, codes = tables.state, b"".join(x for _, x in tables.features.each(CODES))
        real = np.frombuffer(codes, np.uint8).reshape(-1, CODE_BYTES)
        for start in range(state.last_id + 1, state.last_id + 1 + size - state.images, 5000):
            ids = range(start, min(start + 5000, state.last_id + 1 + size - state.images))
            vectors = unit_length(rng.standard_normal((len(ids), state.width), np.float32))
            rows = [
                Row(id, f"made:{id}", f"made {id}", f"made {id}", digest=f"{id:032}") for id in ids
            ]
            tables.put(rows, dict(zip(ids, vectors, strict=True)))
            made = real[rng.integers(len(real), size=(len(ids), 300))]
            made[..., 2:] = real[rng.integers(len(real), size=(len(ids), 300)), 2:]
            tables.features.put(CODES, {id: x.tobytes() for id, x in zip(ids, made, strict=True)})
        tables.set_state(changes=state.changes)  # no fit is due


def median_ms(work, items):
    times = []
    for item in items:
        start = time.perf_counter()
        work(item)
        times.append(time.perf_counter() - start)
    return 1000 * np.median(times)


def cost(name, embedder, queries, gallery, folder, options):
    Index(folder / "index", embedder).add(gallery, local_features=True)
    with open_store(folder / "index").reading() as tables:
        sizes = [dict(tables.features.each(kind)) for kind in (KEYPOINTS, CODES)]
    most = max(len(sizes[0][id]) + len(sizes[1][id]) for id in sizes[0])
    print(f"{name}: an image's local features take at most {most:,} bytes.")
    print("| Images | Search without, with | Add one without, with | Memory for the votes |")
    photos = [queries.take([row]) for row in range(20)]
    for size in options.images:
        fill(folder / "index", size)
        searches, adds, memory = [], [], 0
        for is_on in (False, True):
            copy = shutil.copytree(folder / "index", folder / "copy")
            with open_store(copy).writing() as tables:
                use = LocalUse.read(tables)
                replace(use, is_on=is_on).keep(tables)
            index = Index(copy, embedder)
            index.neighbours(1)
            before = psutil.Process().memory_info().rss
            index.search(photos[0])
            memory = psutil.Process().memory_info().rss - before
            searches.append(median_ms(index.search, photos))
            adds.append(
                median_ms(lambda photo, index=index: index.add(photo, "made 200"), photos[:5])
            )
            index.close()
            shutil.rmtree(copy)
        pairs = (f"{off:.0f} ms, {on:.0f} ms ({on / off:.2f})" for off, on in (searches, adds))
        print(f"| {size:,} | {' | '.join(pairs)} | {memory >> 20} MB |", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=["accuracy", "cost"])
    parser.add_argument("sets", nargs="+", metavar="NAME=MODEL[@SIDE],QUERIES[,GALLERY]")
    parser.add_argument("--queries", type=int, help="at most so many, drawn at random")
    parser.add_argument("--unknown", action="store_true")
    parser.add_argument("--images", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--cache", type=Path, default=Path("vectors"))
    options = parser.parse_args()
    options.cache.mkdir(exist_ok=True)
    if options.measure == "accuracy":
        print(
            "| | Known queries | Vectors alone | No flags | The index's choice |\n"
            + "| --- " * 5
            + "|"
        )
    for name, places in (each.split("=") for each in options.sets):
        model, *files = places.split(",")
        embedder, parts = loaded(model), [read_images(file) for file in files]
        if options.measure == "accuracy":
            remember_vectors(embedder, name, parts, options.cache)
        if len(parts) == 1:
            parts = [parts[0].take(np.arange(start, len(parts[0]), 2)) for start in (1, 0)]
        with TemporaryDirectory() as folder:
            measure = accuracy if options.measure == "accuracy" else cost
            measure(name, embedder, *parts, Path(folder), options)


if __name__ == "__main__":
    main()
