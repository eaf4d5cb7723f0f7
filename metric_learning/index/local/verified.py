"""The third stage of a search: the likeliest images, checked against the query point by point."""

from dataclasses import dataclass, field

import numpy as np

from metric_learning.index.local.evidence import local_evidence
from metric_learning.index.local.fusion import fused_scores
from metric_learning.index.local.matching import match_points
from metric_learning.index.local.shortlist import KEYPOINTS, LocalUse
from metric_learning.index.local.verification import points_between as points_between
from metric_learning.index.retrieval import Retrieved
from metric_learning.inference.local_features import LocalFeatures
from metric_learning.store.tables import Tables
from metric_learning.threads import thread_count

_LEAST_WEIGHT_IN_A_DECISION = 0.4


@dataclass(frozen=True)
class Verified:
    """The mappings are by row of `retrieved`, and hold only the rows that were verified."""

    retrieved: Retrieved
    points: dict[int, int] = field(default_factory=dict)
    evidence: dict[int, float] = field(default_factory=dict)
    gains: dict[int, float] = field(default_factory=dict)
    """What the evidence adds to the cosine when images are ranked."""
    proofs: dict[int, float] = field(default_factory=dict)
    """The same for a verdict, in which only evidence beyond an impostor's counts."""

    @property
    def order(self) -> list[int]:
        """The rows, best first."""
        scores = self.retrieved.scores
        return sorted(range(len(scores)), key=lambda row: -scores[row] - self.gains.get(row, 0))


def verify(tables: Tables, found: Retrieved, use: LocalUse) -> Verified:
    if not (found.to_verify and found.query.local):
        return Verified(found)
    stored = tables.features.by_id(KEYPOINTS, (found.ids[row] for row in found.to_verify))
    rows = [row for row in found.to_verify if found.ids[row] in stored]
    candidates = [LocalFeatures.from_bytes(stored[found.ids[row]]) for row in rows]
    matches = match_points(found.query.local, candidates, min(thread_count(), 4))
    evidence = local_evidence(matches, [found.labels[row] or None for row in rows])
    nothing = np.zeros(len(rows))
    worth = fused_scores(nothing, evidence, 1)
    beyond = np.maximum(worth - fused_scores(nothing, nothing + use.impostor_evidence, 1), 0)
    proofs = beyond * max(use.weight, _LEAST_WEIGHT_IN_A_DECISION)
    gains = use.weight * worth if use.is_proven else proofs
    points = dict(zip(rows, (len(match.query) for match in matches), strict=True))
    by_row = (dict(zip(rows, each.tolist(), strict=True)) for each in (evidence, gains, proofs))
    return Verified(found, points, *by_row)
