"""Trains on a catalogue alone, and scores real photos against it, beside the untuned backbone.

    python benchmarks/catalogue.py --queries G/query.txt --gallery G/studio_gallery.txt \\
        --more G/studio_train.txt --recipes quick photos
    python benchmarks/catalogue.py --queries P/query.csv --gallery P/gallery.csv --recipes quick

It prints the rows of the table in docs/catalogues.md. The untuned backbone has the weights, the
image size and the resizing that the run chose.
"""

import argparse
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from metric_learning import Config, Dataset, evaluate, train
from metric_learning.checkpoint.format import read_checkpoint
from metric_learning.readers.dataset import Retrieval
from metric_learning.readers.images import joined
from metric_learning.readers.layouts import read_dataset


def images_in(path):
    return read_dataset(path).train


def recalls(catalogue, test, recipe, folder):
    """recall@1 untuned and trained. A finished run in `folder` is not repeated."""
    options = {"config": recipe, "checkpoint": "latest", "test_iter_step": 0, "test_fraction": 0}
    data = Dataset("catalogue", catalogue, has_parts=False)
    with redirect_stdout(sys.stderr):
        model = train(Config(model_save_dir=folder / "trained", **options), data=data).checkpoint
        chosen = read_checkpoint(model).config
        same = {"model", "pretrained_model", "image_shape", "resize_mode"}
        # No step and no whitening leave the backbone as it came.
        plain = chosen.model_dump(include=same) | {"total_iter_num": 0, "whitening": 0}
        plain |= {"checkpoint": "latest", "test_iter_step": 0, "test_fraction": 0}
        untuned = train(Config(model_save_dir=folder / "untuned", **plain), data=data).checkpoint
    return [evaluate(each, Dataset("photos", test=test)).recall[1] for each in (untuned, model)]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--queries", type=images_in, required=True, help="real photos")
    parser.add_argument("--gallery", type=images_in, required=True, help="the catalogue")
    parser.add_argument("--more", type=images_in, help="further pictures to train on")
    parser.add_argument("--recipes", nargs="+", default=["quick", "photos"])
    parser.add_argument("--every", type=int, default=1, help="score only every Nth query")
    parser.add_argument("--keep", type=Path, help="keep the runs here, and go on from those in it")
    options = parser.parse_args()
    catalogue = joined([part for part in (options.more, options.gallery) if part])
    queries = options.queries.take(np.arange(0, len(options.queries), options.every))
    print("| Recipe | Untuned | Trained | Fewer errors |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as temporary:
        for recipe in options.recipes:
            folder = (options.keep or Path(temporary)) / Path(recipe).stem
            before, after = recalls(catalogue, Retrieval(queries, options.gallery), recipe, folder)
            saved = (after - before) / (1 - before) if before < 1 else 0
            print(f"| `{recipe}` | {before:.3f} | {after:.3f} | {saved:.0%} |", flush=True)


if __name__ == "__main__":
    main()
