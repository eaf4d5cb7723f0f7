"""What the layouts of labelling tools share: finding their files, and gathering the objects."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from metric_learning.errors import InputError
from metric_learning.messages import examples, quoted
from metric_learning.readers.decode import Box
from metric_learning.readers.images import Images, box_array, with_attributes
from metric_learning.readers.layouts import folders, geometry, text
from metric_learning.readers.layouts.locate import ANNOTATION_FOLDERS
from metric_learning.readers.layouts.parts import PART_NAMES
from metric_learning.readers.layouts.reading import Parts, Reading

FOLDER = "folder"
"""As --label_column, it labels each box with the name of its photo's folder."""
_FILES_TRIED = 20  # so that a stray file does not hide a layout with a file for each photo


def in_usual_places(folder: Path, suffix: str) -> list[Path]:
    places = [folder, *folders.named_folders(folder, *PART_NAMES)]
    inner = (*ANNOTATION_FOLDERS, "images", "jpegimages")
    places += [each for place in places for each in folders.named_folders(place, *inner)]
    return [file for place in places for file in folders.files_ending(place, suffix)]


def at_any_depth(folder: Path, suffix: str, reading: Reading) -> list[Path]:
    return [Path(x) for x in folders.listing(folder, reading) if x.lower().endswith(suffix)]


def first_recognised(files: Iterable[Path], recognises: Callable[[Path], bool]) -> list[Path]:
    return list(islice(filter(recognises, islice(files, _FILES_TRIED)), 1))


@dataclass
class Objects:
    """The objects of one part."""

    paths: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    boxes: list[Box | None] = field(default_factory=list)
    attributes: list[dict[str, str]] = field(default_factory=list)
    sizes: dict[str, geometry.Size] = field(default_factory=dict)
    """The width and height of each photo as the tool showed it, where the tool says."""
    empty_photos: list[str] = field(default_factory=list)
    crowds: list[tuple[str, Box]] = field(default_factory=list)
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

    def leave_out(self, what: str, place: str) -> None:
        self.left_out.setdefault(what, []).append(place)

    def images(self, reading: Reading) -> Images:
        for what, places in self.left_out.items():
            reading.leave_out(what, places)
        if not reading.boxed:
            reading.leave_out("photo with no box", self.empty_photos)
        upright = geometry.to_upright(self.sizes, reading)
        for path, box in self.crowds:
            reading.crowds.setdefault(path, []).append(upright(path, box) or box)
        labels, attributes = self._labelled_by(reading.label_column)
        boxes = box_array(map(upright, self.paths, self.boxes))
        images = Images(self.paths, np.array(labels, str) if any(labels) else None, boxes=boxes)
        return with_attributes(images, attributes)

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


def read_files(
    files: Mapping[str, Sequence[Path]],
    add_objects: Callable[[Objects, Path, Reading], None],
    source: Path,
    reading: Reading,
) -> Parts:
    """From each part's annotation files."""
    found = {part: Objects() for part in files}
    for part, objects in found.items():
        for file in files[part]:
            add_objects(objects, file, reading)
    return as_parts(found, source, reading)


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
