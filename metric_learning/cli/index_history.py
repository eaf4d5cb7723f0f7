"""Lists an index's changes, newest first. `index undo` takes their numbers."""

import json

from pydantic import PositiveInt

from metric_learning.config.serving import IndexLocation, JsonOption


class Arguments(IndexLocation, JsonOption):
    containing: str = ""
    """List only those that name this text, as a label or in a file's name."""
    limit: PositiveInt | None = None
    """List only so many. Left out: all."""


def run(arguments: Arguments) -> None:
    from metric_learning.index.index import Index
    from metric_learning.messages import printable

    entries = Index(arguments.index).history(arguments.containing, limit=arguments.limit)
    if arguments.json:
        print(json.dumps(entries))
        return
    for entry in entries:
        undone = f" (undone by {entry['undone_by']})" if entry["undone_by"] else ""
        print(f"{entry['id']:>5}  {entry['time']}  {printable(entry['summary'])}{undone}")
    if not entries:
        print("The history is empty.")
