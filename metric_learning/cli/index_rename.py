"""Renames a label: give the old name and the new. Onto one that exists, it merges the two."""

from metric_learning.config.serving import IndexLocation
from metric_learning.errors import InputError

POSITIONAL = "label"


class Arguments(IndexLocation):
    label: tuple[str, ...] = ()
    """OLD NEW"""


def run(arguments: Arguments) -> None:
    if len(arguments.label) != 2:
        raise InputError("give the old label and the new one, each in quotes if it has spaces.")
    from metric_learning.cli.indexes import report
    from metric_learning.index.changes.editing import Rename
    from metric_learning.index.index import Index

    index, (old, new) = Index(arguments.index), arguments.label
    report(index, index.apply(Rename(old, new)))
