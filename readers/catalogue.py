"""Data with about one picture a class, which is trained and tested on views made from those."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from PIL import Image

from metric_learning.errors import InputError
from metric_learning.readers.dataset import Dataset, Images, Retrieval
from metric_learning.readers.decode import NeededScale
from metric_learning.readers.fit import resized
from metric_learning.readers.parallel import for_each_image
from metric_learning.readers.synthetic_views import cut_out, synthetic_view

VIEW_SIDE = 224
PLAIN_EVERY = 4
"""Every fourth training image is the picture itself, since that is what the gallery holds."""
_TRAINING_IMAGES = 2400  # in all, as far as the next two allow
_LEAST_EACH = 8
_MOST_EACH = 32
_TEST_VIEWS = 300  # in all
_TEST_VIEWS_EACH = 4
_FIRST_TEST_VIEW = 1000  # a view's number, beyond those that train
_MOST_PICTURES_A_CLASS = 3  # on average; with more, the data shows how a class varies
_INSPECTED = 40  # classes whose backgrounds are looked at
_CLUTTER_PICTURES = 48  # that are kept in memory for the backgrounds
_STREAM = 8  # the other random streams are 1 to 7


@dataclass(frozen=True, eq=False)
class Pictures:
    """A catalogue's images, as the material for views."""

    images: Images

    def thing(self, row: int, side: int) -> np.ndarray:
        """The cut-out where there is one, and else the whole picture."""
        pixels = _pixels(self.images, row, side)
        return pixels if (thing := cut_out(pixels)) is None else thing

    @cached_property
    def clutter(self) -> dict[int, np.ndarray]:
        return {row: self.thing(row, 160) for row in _spread(len(self.images), _CLUTTER_PICTURES)}

    def view(self, row: int, number: int, side: int) -> Image.Image:
        labels = np.asarray(self.images.labels)
        others = [thing for other, thing in self.clutter.items() if labels[other] != labels[row]]
        rng = np.random.default_rng([_STREAM, row, number])
        return Image.fromarray(
            synthetic_view(self.thing(row, side * 5 // 4), (side, side), rng, others)
        )


@dataclass(frozen=True, eq=False, repr=False)
class SyntheticViews(Images):
    """Each is made when it is read, and always alike. `rows` holds its picture and its number."""

    pictures: Pictures | None = None
    side: int = VIEW_SIDE

    @classmethod
    def of(
        cls, images: Images, rows: np.ndarray, numbers: np.ndarray, side: int
    ) -> "SyntheticViews":
        """These views of each of these pictures. View 0 is the picture itself."""
        pairs = np.column_stack([rows.repeat(len(numbers)), np.tile(numbers, len(rows))])
        return cls(
            [f"{images.paths[row]} (image {row}, view {n})" for row, n in pairs.tolist()],
            np.asarray(images.labels)[pairs[:, 0]],
            categories=None if images.categories is None else images.categories[pairs[:, 0]],
            rows=pairs,
            pictures=Pictures(images),
            side=side,
        )

    def decode(self, index: int, needed: NeededScale | None = None) -> Image.Image:
        assert self.pictures is not None and self.rows is not None
        row, number = self.rows[index].tolist()
        if number == 0:
            return self.pictures.images.decode(row, needed)
        return self.pictures.view(row, number, self.side)


def training_views(images: Images, side: int = VIEW_SIDE) -> SyntheticViews:
    """The fewer the pictures, the more views each gets."""
    each = np.clip(_TRAINING_IMAGES // len(images), _LEAST_EACH, _MOST_EACH)
    numbers = np.arange(each - each % PLAIN_EVERY)
    numbers[::PLAIN_EVERY] = 0
    return SyntheticViews.of(images, np.arange(len(images)), numbers, side)


def looks_like_catalogue(images: Images) -> bool:
    """Most images are alone in their class, or classes are small and most have a studio shot."""
    sizes = np.array([*images.class_sizes.values()])
    if len(sizes) < 2 or sizes.mean() > _MOST_PICTURES_A_CLASS:
        return False
    if 2 * (sizes == 1).sum() > sizes.sum():
        return True
    names = np.array([*images.class_sizes])[_spread(len(sizes), _INSPECTED)]
    inspected = images.take(np.isin(np.asarray(images.labels), names))
    return 2 * len(inspected.take(_are_plain(inspected)).class_sizes) >= len(names)


def sample_photos(images: Images) -> np.ndarray:
    """The rows of ordinary photos in classes that also have a picture on a plain background."""
    _, classes, sizes = np.unique(images.labels, return_inverse=True, return_counts=True)  # type: ignore[call-overload]
    rows = np.flatnonzero(sizes[classes] > 1)
    is_plain = _are_plain(images.take(rows))
    return rows[~is_plain & np.isin(classes[rows], classes[rows[is_plain]])]


def with_catalogue_tests(dataset: Dataset) -> Dataset:
    """Sample photos are sought in the catalogue. Where there are none, synthetic views are."""
    catalogue = dataset.train
    assert catalogue is not None

    def completed(part: Retrieval | None) -> Retrieval | None:
        if part is None or part.gallery is not None:
            return part
        sizes = part.query.class_sizes
        if 2 * len(sizes.keys() & catalogue.class_sizes.keys()) > len(sizes):
            return Retrieval(part.query, catalogue)
        return _views_against(part.query) if looks_like_catalogue(part.query) else part

    if dataset.test is None and dataset.validation is None:
        return replace(dataset, test=_views_against(catalogue), has_parts=True)
    return replace(dataset, test=completed(dataset.test), validation=completed(dataset.validation))


def _views_against(pictures: Images) -> Retrieval:
    rows = np.array(_spread(len(pictures), _TEST_VIEWS))
    numbers = _FIRST_TEST_VIEW + np.arange(min(_TEST_VIEWS // len(rows), _TEST_VIEWS_EACH))
    return Retrieval(SyntheticViews.of(pictures, rows, numbers, VIEW_SIDE), pictures)


def _are_plain(images: Images) -> np.ndarray:
    def is_plain(row: int) -> bool:
        try:
            return cut_out(_pixels(images, row, 128)) is not None
        except InputError:  # `check` looks at data with unreadable files too
            return False

    return np.array(for_each_image(is_plain, len(images), "looking at backgrounds"), bool)


def _pixels(images: Images, row: int, side: int) -> np.ndarray:
    """RGB, with the longer side no longer than `side`."""
    image = images.decode(row, lambda width, height: side / max(width, height)).convert("RGB")
    scale = min(1, side / max(image.size))
    return resized(np.asarray(image), *(max(1, round(each * scale)) for each in image.size))


def _spread(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()
