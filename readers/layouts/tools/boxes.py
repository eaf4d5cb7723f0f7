"""What the layouts of labelling tools share: objects gathered one by one into `Images`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from metric_learning.errors import InputError
from metric_learning.messages import examples, quoted
from metric_learning.readers.decode import Box
from metric_learning.readers.images import Images, box_array
from metric_learning.readers.layouts import geometry, text
from metric_learning.readers.layouts.reading import Parts, Reading

FOLDER = "folder"
"""As --label_column, it labels each box with the name of its photo's folder."""


@dataclass
class Objects:
    """The objects of one part."""

    paths: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    boxes: list[Box | None] = field(default_factory=list)
    attributes: list[dict[str, str]] = field(default_factory=list)
    sizes: dict[str, geometry.Size] = field(default_factory=dict)
    """The width and height that the tool saw, where it says."""
    empty_photos: list[str] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """For each reason, the places."""

    def add(
        self,
        place: str,
        path: str,
        label: str,
        region: Sequence[float] | None,
        attributes: dict[str, str] | None = None,
    ) -> None:
        """Without a region, the label is the whole photo's."""
        if region is not None and not geometry.has_area(region):
            self.leave_out("box with no area", place)
            return
        self.paths.append(path)
        self.labels.append(text.checked_label(label, place))
        self.boxes.append(None if region is None else geometry.covering(region))
        self.attributes.append(attributes or {})

    def add_empty(self, path: str) -> None:
        self.empty_photos.append(path)

    def leave_out(self, what: str, place: str) -> None:
        self.left_out.setdefault(what, []).append(place)

    def images(self, reading: Reading) -> Images:
        empty = {} if reading.boxed else {"photo with no box": self.empty_photos}
        for what, places in (self.left_out | empty).items():
            if places:
                reading.remark(f"Left out each {what}: {len(places):,} ({examples(places)}).")
        boxes = geometry.in_upright_photos(self.boxes, self.paths, self.sizes, reading)
        labels, attributes = self._labelled_by(reading.label_column)
        categories = [each.get("category", "")[: text.MAX_LABEL] for each in attributes]
        return Images(
            self.paths,
            np.array(labels, dtype=str) if any(labels) else None,
            categories=np.array(categories) if any(categories) else None,
            boxes=box_array(boxes),
            attributes=np.array(attributes) if any(attributes) else None,
        )

    def _labelled_by(self, key: str | None) -> tuple[list[str], list[dict[str, str]]]:
        """The labels and the attributes. With a key, the tool's label becomes the category."""
        if key is None:
            return self.labels, self.attributes
        labels, attributes = [], []
        for path, label, own in zip(self.paths, self.labels, self.attributes, strict=True):
            folder = os.path.basename(os.path.dirname(os.path.abspath(path)))
            labels.append(text.checked_label(own.get(key, folder * (key == FOLDER)), path))
            attributes.append(own | {"category": label} if label else own)
        return labels, attributes


def as_parts(found: dict[str, Objects], source: Path, reading: Reading) -> Parts:
    reading.empty_photos.update({name: objects.empty_photos for name, objects in found.items()})
    parts = {name: objects.images(reading) for name, objects in found.items()}
    parts = {name: part for name, part in parts.items() if len(part)}
    if not parts:
        raise InputError(" ".join([f"{source} marks no object in any image.", *reading.remarks]))
    if reading.label_column and not any(part.class_sizes for part in parts.values()):
        keys = {key for objects in found.values() for each in objects.attributes for key in each}
        raise InputError(
            f"--label_column: no annotation in {source} has the attribute "
            f"{quoted(reading.label_column)}. Give one of {examples([*sorted(keys), FOLDER], 12)}, "
            "or leave the option out."
        )
    return parts
