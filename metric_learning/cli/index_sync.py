"""Follows what was added from disk.

New and changed files are embedded, moved ones are followed, and deleted ones are dropped.
"""

from metric_learning.config.serving import IndexLocation, RuntimeOptions, given_among


class Arguments(IndexLocation, RuntimeOptions):
    skip_unreadable: bool = False
    """Leave out unreadable images and count them, in place of stopping."""


def run(arguments: Arguments) -> None:
    from metric_learning.cli.indexes import holdings
    from metric_learning.index.index import Index

    index = Index(arguments.index, **given_among(arguments, RuntimeOptions))
    print(f"{index.sync(skip_unreadable=arguments.skip_unreadable)}. {holdings(index)}")
