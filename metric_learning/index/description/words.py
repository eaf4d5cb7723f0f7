"""Describes a query in words, as a direction among the gallery's own vectors.

SigLIP 2's text model fits its untuned image model alone. After tuning or whitening, a linear map
from the gallery's vectors to the untuned ones carries the words over.
"""

import logging
import threading
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from metric_learning.errors import InputError, RunError
from metric_learning.index.local.upkeep import still_there
from metric_learning.inference.embedder import Embedder
from metric_learning.messages import counted
from metric_learning.metrics.embeddings import unit_length
from metric_learning.metrics.ridge import ridge_regression
from metric_learning.models.table import MODELS
from metric_learning.readers.stored import StoredImages, replaced_files
from metric_learning.readers.verify import verified
from metric_learning.store.base import Store
from metric_learning.store.records import Row, State

if TYPE_CHECKING:
    from metric_learning.inference.text import TextEmbedder

_UNTUNED = "untuned vectors"
"""Their kind of feature in the store."""
_MAP_IMAGES = 2000  # each is embedded once more; well above the 768 unknowns of a dimension
_RIDGE = 1e-3  # of the mean eigenvalue: enough to solve with fewer images than dimensions
_SCATTER = 2654435761  # Knuth's multiplier: a sample of ids that stays as the gallery grows

logger = logging.getLogger(__name__)


def text_model_of(state: State) -> str | None:
    entry = MODELS.get(state.description.partition(" ")[0])
    return entry.text_model if entry else None


class WordDescriber:
    """It loads its models at the first call. Any thread may call it."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._models: tuple[TextEmbedder, Embedder] | None = None
        self._untuned: dict[tuple[int, str], np.ndarray] = {}  # by id and digest
        self._map: tuple[tuple, np.ndarray] | None = None  # with the gallery that it is for

    def describe(self, words: str, state: State, embedder: Embedder) -> np.ndarray:
        if not (name := text_model_of(state)):
            usual = next(x.text_model for x in MODELS.values() if x.text_model)
            raise InputError(
                f"the gallery's model is {embedder.model.name}, which knows no words.",
                f"`index rebuild --model {usual}`, or a checkpoint of it, allows --text.",
            )
        if find_spec("paddle") is None:
            raise InputError("words need Paddle.", "Install paddle-metric-learning in full.")
        from metric_learning.inference.text import TextEmbedder

        with self._lock:
            text_model, untuned = self._models = self._models or (
                TextEmbedder.pretrained(str(MODELS[name].pretrained), embedder.options),
                Embedder.load(model=name, use_gpu=embedder.options.use_gpu),
            )
            vector = text_model.embed(words)
            if embedder.model.fingerprint == untuned.model.fingerprint:
                self._models = text_model, embedder  # one copy of the weights is enough
                return vector
            if self._map is None or self._map[0] != (state.fingerprint, state.changes):
                self._map = (state.fingerprint, state.changes), self._fitted_map(untuned)
            return unit_length((self._map[1] @ vector)[None])[0]

    def _fitted_map(self, untuned: Embedder) -> np.ndarray:
        with self._store.searching() as tables:
            ids = sorted(tables.images.labels_by_id(), key=lambda id: id * _SCATTER % 2**32)
            rows = [*tables.images.by_id(ids[:_MAP_IMAGES]).values()]
            vectors = tables.vectors([row.id for row in rows]).copy()
            stored = tables.features.by_id(_UNTUNED, ids[:_MAP_IMAGES])
        for row in rows:
            if row.id in stored:
                self._untuned[row.id, row.digest] = np.frombuffer(stored[row.id], "<f2")
        self._embed([row for row in rows if (row.id, row.digest) not in self._untuned], untuned)
        known = {
            place: self._untuned[row.id, row.digest]
            for place, row in enumerate(rows)
            if (row.id, row.digest) in self._untuned
        }
        if 2 * len(known) <= len(rows):
            raise InputError(
                "a search in words must see the gallery's photos once, and most cannot be read.",
                "Bring them back, or run `index sync`.",
            )
        # The intercept changes no ranking.
        return ridge_regression(vectors[[*known]], np.stack([*known.values()]), _RIDGE)[0]

    def _embed(self, rows: list[Row], untuned: Embedder) -> None:
        changed = {row.id for row in replaced_files(rows)}
        by_id = {row.id: row for row in rows if row.id not in changed}
        try:
            images = verified(StoredImages.of(self._store, [*by_id.values()]), True)
        except InputError:  # none can be read
            return
        if not len(images) or images.rows is None:
            return
        logger.info("Relating words to %s of the gallery, once.", counted(len(images), "image"))
        new = dict(zip(images.rows.tolist(), untuned.embed(images).astype("<f2"), strict=True))
        self._untuned |= {(id, by_id[id].digest): vector for id, vector in new.items()}
        # Where the index cannot be written to, the next process embeds them again.
        with suppress(InputError, RunError), self._store.writing() as tables:
            same = still_there(tables, [by_id[id] for id in new])
            tables.features.put(_UNTUNED, {id: new[id].tobytes() for id in same})
