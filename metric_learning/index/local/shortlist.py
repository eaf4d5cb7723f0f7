"""The gallery images that a query's local features vote for."""

import json
import threading
from collections.abc import Collection
from dataclasses import asdict, dataclass, fields
from functools import partial

import numpy as np

from metric_learning.index.local.verification import CLEAR_EVIDENCE, compare, stored_features
from metric_learning.index.local.votes import LocalVotes, Tally
from metric_learning.inference.local_features import LocalFeatures
from metric_learning.store.filters import Filter
from metric_learning.store.sql import batches
from metric_learning.store.tables import Tables

CODES = "keypoint codes"
"""Their kind of feature in the store."""
CODEBOOK = "codebook"  # a setting in the store
_USE = "local features"  # another
_VOTED = 3  # images shortlisted; one that verifies is hardly ever further down
_CLEAR_LEAD = 2  # times the runner-up's votes; a mirror image with such a lead is verified
_SURE_LEAD = 5  # which chance hardly gives, so that the mirror image need not vote
_MIRRORED_KEYPOINTS = 250  # enough to see a clear lead, at half the cost
_LOADED_AT_ONCE = 4096  # images


@dataclass(frozen=True)
class LocalUse:
    """Whether a gallery uses local features, and why."""

    is_on: bool = False
    reason: str = "not tried; `index rebuild` tries them"
    codebook: str = ""
    """Its name, which changes with it."""
    codebook_images: int = 0

    @classmethod
    def read(cls, tables: Tables) -> "LocalUse":
        stored = json.loads(tables.setting(_USE) or "{}")
        stored.setdefault("is_on", bool(stored.get("weight")))  # as an index of format 3 says it
        return cls(**{x.name: stored[x.name] for x in fields(cls) if x.name in stored})

    def keep(self, tables: Tables) -> None:
        tables.set_setting(_USE, json.dumps(asdict(self)).encode(), lasting=True)


def in_use(tables: Tables) -> bool:
    return LocalUse.read(tables).is_on


class Shortlister:
    """Holds the gallery's keypoint codes in memory, and follows the store's changes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._votes: LocalVotes | None = None
        self._codebook, self._revision = "", 0

    def shortlist(
        self, tables: Tables, query: LocalFeatures, where: Filter, left_out: Collection[int]
    ) -> tuple[list[int], LocalFeatures]:
        """The ids with the most votes, and the query: turned back, if it is a mirror image."""
        passing = tables.passing(where)
        with self._lock:
            if not (votes := self._current(tables)):
                return [], query
            vote = partial(votes.vote, count=_VOTED, passing=passing, excluded=left_out)
            if _leads(voted := vote(query), _SURE_LEAD):
                return voted.ids.tolist(), query
            mirrored = vote(turned := query.mirrored(), keypoints=_MIRRORED_KEYPOINTS)
        if _leads(mirrored, _CLEAR_LEAD):
            evidence = _best_evidence(tables, turned, mirrored.ids[:1])
            if evidence > max(CLEAR_EVIDENCE, _best_evidence(tables, query, voted.ids)):
                return mirrored.ids.tolist(), turned
        return voted.ids.tolist(), query

    def _current(self, tables: Tables) -> LocalVotes | None:
        revision, name = tables.state.revision, LocalUse.read(tables).codebook
        votes, self._votes = self._votes, None  # it stays None if the update fails
        if votes is None or name != self._codebook:
            if (codebook := tables.setting(CODEBOOK)) is None:
                return None
            votes, self._codebook, self._revision = LocalVotes(codebook), name, revision
            for some in batches(tables.features.each(CODES), _LOADED_AT_ONCE):
                votes.add([id for id, _ in some], [codes for _, codes in some])
        elif revision > self._revision:
            changed, removed = tables.features.changes(CODES, self._revision)
            codes = tables.features.by_id(CODES, changed)
            votes.remove(removed)
            votes.add([*codes], [*codes.values()])
            self._revision = revision
        self._votes = votes
        return votes


def _leads(voted: Tally, factor: float) -> bool:
    return len(voted.ids) > 0 and voted.votes[0] >= factor * voted.votes[1:2].sum()


def _best_evidence(tables: Tables, query: LocalFeatures, ids: np.ndarray) -> float:
    candidates = [*stored_features(tables, ids.tolist()).values()]
    return compare(query, candidates, [None] * len(candidates)).evidence.max(initial=0)
