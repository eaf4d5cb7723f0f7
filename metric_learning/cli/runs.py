"""Prints one table of the runs under these folders, with several seeds as one row."""

import json
from pathlib import Path

from pydantic import Field

from metric_learning.config.serving import JsonOption

POSITIONAL = "folders"


class Arguments(JsonOption):
    folders: tuple[Path, ...] = Field(min_length=1)
    """Runs, or folders with runs at any depth."""


def run(arguments: Arguments) -> None:
    from metric_learning.evaluation.runs import run_table

    table = run_table(arguments.folders)
    print(json.dumps(table.rows) if arguments.json else table)
