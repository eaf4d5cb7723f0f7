"""A page of photos with their true boxes, and a finder's beside them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from metric_learning.errors import InputError
from metric_learning.metrics.boxes import Found, matched
from metric_learning.readers.decode import corners
from metric_learning.readers.photos import BoxedPhotos
from metric_learning.readers.scenes import level_boxes
from metric_learning.report.figures import training_curves
from metric_learning.report.html import thumbnail, write_page

_SHOWN = 12  # photos in a section
_SIDE = 480  # pixels, at which small things can still be seen


def write_boxes_page(
    path: Path,
    title: str,
    lines: Sequence[str],
    parts: Mapping[str, tuple[BoxedPhotos, Sequence[Found] | None]],
    history: bytes = b"",
) -> None:
    """Each part has its photos and, if there is a finder, the boxes that count in each."""
    sections = {}
    for name, (photos, found) in parts.items():
        even = np.unique(np.linspace(0, len(photos) - 1, _SHOWN).astype(int))
        chosen = {f"{name}: an even sample": even}
        if found is not None:
            errors = np.array([*map(_errors, found, photos.boxes)])
            worst = np.argsort(-errors, kind="stable")[:_SHOWN]
            chosen[f"{name}: those with the most errors"] = worst[errors[worst] > 0]
        for heading, rows in chosen.items():
            drawn = [_drawing(photos, row, found[row] if found else None) for row in rows.tolist()]
            sections[heading] = [each for each in drawn if each]
    has_finder = any(found is not None for _, found in parts.values())
    write_page(
        path,
        "boxes.html",
        title=title,
        lines=lines,
        sections=sections,
        has_finder=has_finder,
        charts=list(training_curves(history)),
    )


def _errors(found: Found, true: list) -> int:
    return len(found) + len(true) - 2 * int((matched(found.boxes, level_boxes(true)) >= 0).sum())


def _drawing(photos: BoxedPhotos, row: int, found: Found | None) -> dict[str, Any] | None:
    try:
        photo = photos.photos.decode(row)
    except InputError:
        return None
    true, given, taken = photos.boxes[row], None, range(len(photos.boxes[row]))
    if found is not None:
        taken = matched(found.boxes, level_boxes(true)).tolist()
        given = [
            (corners(box), f"{score:.2f}", "right" if match >= 0 else "wrong")
            for box, score, match in zip(found.boxes.tolist(), found.scores, taken, strict=True)
        ]
    return {
        "path": photos.photos.paths[row],
        "size": photo.size,
        "picture": thumbnail(lambda: photo, _SIDE),
        "true": [
            (corners(box), label, "true" if number in taken else "missed")
            for number, (box, label) in enumerate(zip(true, photos.labels[row], strict=True))
        ],
        "found": given,
    }
