"""One answer for each thing that a finder sees in a photo."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from metric_learning.errors import InputError
from metric_learning.index.decision.verdict import Policy
from metric_learning.index.results import SearchResult
from metric_learning.inference.finder import Finder
from metric_learning.inference.inputs import HeldImages, boxed
from metric_learning.messages import counted, printable
from metric_learning.metrics.boxes import overlaps, suppress
from metric_learning.readers.images import Images

_LEAST_SHARE_OF_THRESHOLD, _ALTERNATIVES_OVERLAP = 0.75, 0.7
_ALTERNATIVES_A_THING, _CUT_AT_ONCE = 2, 64


def search_things(
    finder: Finder,
    search: Callable[[list[Images]], list[SearchResult]],
    parts: Sequence[Images],
    policy: Policy,
) -> Iterator[SearchResult]:
    """Of overlapping boxes, one that the gallery knows may win over one that was found better."""
    if any(part.boxes is not None for part in parts):
        raise InputError("--find looks at whole photos, and these have boxes. Leave one out.")
    least = _LEAST_SHARE_OF_THRESHOLD * finder.threshold
    is_strict = not policy.closed_set and policy.threshold is None  # else anything may match
    for photo in (part.take([row]) for part in parts for row in range(len(part))):
        (found,) = finder.find(photo, least_score=least, overlap=_ALTERNATIVES_OVERLAP)
        found = found.take(_worth_asking(found.boxes, found.scores))
        if not len(found):
            continue
        picture, boxes, results = photo.open(0), found.boxes.tolist(), []  # decoded only once
        for start in range(0, len(boxes), _CUT_AT_ONCE):
            results += search([HeldImages.of(map(picture.crop, boxes[start:][:_CUT_AT_ONCE]))])
        confidences = np.array([result.confidence for result in results])
        is_thing = (found.scores >= finder.threshold) | [is_strict and x.matched for x in results]
        merits = np.where(is_thing, found.scores * (1 + confidences), 0)
        for row in suppress(found.boxes, merits):
            if is_thing[row]:
                score = float(found.scores[row])
                yield replace(results[row], query=photo.paths[0], box=boxes[row], found=score)


def _worth_asking(boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each box costs an embedding, so a thing keeps only its best few. Boxes come best first."""
    if not len(boxes):
        return np.empty(0, np.intp)
    things = overlaps(boxes, boxes[suppress(boxes, scores)]).argmax(axis=1)
    ranks = np.tril(things[:, None] == things, -1).sum(axis=1)
    return np.flatnonzero(ranks < _ALTERNATIVES_A_THING)


def pictures_of(parts: Sequence[Images], results: Sequence[SearchResult]) -> list[Images]:
    """For each result, the one image that it is about."""
    each = [part.take([row]) for part in parts for row in range(len(part))]
    if not any(result.found for result in results):
        return each
    photos = {photo.paths[0]: photo for photo in each}
    return [boxed([photos[result.query]], result.box)[0] for result in results]


def count_by_label(parts: Sequence[Images], results: Sequence[SearchResult]) -> list[str]:
    """The lines with which a search for things ends."""
    with_things = {result.query for result in results}
    empty = [path for part in parts for path in part.paths if path not in with_things]
    unnamed = {"match": "without a label", "unsure": "unsure", "no_match": "no match"}
    counts = Counter(result.label or f"({unnamed[result.verdict]})" for result in results)
    return [
        *(printable(f"{path}: nothing was found") for path in empty),
        f"Found {counted(len(results), 'thing')}{':' if results else '.'}",
        *(printable(f"{count:6}  {label}") for label, count in counts.most_common()),
    ]
