"""Whole photos, each with all of its boxes: what a finder learns from and is scored on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from metric_learning.messages import counted
from metric_learning.readers.decode import Box
from metric_learning.readers.images import Images, joined


@dataclass(frozen=True, eq=False)
class BoxedPhotos:
    photos: Images
    """Each once, and uncut."""
    boxes: list[list[Box]]
    """For each photo; none for one with nothing in it. `decode.bounds` levels a rotated box."""
    labels: list[list[str]]
    """One for each box, and empty where it has none."""
    is_pasted: bool = False
    """Whether they are synthetic scenes."""
    crowds: Mapping[str, list[Box]] = field(default_factory=dict)
    """By a photo's path, the regions full of unmarked things: neither things nor background."""

    @classmethod
    def of(cls, things: Images, empty: Iterable[str] = ()) -> "BoxedPhotos":
        """From a part's boxes. An entry with neither a box nor a label is an empty photo too."""
        names = [""] * len(things) if things.labels is None else things.labels.tolist()
        rows: dict[str, list[int]] = {}
        for row, path in enumerate(things.paths):
            rows.setdefault(path, []).append(row)
        boxed = {path: [row for row in own if things.box(row)] for path, own in rows.items()}
        # A label alone says that something is there, but not where.
        for path, own in rows.items():
            if not boxed[path] and any(names[row] for row in own):
                del boxed[path]
        first = things.take([rows[path][0] for path in boxed])
        photos = replace(first, labels=None, boxes=None, categories=None, attributes=None)
        if more := [path for path in dict.fromkeys(empty) if path not in rows]:
            photos = joined([photos, Images(more)])
        each = [*boxed.values(), *([] for _ in more)]
        boxes = [[things.box(row) or () for row in own] for own in each]
        return cls(photos, boxes, [[names[row] for row in own] for own in each])

    def __len__(self) -> int:
        return len(self.photos)

    def crowds_of(self, index: int) -> list[Box]:
        return self.crowds.get(self.photos.paths[index], [])

    def take(self, indices: ArrayLike) -> "BoxedPhotos":
        """The photos at these positions, or where this mask is true."""
        chosen = np.arange(len(self))[np.asarray(indices)] if np.size(indices) else np.arange(0)
        boxes, labels = [self.boxes[i] for i in chosen], [self.labels[i] for i in chosen]
        return replace(self, photos=self.photos.take(chosen), boxes=boxes, labels=labels)

    def describe(self) -> str:
        photos = counted(len(self), "pasted scene" if self.is_pasted else "photo")
        return f"{photos} with {counted(sum(map(len, self.boxes)), 'thing')}"


def by_role(parts: Mapping[str, BoxedPhotos]) -> dict[str, BoxedPhotos]:
    """A layout's parts as a finder's: train, validation and test. It has no use for a gallery."""
    roles = {"query": "test", "validation_query": "validation"}
    return {roles.get(name, name): part for name, part in parts.items() if "gallery" not in name}
