"""The subject of a report whose images are at hand."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image

from metric_learning.metrics.task import sample
from metric_learning.readers.catalogue import MadeViews
from metric_learning.readers.dataset import Retrieval
from metric_learning.readers.images import Images
from metric_learning.report.html import THUMBNAIL_SIDE
from metric_learning.report.subject import Subject

_PICTURES_SHOWN, _VIEWS_SHOWN = 4, np.array([0, 1, 2, 3, 5, 6, 7])


def pictured_subject(
    model: str,
    data: str,
    images: Retrieval,
    history: bytes,
    remarks: list[str],
    trained_on: Images | None = None,
) -> Subject:
    """`history` is the content of a metrics.jsonl."""
    return Subject(
        model,
        data,
        partial(small_picture, images.query),
        partial(small_picture, images.gallery or images.query),
        [json.loads(line) for line in history.splitlines()],
        remarks,
        _some_views(trained_on or images.query),
    )


def _some_views(images: Images) -> list[tuple[str, list[Callable[[], Image.Image]]]]:
    if not isinstance(images, MadeViews) or images.pictures is None:
        return []
    pictures, shown = images.pictures.images, []
    for row in sample(np.arange(len(pictures)), _PICTURES_SHOWN).tolist():
        views = MadeViews.of(pictures, np.array([row]), _VIEWS_SHOWN, images.side)
        views = replace(views, pictures=images.pictures)
        openers: list[Callable[[], Image.Image]] = [
            partial(small_picture, views, place) for place in range(len(views))
        ]
        shown.append((str(np.asarray(pictures.labels)[row]), openers))
    return shown


def small_picture(images: Images, row: int) -> Image.Image:
    """Decoded no larger than a thumbnail needs, where the format allows that."""
    return images.decode(row, lambda width, height: 2 * THUMBNAIL_SIDE / max(width, height))
