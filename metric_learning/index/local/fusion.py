"""How much local evidence adds to the cosine in one gallery, and whether it is worth its cost."""

import numpy as np

USUAL_WEIGHT = 0.2
"""For a gallery that has no queries of known label to fit a weight to."""

_WEIGHTS = (USUAL_WEIGHT, 0.3, 0.15, 0.1, 0.5, 0.05, 0.025)
"""Those nearest to the usual one come first, and win a tie."""
_FEW_POINTS = 4
CLEAR_EVIDENCE, _NEARLY_STRONGEST = 10, 0.9


def fused_scores(cosines: np.ndarray, evidence: np.ndarray, weight: float) -> np.ndarray:
    """A candidate without evidence keeps its cosine. The result may pass 1."""
    return cosines + weight * np.log1p(evidence / _FEW_POINTS)


def fit_weight(cosines: np.ndarray, evidence: np.ndarray, right: np.ndarray) -> float:
    """The weight that puts a right candidate first most often, or 0 if luck explains its gain.

    The arrays are [queries, candidates], and `right` marks candidates of the query's label. Fill
    a short row with cosines of -inf.
    """
    if not cosines.size:
        return 0.0
    rows = np.arange(len(cosines))
    before, *afters = (
        right[rows, fused_scores(cosines, evidence, weight).argmax(axis=1)]
        for weight in (0, *_WEIGHTS)
    )
    best = int(np.argmax([after.sum() for after in afters]))
    gain, changed = int(afters[best].sum()) - int(before.sum()), (afters[best] != before).sum()
    # If each changed answer were a coin's toss, this gain would be over two standard deviations.
    return _WEIGHTS[best] if gain > 2 * np.sqrt(changed) else 0.0


def linked_pairs(candidates: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """[N, 2] rows of unlabelled photos that show one thing, from arrays of [photos, candidates].

    Without labels a shared background cannot be discounted, and would chain all the photos that
    were taken in one place. So a pair must be about the strongest that either photo has.
    """
    rows, columns = np.nonzero(evidence >= CLEAR_EVIDENCE)
    pairs, strengths = np.column_stack([rows, candidates[rows, columns]]), evidence[rows, columns]
    strongest = np.zeros(len(candidates))
    np.maximum.at(strongest, pairs, strengths[:, None])
    linked = strengths >= _NEARLY_STRONGEST * strongest[pairs].max(axis=1)
    return np.unique(np.sort(pairs[linked], axis=1), axis=0)
