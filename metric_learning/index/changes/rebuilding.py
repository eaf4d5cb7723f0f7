"""Moves an index to another model, or back. Ids, labels, the history and the trash stay."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from metric_learning.errors import InputError
from metric_learning.index.changes.history import Done, Edit, Unprepared
from metric_learning.index.local.upkeep import allow_local_features, choose_local_features
from metric_learning.index.model import IndexModel, keep_model
from metric_learning.inference.embedder import Embedder
from metric_learning.inference.inputs import readable
from metric_learning.messages import counted
from metric_learning.readers.images import Images
from metric_learning.readers.stored import StoredImages, replaced_files, require_unreplaced
from metric_learning.store.base import Store
from metric_learning.store.disk import is_gone
from metric_learning.store.files import Bundle
from metric_learning.store.records import MISSING, Row
from metric_learning.store.samples import SampleQuery
from metric_learning.store.tables import Tables


@dataclass
class Rebuild(Edit):
    embedder: Embedder
    approximate: bool | None = None
    local_features: bool | None = None
    skip_unreadable: bool = False

    def __post_init__(self) -> None:
        self._vectors = NewVectors(self.embedder, self.skip_unreadable)

    def prepare(self, store: Store, model: IndexModel) -> None:
        with store.reading() as tables:
            approximate = tables.state.approximate if self.approximate is None else self.approximate
        store.check_width(self.embedder.width, approximate)
        self._vectors.prepare(store, model)

    def apply(self, tables: Tables) -> Done:
        dropped = self._vectors.switch(tables, lambda: keep_model(tables, self.embedder))
        tables.set_approximate(self.approximate)
        allow_local_features(tables)
        choose_local_features(tables, self.local_features)
        summary = f"Rebuilt with {tables.state.description}."
        summary += f" {counted(dropped, 'unreadable image')} went to the trash." * bool(dropped)
        return Done("rebuild", summary)


def embed_trash(store: Store, model: IndexModel, ids: Collection[int]) -> None:
    """Those of these whose files were away during a rebuild, and are back."""
    with store.reading() as tables:
        lacking = tables.trash.times(ids).keys() - tables.trash.vectors(
            ids, tables.state.fingerprint
        )
        rows = list(tables.images.by_id(lacking).values())
    if rows := _at_hand(rows):
        embedder, fingerprint = model.current()
        vectors = _vectors(store, embedder, rows, True, True)
        with store.writing() as tables:
            tables.trash.keep({x: vectors[x] for x in tables.trash.times(vectors)}, fingerprint, 0)


class NewVectors:
    """Of the gallery, the trash and the sample queries. `dispensable` images may be unreadable.

    The old model answers, and images may be added, until the one transaction at the end.
    """

    def __init__(
        self, embedder: Embedder, skip_unreadable: bool, dispensable: Collection[int] = ()
    ) -> None:
        self._embedder, self._skip_unreadable = embedder, skip_unreadable
        self._dispensable = dispensable
        self._tried: dict[int, tuple] = {}  # each image's digest and box at the time
        self._images: dict[int, np.ndarray] = {}
        self._samples: dict[int, np.ndarray] = {}

    def prepare(self, store: Store, model: IndexModel) -> None:
        model.expect(self._embedder)
        with store.reading() as tables:
            revision, (rows, samples) = tables.state.revision, self._untried(tables)
        try:
            self._embed(store, rows, samples)
        except InputError:
            with store.reading() as tables:  # unless someone has purged what could not be read
                if tables.state.revision == revision or self._untried(tables) == (rows, samples):
                    raise
        with store.writing() as tables:
            # On its own: in PostgreSQL this holds searches up until its transaction ends.
            tables.drop_search_structure()

    def switch(self, tables: Tables, bundle: Callable[[], Bundle]) -> int:
        """Returns how many images were left without a vector, and went to the trash."""
        if any(self._untried(tables)):
            raise Unprepared
        ids, vectors = tables.images.labels_by_id().keys(), self._images
        dropped = tables.images.by_id(ids - vectors.keys()).values()
        tables.put([replace(row, removed=MISSING) for row in dropped])
        tables.use_embedder(bundle())
        tables.write_vectors({id: vectors[id] for id in ids & vectors.keys()}, [])
        in_trash = tables.trash.times().keys() & vectors.keys()
        tables.trash.keep({id: vectors[id] for id in in_trash}, tables.state.fingerprint, 0)
        tables.samples.set_vectors(self._samples)
        return len(dropped)

    def _untried(self, tables: Tables) -> tuple[list[Row], list[SampleQuery]]:
        rows = [*tables.images.listed(), *tables.images.by_id(tables.trash.times()).values()]
        samples = tables.samples.listed(with_removed=True)
        return (
            [row for row in rows if self._tried.get(row.id) != (row.digest, row.box)],
            [sample for sample in samples if sample.id not in self._samples],
        )

    def _embed(self, store: Store, rows: list[Row], samples: list[SampleQuery]) -> None:
        needed = [row for row in rows if not (row.removed or row.id in self._dispensable)]
        spare = [row for row in rows if row.removed or row.id in self._dispensable]
        for row in rows:
            self._images.pop(row.id, None)
        require_unreplaced(needed)
        embedded = partial(_vectors, store, self._embedder)
        self._images |= embedded(needed, self._skip_unreadable, bool(self._images))
        self._images |= embedded(_at_hand(spare), True, True)
        self._tried |= {row.id: (row.digest, row.box) for row in rows}
        self._samples |= embedded([sample.as_row() for sample in samples], False, True)


def _at_hand(rows: list[Row]) -> list[Row]:
    replaced = {row.id for row in replaced_files(rows)}
    return [row for row in rows if row.kept or not (row.id in replaced or is_gone(row.path))]


def _vectors(
    store: Store, embedder: Embedder, rows: list[Row], skip_unreadable: bool, others_remain: bool
) -> dict[int, np.ndarray]:
    vectors: dict[int, np.ndarray] = {}
    parts: list[Images] = [StoredImages.of(store, rows)] if rows else []
    for part in readable(parts, skip_unreadable, others_remain):
        assert part.rows is not None
        vectors.update(zip(part.rows.tolist(), embedder.embed(part), strict=True))
    return vectors
