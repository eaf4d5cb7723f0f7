"""The share of things that are both found and rightly named, beside that from the true boxes.

python benchmarks/naming_things.py --finder F --model RUN --gallery train.csv --queries query.csv

The gallery takes a few boxes of each class.
"""

import argparse
from tempfile import TemporaryDirectory

import numpy as np

from metric_learning import Index
from metric_learning.index.finding import things_text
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
    photos = rng.permutation(np.unique(things.paths))[: options.photos]
    things = things.take(np.isin(things.paths, photos))
    with TemporaryDirectory() as folder:
        index = Index(folder, options.model)
        index.add(gallery.take(rows))
        index.set_finder(options.finder)
        print(things_text(index.evaluate(things, find=True)))
        named = np.array([result.label for result in index.search(things)]) == things.labels
        print(f"From the true boxes, {named.mean():.1%} are named rightly.")


if __name__ == "__main__":
    main()
