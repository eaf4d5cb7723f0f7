"""Pairs of unlabelled photos that local features show to be one thing."""

from collections.abc import Sequence

import numpy as np

from metric_learning.index.description.pictures import local_features_of
from metric_learning.index.description.queries import DescribedQuery
from metric_learning.index.local.evidence import local_evidence
from metric_learning.index.local.fusion import linked_pairs
from metric_learning.index.local.matching import match_points
from metric_learning.index.local.shortlist import KEYPOINTS, LocalUse, Nominator
from metric_learning.index.local.verified import verify
from metric_learning.index.local.votes import TRAINING_IMAGES, LocalVotes, train_codebook
from metric_learning.index.retrieval import retrieve
from metric_learning.inference.local_features import LocalFeatures
from metric_learning.readers.images import Images
from metric_learning.readers.parallel import for_each_image
from metric_learning.store.tables import Tables

_CANDIDATES, _NEAREST = 6, 2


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
        matches = match_points(features[row], [features[other] for other in rows])
        candidates[row, : len(rows)] = rows
        evidence[row, : len(rows)] = local_evidence(matches, [None] * len(rows))

    for_each_image(check, count, "matching keypoints")
    return linked_pairs(candidates, evidence)


def verified_partner(tables: Tables, nominator: Nominator, id: int) -> tuple[int, float] | None:
    """The gallery image that this one clearly matches best, and the evidence for that."""
    if (stored := tables.features.by_id(KEYPOINTS, [id]).get(id)) is None:
        return None
    query = DescribedQuery(
        "", None, tables.vectors([id])[0], local=LocalFeatures.from_bytes(stored)
    )
    (found,) = retrieve(tables, [query], _NEAREST + 1, {})
    found = nominator.with_nominees(tables, found.without({id}), excluded=[id])
    verified = verify(tables, found, LocalUse.read(tables))
    best = max(verified.evidence, key=verified.evidence.__getitem__, default=None)
    if best is None or not verified.proofs[best]:
        return None
    return found.ids[best], verified.evidence[best]
