"""What is fitted to a whole gallery: its rule, its confusable labels and approximate search.

They are fitted from one state, while others read and write, and stored for every later search.
"""

import json
import logging
import threading
from collections.abc import Collection
from functools import lru_cache
from typing import TYPE_CHECKING, cast

import numpy as np

from metric_learning.errors import InputError, RunError
from metric_learning.index.deciding.confusions import Confusion, confusion_of, confusions
from metric_learning.index.deciding.rule import Rule
from metric_learning.index.model import IndexModel
from metric_learning.index.searching.gallery import Galleries
from metric_learning.index.searching.vector_search import train_centroids, tuned_probes
from metric_learning.inference.embedder import model_of
from metric_learning.metrics.calibration import Calibration
from metric_learning.store.records import State
from metric_learning.store.sqlite import SqliteTables
from metric_learning.store.tables import Tables

if TYPE_CHECKING:
    from metric_learning.store.pgvector import PostgresTables

_GROWTH_BEFORE_RETRAINING = 3
# A change to less than this share of a large gallery does not wait for the fit that it makes due.
_SMALL_SHARE, _LARGE_GALLERY = 0.01, 2000
_MOST_CHECKED, _MOST_WARNINGS = 100, 5

logger = logging.getLogger(__name__)
_parsed = lru_cache(maxsize=4)(Rule.from_bytes)


class Upkeep:
    def __init__(self, galleries: Galleries, model: IndexModel) -> None:
        self._galleries, self._store, self._model = galleries, galleries.store, model
        self._fitting = threading.Lock()
        self._background: threading.Thread | None = None
        self._unstored: tuple[int, Rule] | None = None

    def rule(self) -> Rule:
        with self._store.reading() as tables:
            rule, revision = _stored_rule(tables), tables.state.revision
        if rule is not None:
            return rule
        # A writer was stopped between its change and the fit, or is fitting now.
        if self._unstored is None or self._unstored[0] != revision:
            with self._galleries.current() as gallery:
                vectors, labels = gallery.everything()
            self._unstored = revision, self._fitted(vectors, labels)
        return self._unstored[1]

    def after_write(self, images: int, new_labels: Collection[str] = ()) -> None:
        """`images` were changed. That is durable already, so a failure here is only a warning."""
        try:
            found = self._tend(images, new_labels)
        except RunError as error:
            logger.warning("The change is saved, but not the fit that follows it: %s", error)
            return
        easy = [found[label] for label in new_labels if label in found and found[label].is_easy]
        for confusion in sorted(easy, key=lambda each: -each.share)[:_MOST_WARNINGS]:
            logger.warning("%s", confusion)
        if len(easy) > _MOST_WARNINGS:
            more = len(easy) - _MOST_WARNINGS
            logger.warning("So are %d more new labels; `index labels` lists all.", more)

    def wait(self) -> None:
        if self._background:
            self._background.join()

    def _tend(self, images: int, new_labels: Collection[str]) -> dict[str, Confusion]:
        with self._store.reading() as tables:
            state, is_due = tables.state, _is_due(tables)
        can_wait = (
            state.changes_at_fit is not None
            and state.approximate == bool(state.indexed_images)
            and state.images > max(_LARGE_GALLERY, images / _SMALL_SHARE)
        )
        if len(new_labels) > _MOST_CHECKED or (is_due and not can_wait):
            return self._refit()
        if is_due and not (self._background and self._background.is_alive()):
            background = threading.Thread(target=self._refit_quietly, name="refit")
            background.start()
            self._background = background
        return self._confusions_of(new_labels) if new_labels else {}

    def _refit_quietly(self) -> None:
        try:
            self._refit()
        except (InputError, RunError) as error:
            logger.warning("The index could not be fitted to its changes: %s", error)

    def _refit(self) -> dict[str, Confusion]:
        with self._fitting:
            with self._galleries.current() as gallery:
                state, (vectors, labels) = gallery.state, gallery.everything()
                in_sqlite = isinstance(gallery.tables, SqliteTables)
                centroids = cast(SqliteTables, gallery.tables).centroids if in_sqlite else None
            rule, found = self._fitted(vectors, labels), confusions(vectors, labels)
            wants_cells = in_sqlite and state.approximate and state.images > 0
            trained = train_centroids(vectors) if wants_cells and _is_outgrown(state) else None
            centroids = centroids if trained is None else trained
            probes = (
                tuned_probes(vectors, centroids) if wants_cells and centroids is not None else 0
            )
            with self._store.writing() as tables:
                now = tables.state
                if now.model_name != state.model_name or (now.changes_at_fit or 0) > state.changes:
                    return found  # another writer's fit is newer
                tables.set_setting("rule", rule.to_bytes())
                tables.set_state(changes_at_fit=state.changes)
                tables.labels.set_confusions({label: each.other for label, each in found.items()})
                if not (now.approximate and state.approximate and state.images):
                    return found
                if trained is not None:
                    cast(SqliteTables, tables).set_centroids(trained, state.images, probes)
                elif in_sqlite and now.epoch == state.epoch:
                    tables.set_state(probes=probes)
                elif not in_sqlite and not now.indexed_images:
                    cast("PostgresTables", tables).build_graph()
            return found

    def _fitted(self, vectors: np.ndarray, labels: list[str]) -> Rule:
        from metric_learning.index.deciding.fitting import fit_rule  # a search need not import it

        model = model_of(self._model.current()[0])
        return fit_rule(vectors, labels, model.data.classes, model.calibration, model.impostors)

    def _confusions_of(self, labels: Collection[str]) -> dict[str, Confusion]:
        with self._galleries.current() as gallery:

            def search(queries: np.ndarray, k: int) -> list[list[str]]:
                return [gallery.labels(ids) for ids in gallery.nearest(queries, k).indices]

            checked = (confusion_of(label, gallery.vectors_of, search) for label in labels)
            found = {each.label: each for each in checked if each}
        with self._store.writing() as tables:
            tables.labels.set_confusions({label: each.other for label, each in found.items()})
        return found


def _stored_rule(tables: Tables) -> Rule | None:
    if (content := tables.setting("rule")) is not None:
        return _parsed(content)
    if (content := tables.setting("calibration")) is not None:  # all that format 1 had
        return Rule(Calibration.from_dict(json.loads(content)))
    return None


def _is_due(tables: Tables) -> bool:
    state, rule = tables.state, _stored_rule(tables)
    if rule is None or state.changes_at_fit is None:
        return True
    if state.approximate and state.images and not state.indexed_images:
        return True
    changes = state.changes - state.changes_at_fit
    return changes > 0 and rule.is_stale(changes)


def _is_outgrown(state: State) -> bool:
    sizes = state.images, state.indexed_images
    return max(sizes) > _GROWTH_BEFORE_RETRAINING * min(sizes)
