"""The images to add, as a caller or a folder gives them, each described as a row."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from metric_learning.errors import InputError
from metric_learning.index.arguments import checked_attributes
from metric_learning.index.dump import own_facts
from metric_learning.inference.inputs import (
    HeldImages,
    Pictures,
    as_file,
    boxed,
    labelled,
    parts_with_sources,
    pixel_digest,
)
from metric_learning.readers.images import Images
from metric_learning.readers.labels import check_label_length
from metric_learning.readers.parallel import for_each_image
from metric_learning.readers.stored import StoredImages
from metric_learning.store.base import NoIndex, Store
from metric_learning.store.disk import mount_point, stamp_and_digest
from metric_learning.store.records import Row, Source, box_suffix

Attributes = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None


@dataclass(frozen=True)
class ImageToAdd:
    row: Row
    """It has no id yet. Its `label` is one that the caller gave to this very image."""
    part: Images
    index: int
    source: str = ""
    """The path of the folder or list that `sync` can follow it in."""

    @property
    def label(self) -> str:
        """The caller's, or else its folder's or list's."""
        return self.row.label or self.row.source_label

    def with_row(self, **facts: Any) -> "ImageToAdd":
        return replace(self, row=replace(self.row, **facts))

    def content(self) -> bytes:
        """The original, for the store to keep."""
        if not self.row.kept:
            return Path(self.row.path).read_bytes()
        if isinstance(self.part, StoredImages):
            return self.part.content(self.index)
        if isinstance(self.part, HeldImages):
            return as_file(self.part.picture(self.index))
        return as_file(self.part.decode(self.index))


def images_in(part: Images, source: Source | None = None) -> list[ImageToAdd]:
    """The source's label takes the place of the part's own, and its attributes join them."""
    source = source or Source("")
    incoming = []
    for index, identity in enumerate(part.identities.tolist()):
        box, path = part.box(index), part.paths[index]
        kept = not _has_file(part, index)
        name, columns = own_facts(part.attributes_of(index))
        row = Row(
            0,
            identity,
            path if kept else absolute(path),
            box=list(box) if box else None,
            name=name,
            attributes=source.attributes,
            source_attributes=checked_attributes(columns),
            kept=kept,
            source_label=source.label or ("" if part.labels is None else str(part.labels[index])),
        )
        check_label_length(row.source_label)
        incoming.append(ImageToAdd(row, part, index, source.path))
    return incoming


def images_to_add(
    images: Pictures,
    labels: Iterable | str | None,
    attributes: Attributes,
    box: Sequence[int] | None,
    reading: Mapping[str, Any],
) -> tuple[list[ImageToAdd], list[Source]]:
    """What `Index.add` was given, and the folders and lists among it that `sync` can follow."""
    found = parts_with_sources(images, **reading)
    parts = boxed([part for part, _ in found], box)
    common = {} if isinstance(attributes, Sequence) else checked_attributes(attributes)
    incoming, sources = [], []
    for part, named, (_, place) in zip(parts, labelled(parts, labels), found, strict=True):
        given = (
            [""] * len(part) if labels is None or named.labels is None else named.labels.tolist()
        )
        if place and np.isscalar(labels) and given:
            label, given = given[0], [""] * len(part)
        else:
            label = ""
        source = Source("", label, common)
        if place and box is None and type(part) is Images and part.arrays is None:
            sources.append(source := _source(place, label, common, reading))
        for image, own in zip(images_in(part, source), given, strict=True):
            check_label_length(own)
            incoming.append(image.with_row(label=own) if own else image)
    if isinstance(attributes, Sequence):
        if len(attributes) != len(incoming):
            raise InputError(
                f"attributes: give one dict, or one for each of {len(incoming)} images."
            )
        incoming = [
            x.with_row(attributes=x.row.attributes | checked_attributes(own))
            for x, own in zip(incoming, attributes, strict=True)
        ]
    return incoming, sources


def _source(place: str, label: str, attributes: dict, reading: Mapping[str, Any]) -> Source:
    path = absolute(os.path.expanduser(place))
    options = {name: value for name, value in reading.items() if value}
    if root := options.get("image_root"):
        root = os.path.realpath(os.path.expanduser(root))
        options["image_root"] = os.path.relpath(root, os.path.realpath(Path(path).parent))
    return Source(path, label, attributes, options)


def digested(store: Store, incoming: Sequence[ImageToAdd]) -> list[ImageToAdd]:
    """With their stamps and digests. A file whose stamp the index knows is not read."""
    try:
        with store.reading() as tables:
            rows = tables.images.by("identity", (image.row.identity for image in incoming))
    except NoIndex:
        rows = []
    known = {row.identity: row for row in sorted(rows, key=lambda row: not row.removed)}
    mount_of = cache(mount_point)

    def one(index: int) -> ImageToAdd:
        image, stamp, mount = incoming[index], "", ""
        if image.row.digest:
            return image
        if not image.row.kept:
            stamp, digest = stamp_and_digest(image.row.path, known.get(image.row.identity))
            mount = mount_of(os.path.dirname(image.row.path))
        elif image.row.identity.startswith(("bytes:", "pixels:")):
            digest = image.row.identity.partition(":")[2].removesuffix(box_suffix(image.row.box))
        else:
            digest = pixel_digest(image.part.decode(image.index))
        return image.with_row(stamp=stamp, digest=digest, mount=mount)

    return for_each_image(one, len(incoming), "looking for changes")


def _has_file(part: Images, index: int) -> bool:
    if isinstance(part, StoredImages):
        return part.has_file(index)
    return part.arrays is None and not isinstance(part, HeldImages)


def absolute(path: str) -> str:
    # Cancelling ".." by its spelling alone goes astray after a link.
    return os.path.realpath(path) if os.pardir in path.split(os.sep) else os.path.abspath(path)
