"""Adds images to an index, embedding only those that are new or changed.

The first call makes the index and fixes its model; later calls need none.
"""

from typing import Annotated

from pydantic import Field

from metric_learning.config.data import DataOptions
from metric_learning.config.serving import IndexLocation, SearchMethod, ServingOptions
from metric_learning.errors import InputError


class Arguments(IndexLocation, DataOptions, ServingOptions, SearchMethod):
    label: Annotated[str, Field(min_length=1)] | None = None
    """One label for all these images, in place of those in the data."""


def run(arguments: Arguments) -> None:
    if arguments.data is None:
        raise InputError("which images? Give --data with a folder, a list or one image.")
    from metric_learning.cli.indexes import holdings, open_index
    from metric_learning.readers.layouts import read_images

    images = read_images(arguments.data, **arguments.reading())
    index = open_index(arguments.index, arguments)
    added = index.add(
        images,
        arguments.label,
        approximate=arguments.approximate,
        skip_unreadable=arguments.skip_unreadable,
    )
    print(f"{added}. {holdings(arguments.index, index)}")
