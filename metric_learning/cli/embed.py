"""Writes the unit vectors of all the images: a list in its order, a folder in sorted order."""

import os
from pathlib import Path

from metric_learning.config.data import DataOptions
from metric_learning.config.serving import ServingOptions
from metric_learning.errors import InputError


class Arguments(ServingOptions, DataOptions):
    output: Path
    """The .npz file to write, with `embeddings`, `labels` and `paths`."""


def run(arguments: Arguments) -> None:
    if arguments.data is None:
        raise InputError("which images? Give --data with a folder, a list or one image.")
    if os.path.realpath(arguments.output) == os.path.realpath(arguments.data):
        raise InputError("--output would replace --data. Give another file.")
    from metric_learning.inference.embedder import embed_with_labels, open_embedder
    from metric_learning.metrics.embeddings import save_embeddings
    from metric_learning.readers.layouts import read_images
    from metric_learning.readers.verify import verified
    from metric_learning.writable import check_writable

    check_writable(arguments.output, "--output", (".npz",))
    images = read_images(arguments.data, **arguments.reading())
    embedder = open_embedder(arguments)
    embeddings = embed_with_labels(embedder, verified(images, arguments.skip_unreadable))
    save_embeddings(arguments.output, embeddings)
    print(
        "Wrote {} vectors of {} dimensions to".format(*embeddings.vectors.shape), arguments.output
    )
