"""Empties an index's trash for good: removed uploads are erased, and cannot be brought back."""

from metric_learning.config.serving import IndexLocation


class Arguments(IndexLocation):
    pass


def run(arguments: Arguments) -> None:
    from metric_learning.cli.indexes import report
    from metric_learning.index.changes.editing import Purge
    from metric_learning.index.index import Index

    index = Index(arguments.index)
    receipt = index.apply(Purge())
    report(index, receipt, f"{receipt.details['purged']} erased")
