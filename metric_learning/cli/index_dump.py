"""Writes an index's original photos and a table of their labels. The folder is valid --data."""

from pathlib import Path

from metric_learning.config.serving import IndexLocation


class Arguments(IndexLocation):
    output: Path
    """A new folder."""


def run(arguments: Arguments) -> None:
    from metric_learning.index.index import Index
    from metric_learning.messages import counted

    count = Index(arguments.index).dump(arguments.output)
    print(f"Wrote {counted(count, 'image')} and labels.csv to {arguments.output}.")
