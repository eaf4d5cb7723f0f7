"""The subject of a report whose images are at hand."""

import json
from functools import partial

from PIL import Image

from metric_learning.readers.dataset import Retrieval
from metric_learning.readers.images import Images
from metric_learning.report.html import THUMBNAIL_SIDE
from metric_learning.report.subject import Subject


def pictured_subject(
    model: str, data: str, images: Retrieval, history: bytes, tried_best: bool = False
) -> Subject:
    """`history` is the content of a metrics.jsonl."""
    return Subject(
        model,
        data,
        partial(small_picture, images.query),
        partial(small_picture, images.gallery or images.query),
        [json.loads(line) for line in history.splitlines()],
        tried_best,
    )


def small_picture(images: Images, row: int) -> Image.Image:
    """Decoded no larger than a thumbnail needs, where the format allows that."""
    return images.decode(row, lambda width, height: 2 * THUMBNAIL_SIDE / max(width, height))
