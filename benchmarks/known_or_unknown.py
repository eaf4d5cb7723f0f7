"""How many known queries a gallery's rule names rightly, and how many unknown ones at all.

    python benchmarks/known_or_unknown.py sizes cars=MODEL,test.txt dogs=MODEL,query.txt,gallery.txt
    python benchmarks/known_or_unknown.py replies studio=MODEL,query.txt,studio.txt,samples.txt
    python benchmarks/known_or_unknown.py together cars=MODEL,test.txt

A set is a model (a checkpoint or a name) with its test part. With one list, every other image is
the gallery. A draw takes so many labels with so many images, fits the rule as an index does, and
asks queries of those labels and of the others. A full gallery has three quarters of the labels.

`sizes` also gives the best single cosine threshold, which is chosen for each draw with the answers
in hand, to let 5% of its unknown queries pass. `replies` adds true replies in a random order, from
the third list or else from half of the queries. `together` joins several photos of one label.
Neither local features nor the model's held-out vectors are used.
"""

import argparse
from pathlib import Path

import numpy as np

from metric_learning import Embedder
from metric_learning.index.decision.fitting import calibrate
from metric_learning.index.decision.probes import Gallery
from metric_learning.index.decision.rule import NEIGHBOURS, Policy, Shortlist
from metric_learning.inference.embedder import embed_with_labels
from metric_learning.metrics.embeddings import load_embeddings, save_embeddings
from metric_learning.readers.layouts import read_images

SIZES = {"10 x 1": (10, 1), "10 x 4": (10, 4), "17 x 6": (17, 6), "30 x 4": (30, 4)}
SIZES["full"] = (None, None)
QUERIES_A_SIDE = 150


def embedded(name, model, files, cache):
    """The vectors are kept in `cache`, under the set's name."""
    parts = []
    for number, file in enumerate(files):
        if not (kept := cache / f"{name}-{number}.npz").exists():
            embedder = Embedder.load(**{"checkpoint" if Path(model).exists() else "model": model})
            save_embeddings(kept, embed_with_labels(embedder, read_images(file)))
        parts.append(load_embeddings(kept))
    return parts if parts[1:] else halves(parts[0])


def halves(photos):
    return [photos.take(np.arange(start, len(photos), 2)) for start in (1, 0)]


def drawn(queries, gallery, rng, labels=None, size=None):
    names = rng.permutation(np.intersect1d(gallery.labels, queries.labels))
    names = names[: labels or len(names) * 3 // 4]
    rows = [rng.permutation(np.flatnonzero(gallery.labels == name))[:size] for name in names]
    return gallery.take(np.concatenate(rows))


def some_of(queries, gallery, rng):
    is_known = np.isin(queries.labels, gallery.labels)
    sides = [rng.permutation(np.flatnonzero(x))[:QUERIES_A_SIDE] for x in (is_known, ~is_known)]
    return queries.take(np.concatenate(sides))


def shares(rule, gallery, photos, labels):
    """`photos` are [queries, photos of each, D]."""
    images, whitened, found = rule.space.whitened(gallery.vectors), rule.space.whitened(photos), []
    nearest = np.argsort(-photos.mean(axis=1) @ gallery.vectors.T, axis=1)[:, :NEIGHBOURS]
    for own, ready, rows in zip(photos, whitened, nearest, strict=True):
        shortlist = Shortlist(own, gallery.vectors[rows], gallery.labels[rows].tolist())
        evidence = rule.space.evidence(shortlist, np.vstack([ready, images[rows]]))
        found.append(rule.decide(evidence, Policy()))
    verdicts, is_known = np.array([x.verdict for x in found]), np.isin(labels, gallery.labels)
    is_first = np.array([x.candidates[0] for x in found]) == labels
    return {
        "named rightly": (is_first & (verdicts == "match"))[is_known].mean(),
        "unknown, named": (verdicts == "match")[~is_known].mean(),
        "first right": is_first[is_known].mean(),
        "right first, told no match": (verdicts == "no_match")[is_first].sum()
        / max(is_first.sum(), 1),
        "unknown, told no match": (verdicts == "no_match")[~is_known].mean(),
    }


def sizes(parts, rng, options):
    for title in options.sizes:
        if title != "10 x 1" and title != "full" and len(set(parts[1].labels)) == len(parts[1]):
            continue  # one picture a label
        gallery = drawn(*parts[:2], rng, *SIZES[title])
        queries = some_of(parts[0], gallery, rng)
        found = shares(
            calibrate(Gallery.of(gallery)), gallery, queries.vectors[:, None], queries.labels
        )
        cosines, is_known = (
            queries.vectors @ gallery.vectors.T,
            np.isin(queries.labels, gallery.labels),
        )
        is_nearest = gallery.labels[cosines.argmax(axis=1)] == queries.labels
        passes = cosines.max(axis=1) > np.quantile(cosines[~is_known].max(axis=1), 0.95)
        found["the best threshold"] = (is_nearest & passes)[is_known].mean()
        yield title, found | {"nearest right": is_nearest[is_known].mean()}


def replies(parts, rng, options):
    queries, samples = (parts[0], parts[2]) if parts[2:] else halves(parts[0])
    gallery, order = drawn(queries, parts[1], rng), rng.permutation(len(samples))
    queries, before = some_of(queries, gallery, rng), None
    for count in (0, 1, 6, 12, 40, 150):
        some = samples.take(order[:count])
        absent = len(gallery) + np.flatnonzero(~np.isin(some.labels, gallery.labels))
        rule = calibrate(Gallery.of(gallery, some), reported=absent)
        found = shares(rule, gallery, queries.vectors[:, None], queries.labels)
        before = found["named rightly"] if before is None else before
        yield f"{count} replies", found | {"harmed": found["named rightly"] < 0.95 * before}


def together(parts, rng, options):
    queries, gallery = parts[0], drawn(*parts[:2], rng)
    rule, (names, counts) = (
        calibrate(Gallery.of(gallery)),
        np.unique(queries.labels, return_counts=True),
    )
    for count in (1, 3, 8):
        labels = names[counts >= max(count, 3)].repeat(3)
        if len(set(np.isin(labels, gallery.labels))) == 2:
            rows = [rng.permutation(np.flatnonzero(queries.labels == x))[:count] for x in labels]
            yield f"{count} photos", shares(rule, gallery, queries.vectors[np.array(rows)], labels)


def main():
    measures = {measure.__name__: measure for measure in (sizes, replies, together)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=measures)
    parser.add_argument("sets", nargs="+", metavar="NAME=MODEL,QUERIES[,GALLERY[,SAMPLES]]")
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--cache", type=Path, default=Path("vectors"))
    options = parser.parse_args()
    options.cache.mkdir(exist_ok=True)
    for name, places in (each.split("=") for each in options.sets):
        model, *files = places.split(",")
        parts, rng = embedded(name, model, files, options.cache), np.random.default_rng(1)
        draws = {}
        for _ in range(options.draws):
            for title, found in measures[options.measure](parts, rng, options):
                draws.setdefault(title, []).append(found)
        print(f"\n| {name} | {' | '.join(found)} |\n" + "| --- " * (1 + len(found)) + "|")
        for title, rows in draws.items():
            cells = (f"{np.mean([row[key] for row in rows]):.1%}" for key in found)
            print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
