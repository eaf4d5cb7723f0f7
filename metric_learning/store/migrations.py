"""Earlier formats. Each is converted into a temporary index of today's format.

Readers use that copy, so that reading changes nothing and needs no right to write. The first
writer puts it in the old one's place, in one transaction.
"""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from metric_learning.store import format_1, format_2
from metric_learning.store.sqlite import Database

MIGRATIONS: dict[int, Callable[..., None]] = {1: format_1.convert, 2: format_2.convert}
"""By the format that they read. The last argument is the empty tables to fill."""


class EarlierIndex(NamedTuple):
    format_version: int
    revision: object
    """Differs once an earlier release has changed it."""
    arguments: tuple


class ConvertedCopy(Database):
    def __init__(self, earlier: EarlierIndex, home: str) -> None:
        self.revision, self._scratch = earlier.revision, TemporaryDirectory()
        super().__init__(Path(self._scratch.name), home)
        with self.writing() as tables:
            tables.create()
            MIGRATIONS[earlier.format_version](*earlier.arguments, tables)
            tables.finish()
