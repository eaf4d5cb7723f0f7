"""Checks a query against candidate images, point by point."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from metric_learning.index.local.matching import CHANCE_MATCHES, PointMatches, match_points
from metric_learning.inference.local_features import LocalFeatures, local_features_of
from metric_learning.readers.images import Images
from metric_learning.store.tables import Tables

KEYPOINTS = "keypoints"
"""Their kind of feature in the store."""
CLEAR_EVIDENCE = 10
"""Points beyond chance, which unrelated pictures hardly ever reach."""

_NEARBY = 0.03  # share of the picture; a point so near a shared one lies on the same shared thing
_LOGO_AREA = 0.05  # points that span less of both pictures count for nothing
_THING_AREA = 0.15  # and from this share on they count in full
_COLOUR_SPOTS = 256  # compared between two pictures
_DARK = 0.1  # added to each channel, since the hue of a dark spot is noise
_LARGEST_CAST = 0.2  # in log chroma: so much of a common shift is put down to the light
_GREY = 0.01  # the product of two chromas below which a spot has no hue to compare
_OTHER_COLOUR = 0.1  # by so much more colour difference, a candidate is another variant
_NEARLY_STRONGEST = 0.9  # of a photo's best evidence


class Comparison(NamedTuple):
    """Each has one entry a candidate."""

    points: np.ndarray
    """All that matched."""
    evidence: np.ndarray
    """The points beyond chance that tell for its label alone."""
    colour: np.ndarray
    """The difference over the matched region: 0 for none, about 1 for another hue, or NaN."""


def compare(
    query: LocalFeatures,
    candidates: Sequence[LocalFeatures],
    labels: Sequence[Hashable | None],
    threads: int = 1,
) -> Comparison:
    """What the query also shares with another label's image is a logo or a background.

    An image whose label is None may show anything, so it neither discounts nor is discounted. Nor
    does the same design in other colours discount the image that has the query's.
    """
    matches = match_points(query, candidates, threads)
    pairs = zip(candidates, matches, strict=True)
    colour = np.array([_colour_difference(query, *pair) for pair in pairs])
    claimed = [np.vstack([match.query, match.unmoved]) for match in matches]
    evidence = np.zeros(len(matches))
    for row, (match, label) in enumerate(zip(matches, labels, strict=True)):
        own = np.ones(len(match.query), bool)
        for points, other, difference in zip(claimed, labels, colour, strict=True):
            is_variant = difference > colour[row] + _OTHER_COLOUR
            if label is not None and other not in (None, label) and not is_variant:
                own &= ~_near(match.query, points)
        if own.sum() > CHANCE_MATCHES:
            area = max(_area(match.query[own]), _area(match.candidate[own]))
            spread = np.interp(area, [_LOGO_AREA, _THING_AREA], [0, 1])
            evidence[row] = (own.sum() - CHANCE_MATCHES) * spread
    return Comparison(np.array([len(match.query) for match in matches], int), evidence, colour)


def stored_features(tables: Tables, ids: Iterable[int]) -> dict[int, LocalFeatures]:
    stored = tables.features.by_id(KEYPOINTS, ids)
    return {id: LocalFeatures.from_bytes(content) for id, content in stored.items()}


def points_between(tables: Tables, query: Images, id: int) -> dict[str, list[list[float]]]:
    """There are none in a gallery without local features."""
    if not (stored := [*stored_features(tables, [id]).values()]):
        return {"query": [], "match": []}
    features = local_features_of(query, 0)
    (found,), (mirrored,) = (match_points(x, stored) for x in (features, features.mirrored()))
    if len(mirrored.query) > max(CLEAR_EVIDENCE, len(found.query)):
        found = mirrored._replace(query=mirrored.query * [-1, 1] + [1, 0])
    return {"query": found.query.tolist(), "match": found.candidate.tolist()}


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


def _colour_difference(query: LocalFeatures, other: LocalFeatures, match: PointMatches) -> float:
    """One less the cosine of the two hues, over the spots where both pictures have one."""
    if not (len(match.query) and query.thumbnail and other.thumbnail):
        return np.nan
    # An affine map keeps midpoints, so those of matched points are the same spots in both.
    ends = np.random.default_rng(0).integers(len(match.query), size=(2, _COLOUR_SPOTS))
    ours = _chroma(query.colours_at(match.query[ends].mean(axis=0)))
    theirs = _chroma(other.colours_at(match.candidate[ends].mean(axis=0)))
    cast = (ours - theirs).mean(axis=0)
    ours -= cast * _LARGEST_CAST / max(float(np.linalg.norm(cast)), _LARGEST_CAST)
    strength = np.mean(np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1))
    return float((strength - np.mean(np.sum(ours * theirs, axis=1))) / (strength + _GREY))


def _chroma(colours: np.ndarray) -> np.ndarray:
    logarithms = np.log(colours + _DARK)
    return logarithms - logarithms.mean(axis=1, keepdims=True)


def _near(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    distances = abs(points.view(np.complex64) - others.view(np.complex64).T)
    return distances.min(axis=1, initial=np.inf) < _NEARBY


def _area(points: np.ndarray) -> float:
    """Of the rectangle that would scatter points as widely. A stray one hardly changes it."""
    return 12 * max(float(np.linalg.det(np.cov(points.T))), 0) ** 0.5
