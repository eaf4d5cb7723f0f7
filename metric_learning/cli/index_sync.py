"""Follows what was added from disk.

New and changed files are embedded, moved ones are followed, and deleted ones are put in the
trash. A table's rows, boxes and attributes are followed too.
Files whose disk or folder is away are left as they are.
"""

from metric_learning.config.serving import IndexLocation, RuntimeOptions, given_among


class Arguments(IndexLocation, RuntimeOptions):
    skip_unreadable: bool = False
    """Leave out unreadable images and count them, in place of stopping."""
    ignore_annotations: bool = False
    """Go on without annotation files that a folder has gained, and that nothing reads."""


def run(arguments: Arguments) -> None:
    from metric_learning.cli.indexes import report
    from metric_learning.index.index import Index
    from metric_learning.messages import quoted

    index = Index(arguments.index, **given_among(arguments, RuntimeOptions))
    done = index.sync(
        skip_unreadable=arguments.skip_unreadable, ignore_annotations=arguments.ignore_annotations
    )
    report(index, done.receipt, str(done))
    if new_labels := done.receipt.details["new_labels"]:
        print(f"New labels: {', '.join(map(quoted, new_labels))}.")
    if done.removed:
        print(f"`index undo {done.change}` brings back what was removed.")
