"""The tables that both databases have, as one transaction sees them."""

import json
import time
import uuid
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from metric_learning.store.images import ImageTable
from metric_learning.store.labels import LabelTable
from metric_learning.store.records import (
    FORMAT_VERSION,
    Damaged,
    Source,
    State,
    hashed,
    located,
    packed,
    sealed,
    unpacked,
    unsealed,
)
from metric_learning.store.transaction import Transaction

SCHEMA = (
    "CREATE TABLE gallery_settings (name TEXT PRIMARY KEY, content BLOB NOT NULL)",
    # `record` is the whole Row; the other columns serve to find it. A removed one has no label.
    "CREATE TABLE gallery_images"
    " (id INTEGER PRIMARY KEY, identity BLOB, path BLOB, digest BLOB, label BLOB, record BLOB)",
    "CREATE INDEX gallery_images_identity ON gallery_images (identity)",
    "CREATE INDEX gallery_images_path ON gallery_images (path)",
    "CREATE INDEX gallery_images_digest ON gallery_images (digest)",
    "CREATE INDEX gallery_images_label ON gallery_images (label, id)",
    "CREATE TABLE gallery_attributes (pair BLOB, id INTEGER, PRIMARY KEY (pair, id))",
    "CREATE TABLE gallery_pictures (id INTEGER PRIMARY KEY, content BLOB)",
    "CREATE TABLE gallery_trash (id INTEGER PRIMARY KEY, expires INTEGER, embedding BLOB)",
    "CREATE INDEX gallery_trash_expires ON gallery_trash (expires)",
    "CREATE TABLE gallery_labels (label BLOB PRIMARY KEY, images INTEGER, confused_with BLOB)",
    "CREATE TABLE gallery_former_labels (label BLOB PRIMARY KEY, successor BLOB)",
    "CREATE TABLE gallery_reviews"
    " (low INTEGER, high INTEGER, same INTEGER, PRIMARY KEY (low, high))",
    "CREATE TABLE gallery_sources (name BLOB PRIMARY KEY, revision INTEGER, record BLOB)",
)


class LaterFormat(Exception):
    """Its argument is the format's version."""


class Tables(Transaction):
    @property
    def images(self) -> ImageTable:
        return ImageTable(self)

    @property
    def labels(self) -> LabelTable:
        return LabelTable(self)

    @abstractmethod
    def drop_search_structure(self) -> None:
        """Search is exact until one is built again."""

    @abstractmethod
    def _keep_model(self, name: str, write: Callable[[Path], object]) -> dict[str, str]:
        """Keeps the files that `write` puts into a folder, and returns their checksums."""

    # The state and the model

    @property
    def exists(self) -> bool:
        return self.state.revision > 0

    def read_state(self) -> None:
        if (stored := self.setting("state")) is not None:
            facts = json.loads(stored)
            if facts["format_version"] > FORMAT_VERSION:
                raise LaterFormat(facts["format_version"])
            self.state = State(**facts)
        elif list(self.query("SELECT id FROM gallery_images LIMIT 1")):
            raise Damaged("its settings are missing")

    def finish(self) -> None:
        """The last step of a transaction that writes."""
        if self.is_changed:
            self.images.empty_trash("WHERE expires < ?", [int(time.time())])
            self.state = replace(self.state, revision=self.state.revision + 1)
            self.set_setting("state", json.dumps(vars(self.state)).encode())

    def setting(self, name: str) -> bytes | None:
        found = list(self.query("SELECT content FROM gallery_settings WHERE name = ?", [name]))
        return bytes(unsealed(found[0][0])) if found else None

    def set_setting(self, name: str, content: bytes | None) -> None:
        self.change("DELETE FROM gallery_settings WHERE name = ?", [(name,)])
        if content is not None:
            self.change("INSERT INTO gallery_settings VALUES (?, ?)", [(name, sealed(content))])

    def set_model(
        self, write: Callable[[Path], object], fingerprint: str, description: str, width: int
    ) -> None:
        """All the vectors go with the old model. The caller puts new ones in."""
        self.drop_search_structure()
        self.images.empty_trash()
        self.change("DELETE FROM gallery_vectors", [()])
        self.change("DELETE FROM gallery_settings WHERE name <> 'state'", [()])
        name = f"model-{uuid.uuid4().hex}"
        self.set_state(model_name=name, model_checksums=self._keep_model(name, write))
        self.set_state(fingerprint=fingerprint, description=description, width=width)
        self.set_state(epoch=uuid.uuid4().hex, changes_at_fit=None)

    # Reviews and sources

    def reviews(self) -> dict[tuple[int, int], bool]:
        found = self.query("SELECT low, high, same FROM gallery_reviews")
        return {(low, high): bool(same) for low, high, same in found}

    def set_review(self, first: int, second: int, same: bool | None) -> None:
        pair = min(first, second), max(first, second)
        self.change("DELETE FROM gallery_reviews WHERE low = ? AND high = ?", [pair])
        if same is not None:
            self.change("INSERT INTO gallery_reviews VALUES (?, ?, ?)", [(*pair, int(same))])

    def sources(self) -> list[Source]:
        """The one that was added last comes last."""
        found = self.query("SELECT record FROM gallery_sources ORDER BY revision")
        return [located(Source(**unpacked(record)), self.home) for (record,) in found]

    def add_sources(self, sources: Sequence[Source]) -> None:
        if not sources:
            return
        ((last,),) = self.query("SELECT coalesce(max(revision), 0) FROM gallery_sources")
        self.change(
            "INSERT INTO gallery_sources VALUES (?, ?, ?) ON CONFLICT (name)"
            " DO UPDATE SET revision = excluded.revision, record = excluded.record",
            ((hashed(each.path), last + n, packed(each)) for n, each in enumerate(sources, 1)),
        )

    def replace_sources(self, sources: Sequence[Source]) -> None:
        self.change("DELETE FROM gallery_sources", [()])
        self.add_sources(sources)
