"""One transaction's view of an index, and the changes that touch several of its tables."""

import base64
import json
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from metric_learning.store.features import FeatureTable
from metric_learning.store.files import Bundle, BundleTable, KeptFiles, OriginalTable
from metric_learning.store.history import IMAGE, MODEL, SEARCH, SETTING, HistoryTable
from metric_learning.store.images import ImageTable, TrashTable
from metric_learning.store.labels import LabelTable
from metric_learning.store.records import (
    BY_USER,
    FORMAT_VERSION,
    KEPT_DAYS,
    Damaged,
    LaterFormat,
    Row,
    State,
    Where,
    sealed,
    unsealed,
)
from metric_learning.store.reviews import ReviewTable
from metric_learning.store.samples import SampleTable
from metric_learning.store.schema import EVERY_TABLE, SCHEMA
from metric_learning.store.sources import SourceTable
from metric_learning.store.sql import Sql
from metric_learning.store.vector_search import Nearest

EMBEDDER, FINDER = "embedder", "finder"
_DAY = 24 * 3600
_FACTS = ("removed", "label", "attributes", "corrected", "path", "digest")
"""Of an image, these go into the history."""


class Tables(ABC):
    _OWN_SCHEMA: tuple[str, ...]

    def __init__(self, sql: Sql, files: KeptFiles, home: str) -> None:
        """`home` is the index's folder, if it has one."""
        self.sql, self.files, self.home, self.state = sql, files, home, State()
        self.history = HistoryTable(sql)
        self.images, self.trash = ImageTable(sql, home), TrashTable(sql)
        self.labels = LabelTable(sql, self.history)
        self.sources = SourceTable(sql, self.history, self.images, home)
        self.reviews, self.samples = ReviewTable(sql, self.history), SampleTable(sql, self.history)
        self.features = FeatureTable(sql, lambda: self.state.revision + 1)
        self.originals, self.bundles = OriginalTable(sql, files), BundleTable(sql, files)
        self.has_erased = False
        """Whether something was dropped for good, whose bytes the store must now get rid of."""

    # Vectors, which each database keeps and searches in its own way

    @abstractmethod
    def nearest(self, queries: np.ndarray, k: int, where: Where | None = None) -> Nearest:
        """Among the images with these attributes. `k` is cut to what there is."""

    @abstractmethod
    def vectors(self, ids: Sequence[int]) -> np.ndarray:
        """Of gallery images. The array is not to be written to."""

    @abstractmethod
    def write_vectors(self, vectors: Mapping[int, np.ndarray], dropped: Sequence[int]) -> None: ...

    @abstractmethod
    def drop_search_structure(self) -> None:
        """Search is exact until one is built again."""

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
        for name in filter(self.sql.has_table, EVERY_TABLE):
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
        if (now := int(time.time())) - self.state.expired_at > _DAY:
            self.purge(until := now - KEPT_DAYS * _DAY)
            self.has_erased |= self.history.expire(until) | self.bundles.expire(until)
            self.set_state(expired_at=now)
        self.set_state(
            revision=self.state.revision + 1,
            changes=self.state.changes + self.samples.changed,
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

    # Models

    def use_embedder(self, bundle: Bundle) -> None:
        """All the vectors go with the old one. The caller puts new ones in."""
        self._hand_over(EMBEDDER, self.state.model_name, bundle.name)
        self.drop_search_structure()
        self.sql.run("DELETE FROM gallery_vectors")
        self.sql.run("DELETE FROM gallery_settings WHERE lasting = 0")
        self.set_state(model_name=bundle.name, fingerprint=bundle.fingerprint, width=bundle.width)
        self.set_state(description=bundle.description, epoch=uuid.uuid4().hex)
        self.set_state(changes_at_fit=None, search_failure="")

    def use_finder(self, name: str) -> None:
        """That of a bundle, or "" for no finder."""
        self._hand_over(FINDER, self.state.finder_name, name)
        self.set_state(finder_name=name)

    def _hand_over(self, role: str, old: str, new: str) -> None:
        self.history.note(MODEL, role, old or None, new or None)
        self.bundles.set_retired(old, int(time.time()))
        self.bundles.set_retired(new, None)

    # Images

    def put(self, rows: Sequence[Row], vectors: Mapping[int, np.ndarray] | None = None) -> None:
        """Adds, changes, removes and restores. A restored image's vector may be in the trash."""
        vectors, stored = dict(vectors or {}), self.images.by_id(row.id for row in rows)
        for row in rows:
            self.history.note(IMAGE, row.id, _facts(stored.get(row.id)), _facts(row))
        before = {id: row for id, row in stored.items() if not row.removed}
        after = {row.id: row for row in rows if not row.removed}
        self.images.write(rows)
        self.images.index_attributes(before.values(), after.values())
        self.labels.count(before.values(), after.values())

        leaving = sorted(before.keys() - after.keys())
        returning = (after.keys() & stored.keys()) - before.keys()
        fingerprint, now = self.state.fingerprint, int(time.time())
        self.trash.keep(dict(zip(leaving, self.vectors(leaving), strict=True)), fingerprint, now)
        vectors = self.trash.vectors(returning, fingerprint) | vectors
        self.trash.drop(returning)
        self.write_vectors(vectors, leaving)

        self.features.drop(x.id for x in rows if stored.get(x.id, x).digest != x.digest)
        self.features.show(leaving, False)
        self.features.show(returning, True)
        relabelled = {id for id in before.keys() & after if before[id].label != after[id].label}
        self.set_state(
            images=self.state.images + len(after) - len(before),
            last_id=max([self.state.last_id, *(row.id for row in rows)]),
            changes=self.state.changes + len(relabelled | vectors.keys()) + len(leaving),
        )

    def purge(self, until: int) -> int:
        """Drops for good what was removed until then. Returns how many images and samples."""
        rows = self.images.by_id(id for id, at in self.trash.times().items() if at <= until)
        self.reviews.keep_labels({id: row.label for id, row in rows.items()})
        self.trash.drop(rows)
        self.features.drop(rows)
        self.history.forget(IMAGE, rows)
        self.images.erase(list(rows))
        # Of a file that a user removed the name and digest stay, so that `sync` leaves it out.
        files = [row for row in rows.values() if row.has_file and row.removed == BY_USER]
        self.images.write([replace(x, label="", source_label="", attributes={}) for x in files])
        samples = self.samples.purge(until)
        self.originals.drop_unused({x.digest for x in rows.values()} | {x.digest for x in samples})
        self.has_erased |= bool(rows or samples)
        return len(rows) + len(samples)


def _facts(row: Row | None) -> dict[str, Any] | None:
    return {name: getattr(row, name) for name in _FACTS} if row else None
