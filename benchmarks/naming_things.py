"""The share of things that are both found and rightly named, beside that from the true boxes.

python benchmarks/naming_things.py --finder F --model RUN --gallery train.csv --queries query.csv

The gallery takes a few boxes of each class. A thing counts when a found box overlaps it by a half
and that box's answer is its label.
"""

import argparse
from tempfile import TemporaryDirectory

import numpy as np

from metric_learning import Index
from metric_learning.metrics.boxes import matched
from metric_learning.metrics.task import rows_by_class
from metric_learning.readers.layouts import read_images


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("finder", "model", "gallery", "queries"):
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--boxes_a_class", type=int, default=10)
    parser.add_argument("--photos", type=int, default=100, help="drawn at random")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    gallery, things = read_images(options.gallery), read_images(options.queries)
    classes = rows_by_class(np.unique(gallery.labels, return_inverse=True)[1])
    rows = np.concatenate([rng.permutation(each)[: options.boxes_a_class] for each in classes])
    counts, paths = np.zeros((2, 2), int), np.array(things.paths)
    photos = rng.permutation(np.unique(paths))[: options.photos].tolist()
    with TemporaryDirectory() as folder:
        index = Index(folder, options.model)
        index.add(gallery.take(rows))
        index.set_finder(options.finder)
        for photo in photos:
            true = things.take(np.flatnonzero(paths == photo))
            found = sorted(index.search(photo, find=True), key=lambda each: -each.found)
            taken = matched([each.box for each in found], true.boxes)
            answers = (
                zip(index.search(true), true.labels, strict=True),
                ((x, true.labels[row]) for x, row in zip(found, taken, strict=True) if row >= 0),
            )
            for way, pairs in enumerate(answers):
                for answer, label in pairs:
                    counts[way] += answer.label == label, answer.candidates[0] == label
    total = np.isin(paths, photos).sum()
    print(f"{total} things in {len(photos)} photos, and a gallery of {len(rows)} boxes")
    print("| | Named rightly | First candidate right |\n| --- | --- | --- |")
    for name, own in zip(("True boxes", "Found boxes"), counts / total, strict=True):
        print(f"| {name} | {own[0]:.1%} | {own[1]:.1%} |")
    print("| Their ratio | {:.2f} | {:.2f} |".format(*counts[1] / counts[0]))


if __name__ == "__main__":
    main()
