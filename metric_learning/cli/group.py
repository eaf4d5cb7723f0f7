"""Sorts unlabelled photos into likely identities, and writes a table that is valid --data.

It splits rather than merges. Without a model, the photos choose an untuned backbone.
"""

import os
from pathlib import Path

from metric_learning.config.data import DataOptions
from metric_learning.config.serving import ServingOptions, given_among
from metric_learning.errors import InputError


class Arguments(ServingOptions, DataOptions):
    output: Path
    """The .csv file to write, with `path` and `label`."""
    overwrite: bool = False
    """Replace that file if it exists."""
    local_features: bool = True
    """Also match keypoints, which tells covers, packets and documents apart. It takes longer."""


def run(arguments: Arguments) -> None:
    if arguments.data is None:
        raise InputError("which photos? Give --data with a folder or a list.")
    if os.path.realpath(arguments.output) == os.path.realpath(arguments.data):
        raise InputError("--output would replace --data. Give another file.")
    if os.path.isfile(arguments.output) and not arguments.overwrite:
        raise InputError(
            f"--output: {arguments.output} exists, and may hold your corrections. Give another "
            "file, or replace it with --overwrite."
        )
    from metric_learning.atomic import replacing
    from metric_learning.index.review.grouping import group
    from metric_learning.readers.cells import Entry, own_table
    from metric_learning.readers.layouts import read_images
    from metric_learning.readers.verify import verified
    from metric_learning.writable import check_writable

    check_writable(arguments.output, "--output", (".csv",))
    images = read_images(arguments.data, **arguments.reading())
    images = verified(images, arguments.skip_unreadable)
    if not all(map(os.path.isfile, images.paths)):
        raise InputError(
            f"{arguments.data} holds images that are no files. Give a folder or a list."
        )
    options = given_among(arguments, ServingOptions)
    found = group(images, local_features=arguments.local_features, **options)
    rows: list[Entry] = [
        (os.path.abspath(images.paths[row]), label, [*(images.box(row) or ())], {})
        for row, label in enumerate(found.labels)
    ]
    with replacing(arguments.output) as file:
        file.write(own_table(rows))
    print(f"{found}\nWrote {arguments.output}. `serve` has a page on which to review the groups.")
