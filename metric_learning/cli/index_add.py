"""Adds images to an index, embedding only those that are new or changed.

The first call makes the index and fixes its model. If none is named, the photos choose one.
"""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from metric_learning.config.data import DataOptions
from metric_learning.config.serving import (
    IndexLocation,
    RuntimeOptions,
    SearchMethod,
    ServingOptions,
    given_among,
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
    move: bool = False
    """Give held images these labels, even where that reverts a correction."""
    finder: Path | None = None
    """A finder's checkpoint or export, which the index keeps for `search --find`."""


def run(arguments: Arguments) -> None:
    sources = [*arguments.image, *([str(arguments.data)] if arguments.data else [])]
    if not (sources or arguments.finder):
        raise InputError("which images? Name them, or give --data with a folder or a list.")
    attributes = key_values(arguments.set, "--set")
    for_images = {"label", "set", "move", *DataOptions.model_fields, *SearchMethod.model_fields}
    if not sources and (idle := arguments.model_fields_set & for_images):
        raise InputError(f"--{min(idle)} goes with images. Name some, or leave it out.")
    from metric_learning.cli.indexes import open_index, report
    from metric_learning.inference.finder import Finder

    index = open_index(arguments.index, arguments)
    runtime = given_among(arguments, RuntimeOptions)
    finder = Finder.load(arguments.finder, **runtime) if arguments.finder else None
    if sources:
        added = index.add(
            sources,
            arguments.label,
            attributes=attributes,
            move=arguments.move,
            skip_unreadable=arguments.skip_unreadable,
            **given_among(arguments, SearchMethod),
            **arguments.reading(),
        )
        report(index, added.receipt, str(added))
    if finder:
        print(index.set_finder(finder).summary)
