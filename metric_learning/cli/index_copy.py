"""Copies an index to another folder or database, with its uploads, model, history and trash.

The copy is of one moment, even while the index is in use, so it is a safe backup.
"""

from pydantic import Field

from metric_learning.config.serving import IndexLocation, IndexPlace


class Arguments(IndexLocation):
    output: IndexPlace = Field(repr=False)
    """A new folder, or the postgresql:// URL of a database that holds no index."""


def run(arguments: Arguments) -> None:
    from metric_learning.cli.indexes import holdings
    from metric_learning.index.index import Index

    print(f"Copied. {holdings(Index(arguments.index).copy(arguments.output))}")
