"""The decision rule and the user's policy, as an index keeps them."""

import json
import logging
import threading
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import lru_cache

import numpy as np

from metric_learning.config.search import PolicyOptions
from metric_learning.index.decision.calibration_data import StandIns, stand_ins
from metric_learning.index.decision.evidence import remoteness
from metric_learning.index.decision.fitting import fit_rule
from metric_learning.index.decision.rule import Rule
from metric_learning.index.decision.verdict import Policy
from metric_learning.index.description.queries import DescribedQuery
from metric_learning.index.model import IndexModel
from metric_learning.index.results import SearchResult
from metric_learning.metrics.embeddings import NO_LABEL, Embeddings
from metric_learning.metrics.task import sample
from metric_learning.store.base import Store
from metric_learning.store.records import Where
from metric_learning.store.tables import Tables

_RULE, _POLICY = "decision rule", "decision policy"
_FILTERS_KEPT, _FILTERED_OUT_PROBES = 64, 300
_REMOTE, _REMOTE_BY_CHANCE, _ENOUGH_SAMPLES = 0.06, 0.08, 20

logger = logging.getLogger(__name__)
_parsed = lru_cache(maxsize=4)(Rule.from_bytes)


class StoredRule:
    def __init__(self, store: Store, model: IndexModel) -> None:
        self._store, self._model, self._lock = store, model, threading.Lock()
        self._unstored: dict[tuple, tuple[int, np.ndarray, Rule]] = {}
        self._warned: set[str] = set()

    def current(self, where: Where | None = None) -> Rule:
        """A filtered search is one of a smaller gallery, and gets a rule of its own."""
        with self._store.reading() as tables:
            state, whole = tables.state, _read(tables)
            ids = tables.images.ids_with(where) if where else np.empty(0, np.int64)
        size = len(ids) if where else state.images
        if whole and size in (0, state.images):
            return whole
        # Without a stored rule the index is an earlier release's, or its writer has not fitted yet.
        key = state.model_name, state.changes_at_fit, *sorted((where or {}).items())
        with self._lock:
            changes, held, rule = self._unstored.pop(key, (0, ids, None))
            its_share = (state.changes - changes) * size // max(state.images, 1)
            if not rule or rule.is_stale(max(len(np.setxor1d(ids, held)), its_share)):
                changes, held, rule = state.changes, ids, self._fitted_to(where or {}, whole)
            self._unstored[key] = changes, held, rule
            if len(self._unstored) > _FILTERS_KEPT:
                del self._unstored[next(iter(self._unstored))]
        return rule

    def fitted(
        self, fingerprint: str, ids: list[int], images: Embeddings
    ) -> tuple[Rule, StandIns] | None:
        """None if the index has meanwhile been rebuilt with another model than this one."""
        found = stand_ins(self._store, self._model, fingerprint, ids, images.labels.tolist())
        return (fit_rule(images, found.prior, found.samples, found.views), found) if found else None

    def warn_of_doubts(
        self,
        rule: Rule,
        policy: Policy,
        queries: Sequence[DescribedQuery],
        results: Sequence[SearchResult],
    ) -> None:
        """Each is said once."""
        basis, rate = rule.basis, policy.false_match_rate
        if policy.closed_set or policy.threshold is not None:
            return
        if rate < 0.01 and rate * (basis.images + basis.samples) < 1:
            self._warn_once(
                f"This gallery is too small to show a false match rate of {rate:g}, so its bar is "
                "an extrapolation. `index calibrate --data` with more sample queries firms it up."
            )
        far = remoteness(rule.usual.scale, np.stack([query.vector for query in queries]))
        is_remote = basis.labels >= 5 and far > _REMOTE + _REMOTE_BY_CHANCE / len(queries) ** 0.5
        is_unanswered = 2 * sum(result.matched for result in results) < len(results)
        if is_remote and is_unanswered and basis.samples < _ENOUGH_SAMPLES:
            self._warn_once(
                "These queries look unlike the gallery's images as a whole, so few of them can be "
                "named. If your queries are usually like this, give some with their labels to "
                "`index calibrate --data`."
            )

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            logger.warning("%s", message)

    def _fitted_to(self, where: Where, whole: Rule | None) -> Rule:
        with self._store.searching() as tables:
            labels, fingerprint = tables.images.labels_by_id(), tables.state.fingerprint
            every = sorted(labels)
            chosen = sorted(tables.images.ids_with(where).tolist()) if where else every
            others = sample(np.setdiff1d(every, chosen), _FILTERED_OUT_PROBES).tolist()
            images, around = (
                Embeddings(tables.vectors(ids), [labels[id] for id in ids])
                for ids in (chosen, others)
            )
        found = stand_ins(self._store, self._model, fingerprint, every, [labels[x] for x in every])
        if found is None:
            return self._fitted_to(where, None)
        prior = replace(found.prior, spread=whole.usual.scale.spread) if whole else found.prior
        labelled = around.take(np.flatnonzero(around.labels != NO_LABEL))
        return fit_rule(images, prior, found.samples, found.views, labelled if where else None)


def keep_rule(tables: Tables, rule: Rule, changes: int) -> None:
    """`changes` is the state's count when the vectors were read."""
    tables.set_setting(_RULE, rule.to_bytes())
    tables.set_state(changes_at_fit=changes)


def is_rule_due(tables: Tables) -> bool:
    state, rule = tables.state, _read(tables)
    if rule is None or state.changes_at_fit is None:
        return True
    if abs(len(tables.samples.listed()) - rule.basis.samples) > max(4, rule.basis.samples / 10):
        return True
    changes = state.changes - state.changes_at_fit
    return changes > 0 and rule.is_stale(changes)


def policy_of(tables: Tables, options: PolicyOptions | None = None) -> Policy:
    """The stored one, with what `options` give in its place."""
    stored = Policy(**json.loads(tables.setting(_POLICY) or "{}"))
    given = {} if options is None else options.given_decision()
    if given.keys() & {"false_match_rate", "threshold"}:
        given = {"closed_set": False} | given
    return replace(stored, **given)


def choose_policy(tables: Tables, options: PolicyOptions) -> None:
    if options.given_decision():
        tables.choose_setting(_POLICY, json.dumps(asdict(policy_of(tables, options))).encode())


def _read(tables: Tables) -> Rule | None:
    content = tables.setting(_RULE)
    return None if content is None else _parsed(content)
