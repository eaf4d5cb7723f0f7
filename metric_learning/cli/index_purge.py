"""Empties an index's trash for good: removed uploads are erased, and cannot be brought back."""

from metric_learning.config.serving import IndexLocation


class Arguments(IndexLocation):
    pass


def run(arguments: Arguments) -> None:
    from metric_learning.cli.indexes import holdings
    from metric_learning.index.index import Index

    index = Index(arguments.index)
    print(f"{index.purge()} erased. {holdings(index)}")
