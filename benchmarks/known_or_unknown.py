"""How many known queries are named rightly, and how many unknown ones at all, by gallery size.

    python benchmarks/known_or_unknown.py cars=RUN,test.txt grocery=RUN,query.txt,gallery.txt

A set is a model (a checkpoint or a name) with its test part. With one list, every other image is
the gallery. A draw takes so many labels with so many images, fits the rule as an index does, and
asks queries of those labels and of the others. The best single threshold is chosen for each draw
with the answers in hand, to let 5% of its unknown queries pass.

The model's held-out vectors are not used, since they may be of these very classes.
"""

import argparse
from functools import cached_property
from pathlib import Path

import numpy as np

from metric_learning import Embedder
from metric_learning.index.decision.calibration_data import (
    LABELS_WITH_VIEWS,
    spread_of_made_pictures,
    views_of,
)
from metric_learning.index.decision.evidence import NEIGHBOURS
from metric_learning.index.decision.fitting import ModelPrior, Samples, Views, fit_rule
from metric_learning.index.decision.verdict import Decider, Policy, Shortlist
from metric_learning.index.description.pictures import cut_out_thing
from metric_learning.inference.embedder import embed_with_labels
from metric_learning.metrics.embeddings import Embeddings, load_embeddings, save_embeddings
from metric_learning.readers.layouts import read_images

SIZES = {"10 x 1": (10, 1), "10 x 4": (10, 4), "17 x 6": (17, 6), "30 x 4": (30, 4)}
SIZES["full"] = (None, None)
QUERIES_A_SIDE, SAMPLES = 200, 150


class TestSet:
    """Its vectors and views are kept in `cache`, under its name."""

    def __init__(self, name, model, files, cache):
        self.name, self._model, self._cache = name, model, cache
        images = [read_images(file) for file in files]
        parts = [
            self._kept(n, lambda x=x: embed_with_labels(self.embedder, x))
            for n, x in enumerate(images)
        ]
        self.samples = parts[2] if len(parts) > 2 else None
        if len(parts) == 1:
            halves = np.arange(1, len(parts[0]), 2), np.arange(0, len(parts[0]), 2)
            parts, images = (
                [whole.take(rows) for rows in halves] for whole in (parts[0], images[0])
            )
        self.queries, self.gallery, self._pictures = parts[0], parts[1], images[1]
        self.spread = spread_of_made_pictures(self.embedder)
        firsts = np.sort(np.unique(self.gallery.labels, return_index=True)[1])
        self.viewed = set(self.gallery.labels[firsts[: 2 * LABELS_WITH_VIEWS]].tolist())
        self.views = self._kept("views", lambda: self._views(firsts[: 2 * LABELS_WITH_VIEWS]))
        asked = range(len(images[0]))
        self.is_plain = np.array(
            [bool(self.views) and cut_out_thing(images[0], row) is not None for row in asked]
        )

    @cached_property
    def embedder(self):
        model, _, side = self._model.partition("@")
        shape = {"image_shape": (3, int(side), int(side))} if side else {}
        return Embedder.load(**{"checkpoint" if Path(model).exists() else "model": model}, **shape)

    def _kept(self, part, compute):
        if not (file := self._cache / f"{self.name}-{part}.npz").exists():
            save_embeddings(file, compute())
        return load_embeddings(file)

    def _views(self, rows):
        views = [views_of(self._pictures, row, seed=row) for row in rows.tolist()]
        labels = self.gallery.labels[rows].repeat([len(each) for each in views])
        return Embeddings(self.embedder.embed([x for each in views for x in each]), labels)

    def drawn(self, labels, size, rng):
        """A gallery with its views. Each label's first image, which has the views, is in it."""
        names = np.intersect1d(self.gallery.labels, self.queries.labels)
        names = rng.permutation(names if labels is None else sorted(self.viewed & {*names}))
        names = names[: labels or len(names) * 3 // 4]
        has_views = set(self.views.labels.tolist()) if len(self.views) else set()
        rows = []
        for name in names:
            own = np.flatnonzero(self.gallery.labels == name)
            own = [own[0], *rng.permutation(own[1:])] if name in has_views else rng.permutation(own)
            rows += list(own[:size])
        viewed = [name for name in names if name in self.viewed][:LABELS_WITH_VIEWS]
        views = None
        if made := has_views.intersection(viewed):
            photos = self.views.take(np.flatnonzero(np.isin(self.views.labels, list(made))))
            views = Views(photos, len(made) / len(viewed))
        return self.gallery.take(np.array(rows)), views


def shares(data, labels, size, rng):
    gallery, views = data.drawn(labels, size, rng)
    samples = None
    if data.samples:
        photos = data.samples.take(rng.permutation(len(data.samples))[:SAMPLES])
        samples = Samples(photos, np.zeros(len(photos), bool))
    rule = fit_rule(gallery, ModelPrior(data.spread), samples, views)
    decide = Decider(rule, Policy(), lambda label: gallery.vectors[gallery.labels == label])
    in_gallery = np.isin(data.queries.labels, gallery.labels)
    sides = [rng.permutation(np.flatnonzero(x))[:QUERIES_A_SIDE] for x in (in_gallery, ~in_gallery)]
    rows = np.concatenate(sides)
    queries, is_known = data.queries.take(rows), in_gallery[rows]
    cosines = queries.vectors @ gallery.vectors.T
    nearest = np.argsort(-cosines, axis=1)[:, :NEIGHBOURS]
    found = [
        decide(Shortlist(query, gallery.labels[near].tolist(), gallery.vectors[near], plain))
        for query, near, plain in zip(queries.vectors, nearest, data.is_plain[rows], strict=True)
    ]
    verdicts, confidence = (
        np.array([getattr(x, y) for x in found]) for y in ("verdict", "confidence")
    )
    is_first = np.array([x.candidates[0] for x in found]) == queries.labels
    threshold = np.quantile(cosines[~is_known].max(axis=1), 0.95)
    passes = (cosines.max(axis=1) > threshold) & (gallery.labels[nearest[:, 0]] == queries.labels)
    weights = np.where(is_known, 0.75 / is_known.sum(), 0.25 / (~is_known).sum())
    return (
        (is_first & (verdicts == "match"))[is_known].mean(),
        passes[is_known].mean(),
        (verdicts == "match")[~is_known].mean(),
        (verdicts == "no_match")[is_first].sum() / max(is_first.sum(), 1),
        (verdicts == "no_match")[~is_known].mean(),
        np.abs(np.bincount((5 * confidence).astype(int), weights * (confidence - is_first))).sum(),
    )


def write_chart(path, results):
    """Two panels over the gallery's size: the right answers' ratio, and the false matches."""
    colours = "#1f77b4", "#d95f02", "#2a9d4a", "#b03a9c", "#6b6b6b", "#a6761d"
    panels = [
        ("Named rightly, over the best threshold", 0.6, 1.8, 1),
        ("Unknown queries named", 0, 0.12, 0.05),
    ]
    parts = ['<rect width="820" height="290" fill="white"/>']
    for panel, (title, low, high, mark) in enumerate(panels):
        xs = 60 + 400 * panel + 75 * np.arange(len(SIZES))

        def height(value, low=low, high=high):
            return 230 - 190 * (min(max(value, low), high) - low) / (high - low)

        parts.append(f'<text x="{xs[0]}" y="22" font-weight="bold">{title}</text>')
        for value in (low, mark, high):
            y, text = height(value), f"{value:.0%}" if panel else f"{value:g}"
            parts.append(f'<path d="M{xs[0]} {y:.0f}H{xs[-1]}" stroke="#bbb"/>')
            parts.append(f'<text x="{xs[0] - 36}" y="{y + 4:.0f}">{text}</text>')
        parts += [
            f'<text x="{x - 16}" y="248">{size}</text>' for x, size in zip(xs, SIZES, strict=True)
        ]
        for number, (name, rows) in enumerate(results.items()):
            values = [row[2] if panel else row[0] / row[1] for row in rows]
            points = " ".join(f"{x},{height(y):.0f}" for x, y in zip(xs, values, strict=True))
            colour = colours[number % len(colours)]
            parts.append(
                f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
            )
            if not panel:
                parts.append(f'<text x="{60 + 90 * number}" y="278" fill="{colour}">{name}</text>')
    start = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 820 290" font-family="sans-serif"'
    path.write_text("\n".join([f'{start} font-size="13">', *parts, "</svg>\n"]))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sets", nargs="+", metavar="NAME=MODEL[@SIDE],QUERIES[,GALLERY[,SAMPLES]]")
    parser.add_argument("--draws", type=int, default=30, help="a third as many at the full size")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--cache", type=Path, default=Path("vectors"))
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    options = parser.parse_args()
    options.cache.mkdir(exist_ok=True)
    columns = "Named rightly", "The best threshold", "Unknown, named", "Right first, told no match"
    columns += "Unknown, told no match", "Calibration error"
    print("| | Gallery |", " | ".join(columns), "|\n" + "| --- " * (2 + len(columns)) + "|")
    results = {}
    for name, places in (each.split("=") for each in options.sets):
        model, *files = places.split(",")
        data = TestSet(name, model, files, options.cache)
        for title in options.sizes:
            (labels, size), rng = SIZES[title], np.random.default_rng(0)
            draws = options.draws if labels else max(options.draws // 3, 1)
            row = np.mean([shares(data, labels, size, rng) for _ in range(draws)], axis=0)
            results.setdefault(name, []).append(row)
            cells = " | ".join(f"{x:.1%}" for x in row[:-1])
            print(f"| {name} | {title} | {cells} | {row[-1]:.2f} |", flush=True)
    if options.chart:
        write_chart(options.chart, results)


if __name__ == "__main__":
    main()
