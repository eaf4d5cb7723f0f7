"""The decision rule, as it is fitted to a gallery and kept in it."""

import json
from functools import lru_cache

import numpy as np

from metric_learning.index.deciding.rule import Rule
from metric_learning.index.model import IndexModel
from metric_learning.inference.embedder import model_of
from metric_learning.metrics.calibration import Calibration
from metric_learning.store.base import Store
from metric_learning.store.tables import Tables

_parsed = lru_cache(maxsize=4)(Rule.from_bytes)


class StoredRule:
    def __init__(self, store: Store, model: IndexModel) -> None:
        self._store, self._model = store, model
        self._unstored: tuple[int, Rule] | None = None

    def current(self) -> Rule:
        with self._store.reading() as tables:
            rule, revision = _read(tables), tables.state.revision
        if rule is not None:
            return rule
        # A writer was stopped between its change and the fit, or is fitting now.
        if self._unstored is None or self._unstored[0] != revision:
            with self._store.searching() as tables:
                _, vectors, labels = tables.everything()
            self._unstored = revision, self.fitted(vectors, labels)
        return self._unstored[1]

    def fitted(self, vectors: np.ndarray, labels: list[str]) -> Rule:
        from metric_learning.index.deciding.fitting import fit_rule  # a search need not import it

        model = model_of(self._model.current()[0])
        return fit_rule(vectors, labels, model.data.classes, model.calibration, model.impostors)


def keep_rule(tables: Tables, rule: Rule, changes: int) -> None:
    """`changes` is the state's count when the vectors were read."""
    tables.set_setting("rule", rule.to_bytes())
    tables.set_state(changes_at_fit=changes)


def is_rule_due(tables: Tables) -> bool:
    state, rule = tables.state, _read(tables)
    if rule is None or state.changes_at_fit is None:
        return True
    changes = state.changes - state.changes_at_fit
    return changes > 0 and rule.is_stale(changes)


def _read(tables: Tables) -> Rule | None:
    if (content := tables.setting("rule")) is not None:
        return _parsed(content)
    if (content := tables.setting("calibration")) is not None:  # all that format 1 had
        return Rule(Calibration.from_dict(json.loads(content)))
    return None
