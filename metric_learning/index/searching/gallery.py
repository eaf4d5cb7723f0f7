"""One state of an index, with its rows, vectors and neighbours, whichever store holds it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np

from metric_learning.index.deciding.evidence import MOST_A_LABEL
from metric_learning.index.searching.resident import Resident
from metric_learning.metrics.neighbours import Neighbours
from metric_learning.store.base import Store
from metric_learning.store.folder import FolderStore
from metric_learning.store.images import Where
from metric_learning.store.records import Damaged, Row
from metric_learning.store.sqlite import SqliteTables
from metric_learning.store.tables import Tables

if TYPE_CHECKING:
    from metric_learning.store.pgvector import PostgresTables

Value = TypeVar("Value")


class Gallery:
    def __init__(self, tables: Tables, resident: Resident | None) -> None:
        """Without `resident`, the database searches."""
        self.tables, self.state, self._resident = tables, tables.state, resident

    def nearest(self, queries: np.ndarray, k: int, where: Where | None = None) -> Neighbours:
        """Ids and scores. `k` is cut to what there is."""
        k = min(k, self.state.images)
        if self._resident:
            among = self.tables.images.ids_with(where) if where else None
            return self._resident.nearest(queries, k, among)
        found = [cast("PostgresTables", self.tables).nearest(query, k, where) for query in queries]
        ids = np.array([[id for id, _ in each] for each in found], np.int64)
        return Neighbours(
            ids, np.array([[score for _, score in each] for each in found], np.float32)
        )

    def rows(self, ids: np.ndarray) -> dict[int, Row]:
        return _all_of(ids, self.tables.images.by_id)

    def labels(self, ids: np.ndarray) -> list[str]:
        """Several times quicker than whole rows."""
        found = _all_of(ids, self.tables.images.labels_by_id)
        return [found[id] for id in ids.tolist()]

    def vectors(self, ids: Sequence[int] | np.ndarray) -> np.ndarray:
        """Not to be written to."""
        ids = np.asarray(ids, np.int64)
        return (
            self._resident.vectors_at(ids) if self._resident else self.tables.vectors(ids.tolist())
        )

    def vectors_of(self, label: str, where: Where | None = None) -> np.ndarray:
        """Those of the label's newest images."""
        return self.vectors(self.tables.images.newest_ids(label, where, MOST_A_LABEL))

    def everything(self) -> tuple[np.ndarray, list[str]]:
        """The vectors and their labels, by id."""
        labels = self.tables.images.labels_by_id()
        ids = sorted(labels)
        return self.vectors(ids), [labels[id] for id in ids]


def _all_of(ids: np.ndarray, read: Callable[[list[int]], dict[int, Value]]) -> dict[int, Value]:
    wanted = np.unique(ids).tolist()
    if len(found := read(wanted)) < len(wanted):
        raise Damaged("rows are missing")
    return found


class Galleries:
    """Gives any thread the store's current state."""

    def __init__(self, store: Store) -> None:
        self.store, self._lock = store, threading.Lock()
        self._resident: Resident | None = None

    @contextmanager
    def current(self) -> Iterator[Gallery]:
        with ExitStack() as stack:
            if not isinstance(self.store, FolderStore):
                yield Gallery(stack.enter_context(self.store.reading()), None)
                return
            # Transactions begin in turn, so that none is older than the vectors in memory.
            with self._lock:
                tables = cast(SqliteTables, stack.enter_context(self.store.reading()))
                old, self._resident = self._resident, None
                self._resident = resident = old.advanced(tables) if old else Resident.read(tables)
                del old
            yield Gallery(tables, resident)

    def forget(self) -> None:
        with self._lock:
            self._resident = None
