"""The folders and lists that were added, which `sync` follows."""

import os
from collections.abc import Iterable
from dataclasses import asdict, replace

from metric_learning.store.disk import carried
from metric_learning.store.history import SOURCE, HistoryTable
from metric_learning.store.images import ImageTable
from metric_learning.store.records import Source, decoded, hashed, packed, unpacked
from metric_learning.store.sql import Sql


class SourceTable:
    def __init__(self, sql: Sql, history: HistoryTable, images: ImageTable, home: str) -> None:
        self._sql, self._history, self._images, self._home = sql, history, images, home

    def recorded(self) -> list[Source]:
        """The one that was added last comes last."""
        found = self._sql.query("SELECT record FROM gallery_sources ORDER BY place")
        return [Source(**unpacked(record)) for (record,) in found]

    def listed(self) -> list[Source]:
        """At the paths that they have now, if they came along with the index."""
        return [self._located(source) for source in self.recorded()]

    def in_history(self) -> list[tuple[str, Source]]:
        """Every state that an edit holds, with the edit's subject."""
        sql = "SELECT subject, content FROM gallery_edits WHERE kind = $1"
        found = self._sql.query(sql, SOURCE)
        return [(decoded(x), Source(**s)) for x, both in found for s in unpacked(both) if s]

    def add(self, sources: Iterable[Source]) -> None:
        for source in sources:
            self.remove([source.path])
            self._history.note(SOURCE, hashed(source.path).hex(), None, asdict(source))
            self._sql.run(
                "INSERT INTO gallery_sources"
                " SELECT $1, coalesce(max(place), 0) + 1, $2 FROM gallery_sources",
                *(hashed(source.path), packed(asdict(source))),
            )

    def remove(self, paths: Iterable[str], with_history: bool = True) -> None:
        for name in map(hashed, paths):
            if record := self._sql.value(
                "SELECT record FROM gallery_sources WHERE name = $1", name
            ):
                if with_history:
                    self._history.note(SOURCE, name.hex(), unpacked(record), None)
                self._sql.run("DELETE FROM gallery_sources WHERE name = $1", name)

    def _located(self, source: Source) -> Source:
        if not (self._home and source.home) or source.home == self._home:
            return source
        path = carried(source.path, source.home, self._home)
        folder = source.path if os.path.isdir(path) else os.path.dirname(source.path)
        if os.path.exists(path) and self._images.came_along(os.path.join(folder, "")):
            return replace(source, path=path, home=self._home)
        return source
