"""One transaction's view of an index, and the changes that touch several of its tables."""

import base64
import json
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from metric_learning.store.features import FeatureTable
from metric_learning.store.files import Bundle, BundleTable, KeptFiles, OriginalTable
from metric_learning.store.filters import NO_FILTER, Filter
from metric_learning.store.history import IMAGE, MODEL, SEARCH, SETTING, HistoryTable, now
from metric_learning.store.images import ImageTable, TombstoneTable, TrashTable
from metric_learning.store.labels import LabelTable
from metric_learning.store.records import (
    FORMAT_VERSION,
    Damaged,
    LaterFormat,
    Row,
    Source,
    State,
    sealed,
    unsealed,
)
from metric_learning.store.reviews import ReviewTable
from metric_learning.store.samples import SampleTable
from metric_learning.store.schema import EARLIER_TABLES, OWN_TABLES, SCHEMA, TABLES
from metric_learning.store.sources import SourceTable
from metric_learning.store.sql import Sql
from metric_learning.store.vector_search import Nearest

EMBEDDER, FINDER = "embedder", "finder"
_FACTS = ("removed", "attributes", "corrected", "path", "digest", "box")
"""Of an image, these and its label go into the history."""


class Tables(ABC):
    _OWN_SCHEMA: tuple[str, ...]

    def __init__(self, sql: Sql, files: KeptFiles, home: str) -> None:
        """`home` is the index's folder, if it has one."""
        self.sql, self.files, self.home, self.state = sql, files, home, State()
        self.history = HistoryTable(sql)
        self.labels = LabelTable(sql, self.history)
        self.images = ImageTable(sql, self.labels, home)
        self.trash, self.tombstones = TrashTable(sql), TombstoneTable(sql)
        self.sources = SourceTable(sql, self.history, self.images, home)
        self.reviews = ReviewTable(sql, self.history, self.labels)
        self.samples = SampleTable(sql, self.history, self.labels)
        self.features = FeatureTable(sql, lambda: self.state.revision + 1)
        self.originals, self.bundles = OriginalTable(sql, files), BundleTable(sql, files)
        self.has_erased = False
        """Whether something was dropped for good, whose bytes the store must now get rid of."""

    # Vectors, which each database keeps and searches in its own way

    @abstractmethod
    def nearest(self, queries: np.ndarray, k: int, where: Filter = NO_FILTER) -> Nearest:
        """Among the images with these attributes. `k` is cut to what there is."""

    @abstractmethod
    def vectors(self, ids: Sequence[int]) -> np.ndarray:
        """Of gallery images. The array is not to be written to."""

    @abstractmethod
    def write_vectors(self, vectors: Mapping[int, np.ndarray], dropped: Sequence[int]) -> None: ...

    @abstractmethod
    def drop_search_structure(self) -> None:
        """Search is exact until one is built again."""

    def passing(self, where: Filter) -> np.ndarray | None:
        """By id, whether it passes. None without a filter."""
        return where.mask(self.sql, self.state.last_id) if where else None

    def everything(self) -> tuple[list[int], np.ndarray, list[str]]:
        """The gallery's ids in order, with their vectors and labels."""
        labels = self.images.labels_by_id()
        ids = sorted(labels)
        return ids, self.vectors(ids), [labels[id] for id in ids]

    def set_approximate(self, approximate: bool | None) -> None:
        """None leaves it as it is."""
        if approximate is not None:
            self.history.note(SEARCH, "approximate", self.state.approximate, bool(approximate))
            self.set_state(approximate=bool(approximate), search_failure="")
            if not approximate:
                self.drop_search_structure()

    @property
    def lacks_search_structure(self) -> bool:
        state = self.state
        is_wanted = state.approximate and state.images > 0 and not state.search_failure
        return is_wanted and not state.indexed_images

    # The schema and the state

    @property
    def exists(self) -> bool:
        return self.state.revision > 0

    @property
    def is_current(self) -> bool:
        return self.exists and self.state.format_version == FORMAT_VERSION

    def create(self) -> None:
        """Empty tables, in place of any that there are."""
        for name in filter(self.sql.has_table, (*TABLES, *OWN_TABLES, *EARLIER_TABLES)):
            self.sql.query(f"DROP TABLE {name}")
        for statement in (*SCHEMA, *self._OWN_SCHEMA):
            self.sql.query(statement)
        self.state = State()

    def read_state(self) -> None:
        if not self.sql.has_table("gallery_settings"):
            return
        if (stored := self.setting("state")) is not None:
            facts = json.loads(stored)
            if facts["format_version"] > FORMAT_VERSION:
                raise LaterFormat(facts["format_version"])
            self.state = State(**{x.name: facts[x.name] for x in fields(State) if x.name in facts})
        elif self.sql.query("SELECT id FROM gallery_images LIMIT 1"):
            raise Damaged("its settings are missing")

    def set_state(self, **facts: Any) -> None:
        if (state := replace(self.state, **facts)) != self.state:
            self.state, self.sql.is_changed = state, True

    def finish(self) -> None:
        """The last step of a transaction that writes."""
        if not self.sql.is_changed:
            return
        self.set_state(
            revision=self.state.revision + 1,
            changes=self.state.changes + self.samples.changed + self.labels.redirected,
            rows_checksum=self.state.rows_checksum ^ self.images.checksum_change,
        )
        self.set_setting("state", json.dumps(vars(self.state)).encode(), lasting=True)

    # Settings

    def setting(self, name: str) -> bytes | None:
        stored = self.sql.value("SELECT content FROM gallery_settings WHERE name = $1", name)
        return None if stored is None else bytes(unsealed(stored))

    def set_setting(self, name: str, content: bytes | None, lasting: bool = False) -> None:
        """For what is worked out from the gallery. Only a `lasting` one survives a rebuild."""
        self.sql.run("DELETE FROM gallery_settings WHERE name = $1", name)
        if content is not None:
            sql = "INSERT INTO gallery_settings VALUES ($1, $2, $3)"
            self.sql.run(sql, name, int(lasting), sealed(content))

    def choose_setting(self, name: str, content: bytes | None) -> None:
        """For what a user chose. It lasts, goes into the history, and makes a new fit due."""
        if (old := self.setting(name)) != content:
            texts = (None if x is None else base64.b64encode(x).decode() for x in (old, content))
            self.history.note(SETTING, name, *texts)
            self.set_setting(name, content, lasting=True)
            self.set_state(changes_at_fit=None)

    def forget_fits(self) -> None:
        """All that was worked out from the vectors."""
        self.drop_search_structure()
        self.sql.run("DELETE FROM gallery_settings WHERE lasting = 0")
        self.set_state(changes_at_fit=None)

    # Models

    def use_embedder(self, bundle: Bundle) -> None:
        """All the vectors go with the old one. The caller puts new ones in."""
        self.history.note(MODEL, EMBEDDER, self.state.model_name or None, bundle.name)
        self.forget_fits()
        self.sql.run("DELETE FROM gallery_vectors")
        self.set_state(model_name=bundle.name, fingerprint=bundle.fingerprint, width=bundle.width)
        self.set_state(description=bundle.description, epoch=uuid.uuid4().hex)
        self.set_state(search_failure="")

    def use_finder(self, name: str) -> None:
        """That of a bundle, or "" for no finder."""
        self.history.note(MODEL, FINDER, self.state.finder_name or None, name or None)
        self.set_state(finder_name=name)

    # Images

    def numbered(self, sources: Sequence[Source]) -> list[Source]:
        """With the ids that their paths have, or new ones."""
        ids = {source.path: source.id for source in self.sources.recorded()}
        for path in [source.path for source in sources if source.path not in ids]:
            self.set_state(last_source=self.state.last_source + 1)
            ids[path] = self.state.last_source
        return [replace(source, id=ids[source.path]) for source in sources]

    def put(self, rows: Sequence[Row], vectors: Mapping[int, np.ndarray] | None = None) -> None:
        """Adds, changes, removes and restores. A restored image's vector may be in the trash."""
        vectors, stored = dict(vectors or {}), self.images.by_id(row.id for row in rows)
        ids = {key: self.labels.resolved(*key) for key in dict.fromkeys(map(_label, rows))}
        rows = [replace(row, label_id=ids[_label(row)]) for row in rows]
        self.labels.load(ids.values())
        self.labels.revive({row.label_id for row in rows if not row.removed})
        for row in rows:
            self.history.note(IMAGE, row.id, _facts(stored.get(row.id)), _facts(row))
        before = {id: row for id, row in stored.items() if not row.removed}
        after = {row.id: row for row in rows if not row.removed}
        self.images.write(rows)
        self.images.index_attributes(before.values(), after.values())
        self.labels.count(before.values(), after.values())

        leaving = sorted(before.keys() - after.keys())
        returning = (after.keys() & stored.keys()) - before.keys()
        fingerprint = self.state.fingerprint
        self.trash.keep(dict(zip(leaving, self.vectors(leaving), strict=True)), fingerprint, now())
        vectors = self.trash.vectors(returning, fingerprint) | vectors
        self.trash.drop(returning)
        self.write_vectors(vectors, leaving)

        self.features.drop(x.id for x in rows if _picture(stored.get(x.id, x)) != _picture(x))
        self.features.show(leaving, False)
        self.features.show(returning, True)
        if returning:
            self.samples.precede(min(returning))
        relabelled = {id for id in before.keys() & after if before[id].label != after[id].label}
        self.set_state(
            images=self.state.images + len(after) - len(before),
            last_id=max([self.state.last_id, *(row.id for row in rows)]),
            changes=self.state.changes + len(relabelled | vectors.keys()) + len(leaving),
        )


def _label(row: Row) -> tuple[str, int]:
    return row.label, row.label_id


def _picture(row: Row) -> tuple[str, list[int] | None]:
    return row.digest, row.box


def _facts(row: Row | None) -> dict[str, Any] | None:
    return {"label": row.label_id} | {x: getattr(row, x) for x in _FACTS} if row else None
