"""Pairs of unlabelled photos that local features show to be one thing."""

from collections.abc import Sequence

import numpy as np

from metric_learning.index.description.queries import DescribedQuery
from metric_learning.index.local.pooling import verify_photos
from metric_learning.index.local.shortlist import Shortlister
from metric_learning.index.local.verification import (
    CLEAR_EVIDENCE,
    compare,
    linked_pairs,
    stored_features,
)
from metric_learning.index.local.votes import TRAINING_IMAGES, LocalVotes, train_codebook
from metric_learning.index.retrieval import retrieve
from metric_learning.inference.local_features import local_features_of
from metric_learning.readers.images import Images
from metric_learning.readers.parallel import for_each_image
from metric_learning.store.filters import NO_FILTER
from metric_learning.store.tables import Tables

_CANDIDATES = 6  # matched for each photo
_NEAREST = 2  # of those by the vectors; the keypoints vote for the rest


def verified_pairs(parts: Sequence[Images], nearest: np.ndarray) -> np.ndarray:
    """[N, 2] rows. `nearest` has each photo's nearest others by their vectors."""
    places = [(part, row) for part in parts for row in range(len(part))]
    count = len(places)
    features = for_each_image(lambda x: local_features_of(*places[x]), count, "finding keypoints")
    if not any(features):
        return np.empty((0, 2), np.intp)
    votes = LocalVotes(train_codebook(features[:: max(1, count // TRAINING_IMAGES)]))
    votes.add(range(count), [votes.encode(each) for each in features])
    candidates, evidence = np.zeros((count, _CANDIDATES), np.intp), np.zeros((count, _CANDIDATES))

    def check(row: int) -> None:
        voted = votes.vote(features[row], _CANDIDATES, excluded=[row]).ids.tolist()
        rows = [*dict.fromkeys([*nearest[row, :_NEAREST].tolist(), *voted])][:_CANDIDATES]
        others = [features[other] for other in rows]
        candidates[row, : len(rows)] = rows
        evidence[row, : len(rows)] = compare(features[row], others, [None] * len(rows)).evidence

    for_each_image(check, count, "matching keypoints")
    return linked_pairs(candidates, evidence)


def verified_partner(tables: Tables, shortlister: Shortlister, id: int) -> tuple[int, float] | None:
    """The gallery image that this one clearly matches best, and the evidence for that."""
    if (features := stored_features(tables, [id]).get(id)) is None:
        return None
    query = DescribedQuery("", None, tables.vectors([id])[0], local=features, left_out=[id])
    (found,) = retrieve(tables, [query], _NEAREST, NO_FILTER)
    found, local = verify_photos(tables, shortlister, found, [query], NO_FILTER)
    if local is None or (evidence := local[0, :, 1]).max(initial=0) < CLEAR_EVIDENCE:
        return None
    return found.ids[evidence.argmax()], float(evidence.max())
