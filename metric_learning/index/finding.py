"""One answer for each thing that a finder sees in a photo."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from metric_learning.errors import InputError
from metric_learning.index.decision.rule import Policy
from metric_learning.index.results import SearchResult
from metric_learning.inference.finder import Finder
from metric_learning.inference.inputs import HeldImages, boxed
from metric_learning.messages import counted, printable
from metric_learning.metrics.boxes import matched, overlaps, suppress
from metric_learning.metrics.task import rows_by_class
from metric_learning.readers.images import Images
from metric_learning.store.sql import batches

_LEAST_SHARE_OF_THRESHOLD = 0.75  # a box that scores less is not even asked about
_ALTERNATIVES_OVERLAP = 0.7  # boxes that overlap by more are one box
_ALTERNATIVES_A_THING = 2  # each costs an embedding
_CUT_AT_ONCE = 64  # bounds the memory of the crops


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
        found = found.take(_best_few(found.boxes, found.scores))
        if not len(found):
            continue
        picture, boxes, results = photo.open(0), found.boxes.tolist(), []  # decoded only once
        for some in batches(boxes, _CUT_AT_ONCE):
            results += search([HeldImages.of(map(picture.crop, some))])
        confidences = np.array([result.confidence for result in results])
        is_thing = (found.scores >= finder.threshold) | [is_strict and x.matched for x in results]
        merits = np.where(is_thing, found.scores * (1 + confidences), 0)
        for row in suppress(found.boxes, merits):
            if is_thing[row]:
                score = float(found.scores[row])
                yield replace(results[row], query=photo.paths[0], box=boxes[row], found=score)


def _best_few(boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each box costs an embedding, so a thing keeps only its best few. Boxes come best first."""
    if not len(boxes):
        return np.empty(0, np.intp)
    things = overlaps(boxes, boxes[suppress(boxes, scores)]).argmax(axis=1)
    ranks = np.tril(things[:, None] == things, -1).sum(axis=1)
    return np.flatnonzero(ranks < _ALTERNATIVES_A_THING)


def pictures_of(parts: Sequence[Images], results: Sequence[SearchResult]) -> list[Images]:
    """For each result, the image that it is about, or the first of several."""
    each = [part.take([row]) for part in parts for row in range(len(part))]
    photos = {(photo.paths[0], photo.box(0)): photo for photo in each}
    return [
        photos.get((x.query, tuple(x.box or ()) or None))
        or boxed([photos[x.query, None]], x.box)[0]
        for x in results
    ]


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


def score_things(
    search: Callable[[Images], list[SearchResult]], parts: Sequence[Images], known: Collection[str]
) -> dict[str, Any]:
    """Finding and naming together, against the labelled boxes of `parts`.

    A found box is of the true thing that it overlaps by a half. `right`, `wrong`, `unanswered` and
    `missed` are shares of the things whose labels are `known`.
    """
    outcomes, photos = Counter[str](), 0
    for part in parts:
        if part.labels is None or not all(map(part.box, range(len(part)))):
            raise InputError("--find is scored against labelled boxes, and some images have none.")
        for rows in rows_by_class(np.unique(part.paths, return_inverse=True)[1]):
            things, photos = part.take(rows), photos + 1
            found = search(replace(things.take([0]), boxes=None))
            found.sort(key=lambda each: -(each.found or 0))
            assert things.boxes is not None and things.labels is not None
            taken = matched([each.box or [] for each in found], things.boxes[:, :4]).tolist()
            answers = dict(zip(taken, found, strict=True))
            for row, label in enumerate(things.labels.tolist()):
                outcomes[_outcome(answers.get(row), label, label in known)] += 1
            stray = [each for each, row in zip(found, taken, strict=True) if row < 0]
            outcomes.update(false_boxes=len(stray), false_boxes_named=sum(x.matched for x in stray))
    kinds = ("right", "wrong", "unanswered", "missed")
    count = sum(outcomes[kind] for kind in kinds)
    unknown = outcomes["unknown"] + outcomes["unknown_named"]
    return {
        "photos": photos,
        "known_things": count,
        **{kind: outcomes[kind] / count if count else None for kind in kinds},
        "unknown_things": unknown,
        "unknown_named": outcomes["unknown_named"] / unknown if unknown else None,
        "false_boxes": outcomes["false_boxes"],
        "false_boxes_named": outcomes["false_boxes_named"],
    }


def things_text(scores: dict[str, Any]) -> str:
    """What `eval --index --find` prints."""
    lines = [
        f"{counted(scores['known_things'], 'known thing')} in {counted(scores['photos'], 'photo')}."
    ]
    if scores["known_things"]:
        lines.append(
            "Found and named rightly {right:.1%}, named wrongly {wrong:.1%}, found but not named "
            "{unanswered:.1%}, not found {missed:.1%}.".format(**scores)
        )
    if unknown := scores["unknown_things"]:
        lines.append(
            f"Of {counted(unknown, 'unknown thing')}, {scores['unknown_named']:.1%} got a name."
        )
    lines.append(
        "Boxes on no thing: {false_boxes}, of which {false_boxes_named} got a name.".format(
            **scores
        )
    )
    return "\n".join(lines)


def _outcome(answer: SearchResult | None, label: str, is_known: bool) -> str:
    if not is_known:
        return "unknown_named" if answer and answer.matched else "unknown"
    if answer is None:
        return "missed"
    return "unanswered" if not answer.matched else "right" if answer.label == label else "wrong"
