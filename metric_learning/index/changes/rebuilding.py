"""Moves an index to another model, or back. Ids, labels, the history and the trash stay."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from metric_learning.index.changes.history import Done, KeyedRequest, Receipt, record
from metric_learning.index.changes.undoing import Undo, earlier_embedder
from metric_learning.index.model import IndexModel, keep_model
from metric_learning.inference.embedder import Embedder
from metric_learning.inference.inputs import readable
from metric_learning.messages import counted
from metric_learning.readers.stored import StoredImages, replaced_files, require_unreplaced
from metric_learning.store.base import Store
from metric_learning.store.disk import is_gone
from metric_learning.store.files import Bundle
from metric_learning.store.records import MISSING, Row
from metric_learning.store.samples import SampleQuery
from metric_learning.store.tables import Tables


def rebuild(
    store: Store,
    model: IndexModel,
    embedder: Embedder,
    approximate: bool | None,
    skip_unreadable: bool,
    also: Callable[[Tables], object],
) -> Receipt:
    def finish(tables: Tables, dropped: int) -> Receipt:
        tables.set_approximate(approximate)
        also(tables)
        summary = f"Rebuilt with {tables.state.description}."
        summary += f" {counted(dropped, 'unreadable image')} went to the trash." * bool(dropped)
        return record(tables, Done("rebuild", summary, {}))

    with store.reading() as tables:
        was_approximate = tables.state.approximate
    store.check_width(embedder.width, was_approximate if approximate is None else approximate)
    with model.changing_to(embedder):
        vectors = NewVectors(store, embedder, skip_unreadable)
        return vectors.switch(lambda tables: keep_model(tables, embedder), finish)


def undo_rebuild(
    store: Store, model: IndexModel, undo: Undo, key: str | None, skip_unreadable: bool
) -> Receipt | None:
    """None if there is no model to go back to, so that the undo is like any other."""
    request = KeyedRequest(key, undo)
    with store.reading() as tables:
        if request.earlier_receipt(tables) or not (found := earlier_embedder(tables, undo.change)):
            return None
    name, leaving = found
    with model.changing_to(embedder := model.open(name)):
        return NewVectors(store, embedder, skip_unreadable, leaving).switch(
            lambda tables: tables.bundles.listed()[name],
            lambda tables, _: record(tables, undo.apply(tables), request),
        )


class NewVectors:
    """Of the gallery, the trash and the sample queries. `dispensable` images may be unreadable."""

    def __init__(
        self,
        store: Store,
        embedder: Embedder,
        skip_unreadable: bool,
        dispensable: Collection[int] = (),
    ) -> None:
        self._store, self._embedder = store, embedder
        self._skip_unreadable, self._dispensable = skip_unreadable, dispensable
        self._tried: dict[int, str] = {}  # each image's digest at the time
        self._images: dict[int, np.ndarray] = {}
        self._samples: dict[int, np.ndarray] = {}

    def switch(
        self, bundle: Callable[[Tables], Bundle], finish: Callable[[Tables, int], Receipt]
    ) -> Receipt:
        """The old model answers, and images may be added, until the one transaction at the end."""
        with self._store.reading() as tables:
            rows, samples = self._untried(tables)
        while True:
            self._embed(rows, samples)
            with self._store.writing() as tables:
                # On its own: in PostgreSQL this holds searches up until its transaction ends.
                tables.drop_search_structure()
            with self._store.writing() as tables:
                rows, samples = self._untried(tables)
                if not (rows or samples):
                    return finish(tables, self._put(tables, bundle(tables)))

    def _untried(self, tables: Tables) -> tuple[list[Row], list[SampleQuery]]:
        rows = [*tables.images.listed(), *tables.images.by_id(tables.trash.times()).values()]
        samples = tables.samples.listed(with_removed=True)
        return (
            [row for row in rows if self._tried.get(row.id) != row.digest],
            [sample for sample in samples if sample.id not in self._samples],
        )

    def _embed(self, rows: list[Row], samples: list[SampleQuery]) -> None:
        needed = [row for row in rows if not (row.removed or row.id in self._dispensable)]
        spare = [row for row in rows if row.removed or row.id in self._dispensable]
        for row in rows:
            self._tried[row.id] = row.digest
            self._images.pop(row.id, None)
        require_unreplaced(needed)
        self._images |= self._vectors(needed, self._skip_unreadable, bool(self._images))
        replaced = {row.id for row in replaced_files(spare)}
        spare = [x for x in spare if x.kept or not (x.id in replaced or is_gone(x.path))]
        self._images |= self._vectors(spare, True, True)
        self._samples |= self._vectors([sample.as_row() for sample in samples], False, True)

    def _vectors(self, rows: list[Row], skip: bool, others_remain: bool) -> dict[int, np.ndarray]:
        vectors: dict[int, np.ndarray] = {}
        parts = [StoredImages.of(self._store, rows)] if rows else []
        for part in readable(list(parts), skip, others_remain):
            assert part.rows is not None
            vectors.update(zip(part.rows.tolist(), self._embedder.embed(part), strict=True))
        return vectors

    def _put(self, tables: Tables, bundle: Bundle) -> int:
        """Returns how many images were left without a vector, and went to the trash."""
        ids, vectors = tables.images.labels_by_id().keys(), self._images
        dropped = tables.images.by_id(ids - vectors.keys()).values()
        tables.put([replace(row, removed=MISSING) for row in dropped])
        tables.use_embedder(bundle)
        tables.write_vectors({id: vectors[id] for id in ids & vectors.keys()}, [])
        in_trash = tables.trash.times().keys() & vectors.keys()
        tables.trash.keep({id: vectors[id] for id in in_trash}, bundle.fingerprint, 0)
        tables.samples.set_vectors(self._samples)
        return len(dropped)
