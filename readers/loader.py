"""Batches, decoded and augmented by worker threads ahead of the executor."""

import threading
from collections.abc import Callable, Generator, Hashable, Iterable
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from metric_learning.errors import InputError
from metric_learning.readers.fit import Fit, with_channels
from metric_learning.readers.images import Images
from metric_learning.readers.parallel import Result, Task, ahead
from metric_learning.readers.transforms import Augment, SourceImage

_AUGMENTATION = 3  # a random stream; the samplers have 1 and 2
_OWN_TRANSFORM = 4
_ENTRY_BYTES = 500  # what Python spends on an entry besides its pixels


class Batch(NamedTuple):
    images: np.ndarray
    """uint8, NHWC."""
    labels: np.ndarray
    indices: np.ndarray


class ImageCache:
    """Decoded pictures. Once full it stays as it is: under shuffling, evicting gains nothing."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes, self.used_bytes = max_bytes, 0
        self._sources: dict[Hashable, SourceImage] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> SourceImage | None:
        return self._sources.get(key)

    def keep(self, key: Hashable, source: SourceImage) -> SourceImage:
        size = source.pixels.nbytes + _ENTRY_BYTES
        with self._lock:
            if key not in self._sources and self.used_bytes + size <= self.max_bytes:
                self._sources[key] = source
                self.used_bytes += size
        return source


def training_batches(
    images: Images,
    classes: np.ndarray,
    sampler: Callable[[int], np.ndarray],
    augment: Augment,
    seed: int,
    iterations: Iterable[int],
    workers: int,
    cache: ImageCache | None,
    rank: int = 0,
    ranks: int = 1,
) -> Generator[Batch, None, None]:
    """This rank's slice of each batch. Batch i depends on the seed and i alone."""
    store = cache or ImageCache(0)
    preparation = repr((augment.fit, augment.detail, augment.warps))

    def cached(index: int) -> SourceImage:
        key = preparation, images.key(index)
        return store.get(key) or store.keep(
            key, augment.source(images.decode(index, augment.needed_scale))
        )

    def transformed(index: int, iteration: int, position: int) -> SourceImage:
        assert augment.transform is not None
        rng = np.random.default_rng([seed, _OWN_TRANSFORM, iteration, position])
        image = augment.transform(images.open(index), rng)
        if not isinstance(image, Image.Image):
            raise InputError(f"transform returned {type(image).__name__}. Return a PIL image.")
        return augment.source(image)

    def batch(iteration: int) -> Batch:
        everyone = np.asarray(sampler(iteration))
        mine = slice(rank * len(everyone) // ranks, (rank + 1) * len(everyone) // ranks)
        indices = everyone[mine]
        if augment.transform is None:
            sources = [cached(index) for index in indices.tolist()]
        else:
            placed = enumerate(indices.tolist(), mine.start)
            sources = [transformed(index, iteration, position) for position, index in placed]
        rng = np.random.default_rng([seed, _AUGMENTATION, iteration])
        draws = rng.random((len(everyone), Augment.DRAWS))[mine]
        return Batch(augment(sources, draws), classes[indices].astype(np.int64), indices)

    return prepared(batch, iterations, workers)


def test_batches(
    images: Images, fit: Fit, batch_size: int, workers: int, cache: ImageCache | None = None
) -> Generator[np.ndarray, None, None]:
    """All the images in their order, as uint8 NHWC. The last batch may be short."""
    store, preparation = cache or ImageCache(0), repr(fit)

    def needed(width: int, height: int) -> float:
        # A second resize by less than 2 blurs, and costs recall.
        return 2 * fit.needed_scale(width, height)

    def fitted(index: int) -> np.ndarray:
        key = preparation, images.key(index)
        source = store.get(key) or store.keep(
            key, SourceImage(fit.compact(images.decode(index, needed)), ())
        )
        return with_channels(source.pixels, fit.shape[0])

    def batch(start: int) -> np.ndarray:
        return np.stack([fitted(i) for i in range(start, min(start + batch_size, len(images)))])

    return prepared(batch, range(0, len(images), batch_size), workers)


def prepared(
    batch: Callable[[Task], Result], tasks: Iterable[Task], workers: int
) -> Generator[Result, None, None]:
    """OpenCV's own threads are off meanwhile: they would take cores from the executor."""
    threads = cv2.getNumThreads()
    if threads > 1:
        cv2.setNumThreads(1)
    try:
        yield from ahead(batch, tasks, workers)
    finally:
        if threads > 1:
            cv2.setNumThreads(threads)
