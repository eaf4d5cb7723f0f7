"""Reverses one change of an index, by default the newest, and leaves alone what was changed since.

An undo is a change too, so a second `index undo` takes back the first. To go further back, give a
number from `index history`.
"""

from metric_learning.config.serving import IndexLocation, RuntimeOptions, given_among
from metric_learning.errors import InputError

POSITIONAL = "change"


class Arguments(IndexLocation, RuntimeOptions):
    change: tuple[str, ...] = ()
    """Its number in `index history`."""
    skip_unreadable: bool = False
    """In undoing a rebuild, put images whose files are gone in the trash, in place of stopping."""


def run(arguments: Arguments) -> None:
    if len(arguments.change) > 1 or not all(word.isdecimal() for word in arguments.change):
        raise InputError("give one change, by its number in `index history`.")
    from metric_learning.cli.indexes import report
    from metric_learning.index.index import Index

    index = Index(arguments.index, **given_among(arguments, RuntimeOptions))
    receipt = index.undo(*map(int, arguments.change), skip_unreadable=arguments.skip_unreadable)
    report(index, receipt)
