"""Takes images out of an index. Their files are left alone, and need not exist."""

from metric_learning.config.serving import IndexLocation
from metric_learning.errors import InputError

POSITIONAL = "path"


class Arguments(IndexLocation):
    path: tuple[str, ...] = ()
    """An image, or a folder for all the images under it."""


def run(arguments: Arguments) -> None:
    if not arguments.path:
        raise InputError("which images? Name them, or their folder, after the options.")
    from metric_learning.cli.indexes import holdings
    from metric_learning.index.index import Index

    index = Index(arguments.index)
    print(f"{index.remove(arguments.path)} removed. {holdings(arguments.index, index)}")
