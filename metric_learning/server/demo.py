"""A gallery that needs no download: the embedded digits, with a model trained on the spot."""

import io
from contextlib import redirect_stdout
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

import metric_learning
from metric_learning.index.index import Index
from metric_learning.readers.digits import embedded_digits

_LABELS, _PHOTOS_EACH, _UNLABELLED_NUMBERS = 24, 6, 3
_TRAINING = {
    "block_channels": (16, 24, 32, 64),
    "lr": 0.02,
    "total_iter_num": 200,
    "save_iter_step": 200,
    "test_iter_step": 0,
    "kernels": "stock",  # compiling the fused ones takes longer than this run
}


def demo_gallery(folder: Path, **runtime: Any) -> tuple[Index, list[bytes]]:
    """The index, and queries that it has not seen: three of its numbers, and one that it lacks."""
    with redirect_stdout(io.StringIO()):
        run = metric_learning.train(metric_learning.Config(model_save_dir=folder, **_TRAINING))
    stock = {} if "precision" in runtime else {"kernels": "stock"}
    index = Index(folder / "gallery", run.checkpoint, **stock | runtime)
    numbers = _unseen_numbers(_LABELS + _UNLABELLED_NUMBERS + 1)
    photos, labels = [], []
    for position, (number, pictures) in enumerate(numbers[:-1]):
        # The review gets work: unlabelled photos of known and of new numbers, and a wrong label.
        own = [number if position < _LABELS else ""] * _PHOTOS_EACH + [""] * (position % 8 == 0)
        labels += own
        photos += pictures[: len(own)]
    labels[_PHOTOS_EACH - 1] = numbers[1][0]
    named = [(f"photo-{count:03}.png", photo) for count, photo in enumerate(photos, 1)]
    index.add(list(compress(named, labels)), list(filter(None, labels)))
    index.add([photo for photo, label in zip(named, labels, strict=True) if not label])
    return index, [numbers[position][1][-1] for position in (2, 3, 4, -1)]


def _unseen_numbers(count: int) -> list[tuple[str, list[bytes]]]:
    """Numbers that the model was not trained on, each with its pictures."""
    test = embedded_digits().test
    assert test is not None and test.query.labels is not None
    images, labels = test.query, test.query.labels
    chosen = np.random.default_rng(0).choice(np.unique(labels), count, replace=False)
    return [
        (
            str(number),
            [_photo(images.decode(row)) for row in np.flatnonzero(labels == number).tolist()],
        )
        for number in chosen
    ]


def _photo(digits: Image.Image) -> bytes:
    """Large enough to look at. The model's centre crop takes the margins off again."""
    large = digits.resize((digits.width * 8, digits.height * 8), Image.Resampling.BICUBIC)
    ImageOps.expand(large, (0, 80)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()
