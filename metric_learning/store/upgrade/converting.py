"""An index of an earlier format is converted into a temporary index of today's.

Readers use that copy, so that reading changes nothing and needs no right to write. The first
writer puts it in the old one's place, in one transaction.
"""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from metric_learning.store.sqlite import Database
from metric_learning.store.tables import Tables
from metric_learning.store.upgrade import format_1, format_2, format_3

_FROM_TABLES = {2: format_2.convert, 3: format_3.convert}


class ConvertedCopy(Database):
    def __init__(self, convert: Callable[[Tables], None], revision: object, home: str) -> None:
        """`revision` differs once an earlier release has changed the index."""
        self.revision, self._scratch = revision, TemporaryDirectory()
        super().__init__(Path(self._scratch.name), home)
        with self.writing() as tables:
            tables.create()
            convert(tables)
            tables.finish()


class Converter:
    def __init__(self, home: str) -> None:
        self._home, self._lock = home, threading.Lock()
        self._copies: list[ConvertedCopy] = []  # a model may still be open in the first

    def converted(self, old: Tables | None) -> ConvertedCopy | None:
        """None if neither these tables nor the folder hold an index."""
        revision: object
        if old and old.exists:
            revision, convert = old.state, partial(_FROM_TABLES[old.state.format_version], old)
        elif self._home and (manifest := format_1.manifest_in(Path(self._home))):
            revision, convert = manifest, partial(format_1.convert, Path(self._home), manifest)
        else:
            return None
        with self._lock:
            if not self._copies or self._copies[-1].revision != revision:
                self._copies[1:] = [ConvertedCopy(convert, revision, self._home)]
            return self._copies[-1]
