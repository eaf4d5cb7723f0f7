"""The decision rule and the user's policy, as an index keeps them."""

import io
import json
import threading
import uuid
from dataclasses import asdict, replace

from metric_learning.config.search import PolicyOptions
from metric_learning.index.decision.calibration_data import CalibrationData
from metric_learning.index.decision.rule import Policy, Rule
from metric_learning.index.local.shortlist import Shortlister
from metric_learning.index.model import IndexModel
from metric_learning.store.base import Store
from metric_learning.store.tables import Tables

# Settings in the store. The rule takes megabytes, so a search reads only its stamp.
_RULE, _STAMP, _POLICY = "rule", "rule stamp", "decision policy"
_STALE_SHARE = 0.1  # of the images or the samples; after so many changes a new fit is due
_FEW_SAMPLES = 4  # so many new ones never make a fit due, so that most replies are quick


class StoredRule:
    def __init__(self, store: Store, model: IndexModel) -> None:
        self._store, self.model, self.shortlister = store, model, Shortlister()
        self._lock = threading.Lock()
        self._held: tuple[object, Rule] | None = None

    def current(self) -> Rule:
        with self._store.reading() as tables:
            if tables.setting(_STAMP):
                return self.read(tables)
        with self._store.searching() as tables:
            return self.read(tables)

    def read(self, tables: Tables) -> Rule:
        """An earlier release's index has no rule until it is written to, and gets one in memory."""
        key = tables.setting(_STAMP) or (tables.state.model_name, tables.state.changes)
        with self._lock:
            if not self._held or self._held[0] != key:
                if content := tables.setting(_RULE):
                    self._held = key, Rule.load(io.BytesIO(content))
                else:
                    model = self.model.current()[0].model
                    data = CalibrationData.with_samples(self._store, tables, model)
                    self._held = key, data.fit(tables, self.shortlister)
            return self._held[1]


def keep_rule(tables: Tables, rule: Rule, images: int, samples: int, changes: int) -> None:
    """The counts are those of the state that it was fitted to."""
    stamp = {"id": uuid.uuid4().hex, "images": images, "samples": samples}
    tables.set_setting(_RULE, rule.to_bytes())
    tables.set_setting(_STAMP, json.dumps(stamp).encode())
    tables.set_state(changes_at_fit=changes)


def is_rule_due(tables: Tables) -> bool:
    state, stamp = tables.state, tables.setting(_STAMP)
    if stamp is None or state.changes_at_fit is None:
        return True
    fitted = json.loads(stamp)
    samples = abs(len(tables.samples.listed()) - fitted["samples"])
    if samples > max(_FEW_SAMPLES, _STALE_SHARE * fitted["samples"]):
        return True
    return state.changes - state.changes_at_fit > _STALE_SHARE * fitted["images"]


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
