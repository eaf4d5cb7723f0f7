"""The matcher: finds the keypoints of two pictures that agree in looks and in geometry."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from metric_learning.inference.local_features import LocalFeatures

CHANCE_MATCHES = 4
"""Any three points fit an affine map, and unrelated pictures often give a fourth."""

_RATIO = 0.9
"""Of the nearest descriptor's distance to the second's. Lenient, since geometry follows."""
_SEEDS = 64  # the clearest pairs, each of which proposes a pose
_DRIFT = 0.3  # how far perspective may move a match, as a share of its distance from the seed
_SLACK_PIXELS = 8  # the same for matches right beside the seed
_POSE_CHANGE = 0.55  # how far its scale and turn may differ from the seed's, as a complex ratio
_AFFINE_ERROR = 0.03  # as a share of the candidate's diagonal
_UNMOVED = 0.01  # as a share of the width and height
_GRID = 8  # cells along a side
_WHOLE = 0.98  # the share of the cells in which a copy has unmoved points


class PointMatches(NamedTuple):
    """Points are float32 [N, 2], as shares of their picture's width and height."""

    query: np.ndarray
    candidate: np.ndarray
    """Row by row the same spots as `query`."""
    unmoved: np.ndarray
    """Spots that are at one place in both frames, as a fixed camera's background and stamp are."""


def match_points(
    query: LocalFeatures, candidates: Sequence[LocalFeatures], threads: int = 1
) -> list[PointMatches]:
    """For each candidate; one that is unrelated has no points, or a handful."""
    match = partial(_match, query, query.descriptors())
    if threads == 1:
        return [match(candidate) for candidate in candidates]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(match, candidates))


def _match(query: LocalFeatures, descriptors: np.ndarray, candidate: LocalFeatures) -> PointMatches:
    ours, theirs = _alike(descriptors, candidate.descriptors())
    # A spot may have one keypoint for each of its main directions.
    first = np.sort(np.unique(query.points[ours].view(np.complex64), return_index=True)[1])
    ours, theirs = ours[first], theirs[first]
    here, there = query.points[ours], candidate.points[theirs]
    unmoved = np.abs(here - there).max(axis=1) < _UNMOVED
    if unmoved.sum() <= CHANCE_MATCHES:
        unmoved[:] = False
    elif _is_copy(query.points, here[unmoved]):
        return PointMatches(here[unmoved], there[unmoved], here[:0])
    # Left in, a background would outvote the thing in front of it.
    moved = np.flatnonzero(~unmoved)
    agreed = moved[_agreeing(query, ours[moved], candidate, theirs[moved])]
    return PointMatches(here[agreed], there[agreed], here[unmoved])


def _alike(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows of mutually nearest descriptors that pass the ratio test, the clearest first."""
    if not len(ours) or len(theirs) < 2:
        return np.empty(0, np.intp), np.empty(0, np.intp)
    cosines, rows = ours @ theirs.T, np.arange(len(ours))
    nearest = cosines.argmax(axis=1)
    best = cosines[rows, nearest]
    mutual = best >= cosines.max(axis=0)[nearest]
    cosines[rows, nearest] = -1
    squared_ratios = (1 - best + 1e-5) / (1 - cosines.max(axis=1) + 1e-5)
    passed = np.flatnonzero(mutual & (squared_ratios < _RATIO**2))
    passed = passed[np.argsort(squared_ratios[passed], kind="stable")]
    return passed, nearest[passed]


def _is_copy(keypoints: np.ndarray, unmoved: np.ndarray) -> bool:
    """Whether no part of the picture differs, so that nothing stands before the background."""
    cells, matched = (
        (points * _GRID).astype(int).clip(0, _GRID - 1) @ [1, _GRID]
        for points in (keypoints, unmoved)
    )
    return bool(np.isin(cells, matched).mean() >= _WHOLE)


def _agreeing(
    query: LocalFeatures, ours: np.ndarray, candidate: LocalFeatures, theirs: np.ndarray
) -> np.ndarray:
    """Which of the pairs follow one affine map, or none if chance could give as many.

    A pair's sizes and angles already fix a shift, a turn and a scale. The seed that most others
    roughly follow leaves RANSAC few outliers, so it needs few rounds.
    """
    none = np.empty(0, np.intp)
    if len(ours) <= CHANCE_MATCHES:
        return none
    here, there = query.pixels[ours], candidate.pixels[theirs]
    turns = np.exp(1j * (candidate.angles[theirs] - query.angles[ours]))
    poses = candidate.diameters[theirs] / query.diameters[ours] * turns
    seeds = poses[:_SEEDS, None]
    our_steps, their_steps = (z.T - z[:_SEEDS] for z in map(_complex, (here, there)))
    follows = abs(seeds * our_steps - their_steps) < _DRIFT * abs(their_steps) + _SLACK_PIXELS
    follows &= abs(poses / seeds - 1) < _POSE_CHANGE
    rough = np.flatnonzero(follows[follows.sum(axis=1).argmax()])
    if len(rough) <= CHANCE_MATCHES:
        return none
    affine, inliers = cv2.estimateAffine2D(
        here[rough],
        there[rough],
        ransacReprojThreshold=_AFFINE_ERROR * float(np.hypot(*candidate.size)),
        maxIters=200,
        refineIters=0,
    )
    if affine is None or inliers.sum() <= CHANCE_MATCHES:
        return none
    return rough[inliers.ravel() > 0]


def _complex(points: np.ndarray) -> np.ndarray:
    return points.view(np.complex64)
