"""A short run of every loss on Omniglot, with several seeds, and their table.

    python benchmarks/losses.py OMNIGLOT --output losses

OMNIGLOT is a folder with train.txt and test.txt. Runs that the output folder holds are kept.
"""

import argparse
import contextlib
import io
from pathlib import Path

import numpy as np

from metric_learning import Config, Dataset, train
from metric_learning.evaluation.runs import run_table
from metric_learning.losses.table import LOSSES
from metric_learning.readers.fit import Fit
from metric_learning.readers.images import Images
from metric_learning.readers.layouts import read_dataset

SHAPE = (1, 24, 24)
TEST_EVERY = 4  # classes


def in_memory(images, every=1):
    """Trimmed and shrunk once, for all the runs."""
    images = images.take(np.isin(images.labels, list(images.class_sizes)[::every]))
    fit = Fit(SHAPE, "trim")
    pixels = np.array([fit(images.decode(row)) for row in range(len(images))])
    return Images.from_arrays(pixels, images.labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=300)
    options = parser.parse_args()
    read = read_dataset(options.data)
    parts = {"train": in_memory(read.train), "test": in_memory(read.test.query, TEST_EVERY)}
    for seed in range(options.seeds):
        for loss in LOSSES:
            folder = options.output / f"{loss}-{seed}"
            config = Config(
                config="glyphs",
                loss_name=loss,
                seed=seed,
                image_shape=SHAPE,
                resize_mode="stretch",
                turned_classes=False,  # a classifier cannot have them
                total_iter_num=options.steps,
                test_iter_step=options.steps,
                model_save_dir=folder,
                checkpoint="latest",
            )
            with contextlib.redirect_stdout(io.StringIO()):
                train(config, data=Dataset.from_parts("Omniglot", parts))
    print(run_table([options.output]))


if __name__ == "__main__":
    main()
