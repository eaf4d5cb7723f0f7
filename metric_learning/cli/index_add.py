"""Adds images to an index, embedding only those that are new or changed.

The first call makes the index and fixes its model; later calls need none.
"""

from typing import Annotated

from pydantic import Field

from metric_learning.config.data import DataOptions
from metric_learning.config.serving import (
    IndexLocation,
    SearchMethod,
    ServingOptions,
    key_values,
)
from metric_learning.errors import InputError

POSITIONAL = "image"


class Arguments(IndexLocation, DataOptions, ServingOptions, SearchMethod):
    image: tuple[str, ...] = ()
    """An image, or a folder or a list of them."""
    label: Annotated[str, Field(min_length=1)] | None = None
    """One label for all these images, in place of those in the data."""
    set: tuple[str, ...] = ()
    """KEY=VALUE: an attribute for all these images. It may be repeated."""


def run(arguments: Arguments) -> None:
    sources = [*arguments.image, *([str(arguments.data)] if arguments.data else [])]
    if not sources:
        raise InputError("which images? Name them, or give --data with a folder or a list.")
    attributes = key_values(arguments.set, "--set")
    from metric_learning.cli.indexes import holdings, open_index

    index = open_index(arguments.index, arguments)
    added = index.add(
        sources,
        arguments.label,
        attributes=attributes,
        approximate=arguments.approximate,
        skip_unreadable=arguments.skip_unreadable,
        **arguments.reading(),
    )
    print(f"{added}. {holdings(index)}")
