"""When a gallery's rule, local features, confusable labels and approximate search are fitted again.

They are fitted from one state, while others read and write, and stored for every later search.
"""

import logging
import threading
from collections.abc import Collection

from metric_learning.errors import InputError, RunError
from metric_learning.index.decision.calibration_data import CalibrationData
from metric_learning.index.decision.stored_rule import StoredRule, is_rule_due, keep_rule
from metric_learning.index.local.trial import try_local_features
from metric_learning.index.local.upkeep import describe_gallery
from metric_learning.index.review.confusions import (
    Confusion,
    confusions,
    confusions_of,
    warn_of_confusions,
)
from metric_learning.store.base import Store

# A change to less than this share of a large gallery does not wait for the fit that it makes due.
_SMALL_SHARE = 0.01
_LARGE_GALLERY = 2000  # images

logger = logging.getLogger(__name__)


class Refitter:
    def __init__(self, store: Store, rule: StoredRule) -> None:
        self._store, self._rule = store, rule
        self._fitting = threading.Lock()
        self._background: threading.Thread | None = None

    def after_write(
        self, images: int, new_labels: Collection[str] = (), embedded: Collection[int] = ()
    ) -> None:
        """`images` were changed. That is durable already, so a failure here is only a warning."""
        try:
            found = self._fit_what_is_due(images, new_labels)
            if embedded:
                describe_gallery(self._store, embedded)
        except (InputError, RunError) as error:
            logger.warning("The change is saved, but not the fit that follows it: %s", error)
        else:
            warn_of_confusions(self._store, ((x, found[x]) for x in new_labels if x in found))

    def wait(self) -> None:
        if self._background:
            self._background.join()

    def _fit_what_is_due(self, images: int, new_labels: Collection[str]) -> dict[str, Confusion]:
        with self._store.reading() as tables:
            state, is_due = tables.state, is_rule_due(tables)
            lacks_structure = tables.lacks_search_structure
        is_urgent = state.changes_at_fit is None or (is_due and lacks_structure)
        can_wait = state.images > max(_LARGE_GALLERY, images / _SMALL_SHARE)
        if is_urgent or (is_due and not can_wait):
            return self._refit()
        if lacks_structure:  # as in a copy, which keeps its rule so that it gives the same answers
            self._store.fit_search_structure()
        if is_due and not (self._background and self._background.is_alive()):
            background = threading.Thread(target=self._refit_quietly, name="refit")
            background.start()
            self._background = background
        if not new_labels:
            return {}
        with self._store.searching() as tables:
            found = confusions_of(tables, new_labels)
        with self._store.writing() as tables:
            tables.labels.set_confusions({label: each.other for label, each in found.items()})
        return found

    def _refit_quietly(self) -> None:
        try:
            self._refit()
        except (InputError, RunError) as error:
            logger.warning("The index could not be fitted to its changes: %s", error)

    def _refit(self) -> dict[str, Confusion]:
        with self._fitting:
            embedder, fingerprint = self._rule.model.current()
            with self._store.searching() as tables:
                if tables.state.fingerprint != fingerprint:
                    return {}  # the rebuild that came between fits anew
                data = CalibrationData.with_samples(self._store, tables, embedder.model)
                state, found = tables.state, confusions(*tables.everything()[1:])
            try_local_features(self._store, data)
            with self._store.searching() as tables:
                if tables.state.fingerprint != fingerprint:
                    return {}
                rule = data.fit(tables, self._rule.shortlister)
            with self._store.writing() as tables:
                now = tables.state
                if now.model_name != state.model_name or (now.changes_at_fit or 0) > state.changes:
                    return found  # another writer's fit is newer
                keep_rule(tables, rule, state.images, len(data.samples), state.changes)
                tables.labels.set_confusions({label: each.other for label, each in found.items()})
            del data
            if now.approximate:
                self._store.fit_search_structure()
            return found
