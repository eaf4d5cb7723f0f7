"""Takes images out of an index. Their files are left alone, and need not exist."""

from typing import Annotated

from pydantic import Field

from metric_learning.config.serving import IndexLocation
from metric_learning.errors import InputError

POSITIONAL = "path"


class Arguments(IndexLocation):
    path: tuple[str, ...] = ()
    """An image, or a folder for all the images under it."""
    label: Annotated[str, Field(min_length=1)] | None = None
    """Retire this label: its images go, and its folder is left out from now on."""


def run(arguments: Arguments) -> None:
    if not (arguments.path or arguments.label):
        raise InputError(
            "which images? Name them or their folder after the options, or give --label."
        )
    if arguments.path and arguments.label:
        raise InputError("--label retires all of a label's images. Give it or paths, not both.")
    from metric_learning.cli.indexes import report
    from metric_learning.index.changes.editing import Remove
    from metric_learning.index.index import Index

    index = Index(arguments.index)
    receipt = index.apply(Remove(paths=arguments.path, label=arguments.label))
    report(index, receipt, f"{len(receipt.details['ids'])} removed")
