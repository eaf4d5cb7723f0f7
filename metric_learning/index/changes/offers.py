"""Images as a caller or a folder offers them to an index, each described as a row."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from metric_learning.errors import InputError
from metric_learning.index.arguments import check_length, checked_attributes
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
from metric_learning.readers.parallel import for_each_image
from metric_learning.readers.stored import StoredImages
from metric_learning.store.base import NoIndex, Store
from metric_learning.store.records import Row, Source, box_suffix

Attributes = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None


@dataclass(frozen=True)
class Offer:
    row: Row
    """It has no id yet. Its `label` is one that the caller gave to this very image."""
    part: Images
    index: int

    def content(self) -> bytes:
        """What is kept of an image without a file."""
        if isinstance(self.part, StoredImages):
            return self.part.content(self.index)
        if isinstance(self.part, HeldImages):
            return as_file(self.part.picture(self.index))
        return as_file(self.part.decode(self.index))


def offers_in(
    part: Images, label: str = "", attributes: Mapping[str, str] | None = None
) -> list[Offer]:
    """`label` takes the place of the part's own; `attributes` join its own."""
    offers = []
    for index, identity in enumerate(part.identities.tolist()):
        box, path = part.box(index), part.paths[index]
        kept = not _has_file(part, index)
        row = Row(
            0,
            identity,
            path if kept else absolute(path),
            box=list(box) if box else None,
            attributes={**part.attributes_of(index), **(attributes or {})},
            kept=kept,
            source_label=label or ("" if part.labels is None else str(part.labels[index])),
        )
        check_length(row.source_label)
        offers.append(Offer(row, part, index))
    return offers


def offered(
    images: Pictures,
    labels: Iterable | str | None,
    attributes: Attributes,
    box: Sequence[int] | None,
    reading: Mapping[str, Any],
) -> tuple[list[Offer], list[Source]]:
    """What `Index.add` was given, and the folders and lists among it that `sync` can follow."""
    found = parts_with_sources(images, **reading)
    parts = boxed([part for part, _ in found], box)
    common = {} if isinstance(attributes, Sequence) else checked_attributes(attributes)
    offers, sources = [], []
    for part, named, (_, place) in zip(parts, labelled(parts, labels), found, strict=True):
        given = (
            [""] * len(part) if labels is None or named.labels is None else named.labels.tolist()
        )
        if place and np.isscalar(labels) and given:
            label, given = given[0], [""] * len(part)
        else:
            label = ""
        for offer, own in zip(offers_in(part, label, common), given, strict=True):
            check_length(own)
            offers.append(replace(offer, row=replace(offer.row, label=own)) if own else offer)
        if place and box is None and type(part) is Images and part.arrays is None:
            sources.append(_source(place, label, common, reading))
    if isinstance(attributes, Sequence):
        if len(attributes) != len(offers):
            raise InputError(f"attributes: give one dict, or one for each of {len(offers)} images.")
        offers = [
            replace(x, row=replace(x.row, attributes=x.row.attributes | checked_attributes(own)))
            for x, own in zip(offers, attributes, strict=True)
        ]
    return offers, sources


def _source(place: str, label: str, attributes: dict, reading: Mapping[str, Any]) -> Source:
    path = absolute(os.path.expanduser(place))
    options = {name: value for name, value in reading.items() if value}
    if root := options.get("image_root"):
        root = os.path.realpath(os.path.expanduser(root))
        options["image_root"] = os.path.relpath(root, os.path.realpath(Path(path).parent))
    return Source(path, label, attributes, options)


def digested(store: Store, offers: list[Offer]) -> list[Offer]:
    """With their stamps and digests. A file whose stamp the index knows is not read."""
    try:
        with store.reading() as tables:
            rows = tables.images.by("identity", (offer.row.identity for offer in offers))
    except NoIndex:
        rows = []
    known = {row.identity: row for row in rows}

    def one(index: int) -> Offer:
        offer, stamp = offers[index], ""
        if not offer.row.kept:
            stamp, digest = stamp_and_digest(offer.row.path, known.get(offer.row.identity))
        elif offer.row.identity.startswith(("bytes:", "pixels:")):
            digest = offer.row.identity.partition(":")[2].removesuffix(box_suffix(offer.row.box))
        else:
            digest = pixel_digest(offer.part.decode(offer.index))
        return replace(offer, row=replace(offer.row, stamp=stamp, digest=digest))

    return for_each_image(one, len(offers), "looking for changes")


def _has_file(part: Images, index: int) -> bool:
    if isinstance(part, StoredImages):
        return part.has_file(index)
    return part.arrays is None and not isinstance(part, HeldImages)


def absolute(path: str) -> str:
    # Cancelling ".." by its spelling alone goes astray after a link.
    return os.path.realpath(path) if os.pardir in path.split(os.sep) else os.path.abspath(path)


def is_gone(path: str) -> bool:
    """A file that merely cannot be reached is not gone."""
    try:
        os.stat(path)
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def stamp_and_digest(path: str, old: Row | None = None) -> tuple[str, str]:
    """Both are empty for a file that cannot be read, which is reported when it is decoded."""
    if not os.path.isfile(path):
        return "", ""
    try:
        status = os.stat(path)
        stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
        if old and stamp == old.stamp:
            return stamp, old.digest
        digest = hashlib.sha256()
        with open(path, "rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    except OSError:
        return "", ""
    return stamp, digest.hexdigest()[:32]
