"""What becomes of each image to add, given what the index holds."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from metric_learning.index.arguments import merged_attributes
from metric_learning.index.changes.incoming import ImageToAdd
from metric_learning.index.changes.recognising import Recognition
from metric_learning.store.labels import folded
from metric_learning.store.records import BY_USER, Row
from metric_learning.store.tables import Tables


@dataclass(frozen=True)
class PlannedImage:
    kind: str
    """A field of `Added`, or "" for what is not counted."""
    image: ImageToAdd
    old: Row | None = None
    new: Row | None = None
    """Its id is 0 unless the index has had the image. None leaves everything as it is."""

    @property
    def needs_vector(self) -> bool:
        return self.kind in ("new", "changed")

    @property
    def needs_picture(self) -> bool:
        return bool(
            self.new and self.new.kept and (self.needs_vector or not (self.old and self.old.kept))
        )


@dataclass(frozen=True)
class AddPlan:
    images: list[PlannedImage]
    displaced: list[Row] = field(default_factory=list)
    """Images whose files were replaced by other pictures."""
    spellings: dict[str, str] = field(default_factory=dict)
    """The given labels that the gallery spells in another way."""


@dataclass(frozen=True)
class AddMode:
    syncing: bool = False
    missing: Collection[int] = ()
    """The images whose files are gone."""
    match_files: bool = False
    """Whether bytes that the gallery holds as a file count as that image."""


def plan(
    tables: Tables | None,
    incoming: Sequence[ImageToAdd],
    mode: AddMode,
    vectors: Mapping[str, np.ndarray],
) -> AddPlan:
    """`incoming` differ in identity. `tables` is None before the index exists.

    A plan made without the `vectors` is good for saying which of them are needed.
    """
    if tables is None:
        return AddPlan([_planned(image, None, None, {}, {}, mode.syncing) for image in incoming])
    known = Recognition(tables, (image.row for image in incoming))
    known.by_bytes()
    if mode.match_files:
        known.uploads_of_files()
    known.by_vector(vectors, mode.missing)
    known.by_path(vectors, mode.syncing)
    labels = {x.row.source_label for x in incoming} | {row.label for row in known.rows.values()}
    successors, spellings = tables.labels.successors(labels), _spellings(tables, incoming)
    images = []
    for image in incoming:
        old, previous = known.rows.get(image.row.identity), known.at_path.get(image.row.identity)
        images.append(_planned(image, old, previous, successors, spellings, mode.syncing))
    return AddPlan(images, known.displaced(), spellings)


def told_apart(incoming: Sequence[ImageToAdd]) -> set[str]:
    """Labels that look the same, but stand side by side in one folder or list, as "a" and "A"."""
    alike = defaultdict(set)
    for part, label in {(x.part, x.row.label or x.row.source_label) for x in incoming}:
        alike[part, folded(label)].add(label)
    return {label for labels in alike.values() if len(labels) > 1 for label in labels}


def _spellings(tables: Tables, incoming: Sequence[ImageToAdd]) -> dict[str, str]:
    labels = {image.row.label or image.row.source_label for image in incoming}
    return tables.labels.look_alikes(labels - told_apart(incoming))


def _planned(
    image: ImageToAdd,
    old: Row | None,
    previous: Row | None,
    successors: dict[str, str],
    spellings: dict[str, str],
    syncing: bool,
) -> PlannedImage:
    """`previous` is the image that had this path until now."""
    given = image.row
    if old and old.removed == BY_USER and syncing:
        if old.digest != given.digest:
            return PlannedImage("", image, old)
        where = {name: getattr(given, name) for name in ("identity", "path", "stamp", "mount")}
        return PlannedImage("", image, old, replace(old, **where))
    if old and old.has_file and given.kept:  # an upload of a file that the gallery has
        given = replace(old, label=given.label, attributes=given.attributes, source_label="")
    present = old if old and not old.removed else None
    # What was known of a file that went missing holds again when it comes back.
    base = old if old and old.removed != BY_USER else Row(old.id if old else 0, "", given.path)
    moved = bool(base.identity) and base.identity != given.identity
    changed_folder = moved and os.path.dirname(base.path) != os.path.dirname(given.path)
    # A list that says nothing new about this path still speaks of the picture that lay there.
    is_outdated = bool(
        moved and image.part.listed_in and previous and previous.source_label == given.source_label
    )
    label, corrected = base.label, base.corrected
    if given.label:
        label = spellings.get(given.label, given.label)
        corrected = corrected if label == base.label else image.row.kept and base.has_file
    else:
        takes_label = not is_outdated and _takes_source_label(given, base, changed_folder, syncing)
        wanted = given.source_label if takes_label else base.label
        successor = successors.get(wanted, spellings.get(wanted, wanted))
        if successor or not wanted:
            label, corrected = successor, (corrected and not takes_label) or is_outdated
        elif present is None:
            return PlannedImage("retired", image)
        elif moved:
            return PlannedImage("retired", image, old, replace(present, removed=BY_USER))
    # Edits made in the index outlast a sync.
    keeps_attributes = is_outdated or (syncing and bool(base.identity) and not changed_folder)
    new = replace(
        given,
        id=base.id,
        path=base.path if given.kept else given.path,
        label=label,
        attributes=merged_attributes(base.attributes, {} if keeps_attributes else given.attributes),
        source_label=given.source_label or base.source_label,
        corrected=corrected,
    )
    return PlannedImage(_kind(present, new), image, old, new)


def _takes_source_label(given: Row, old: Row, changed_folder: bool, syncing: bool) -> bool:
    """A correction holds until the folder or list itself says something new."""
    if not given.source_label:
        return False
    is_news = given.source_label != old.source_label
    if syncing:
        return is_news and (changed_folder or bool(old.source_label) or not old.label)
    return is_news or not old.corrected


def _kind(old: Row | None, new: Row) -> str:
    if old is None:
        return "new"
    differences = {
        "changed": old.digest != new.digest,
        "moved": old.identity != new.identity,
        "relabelled": old.label != new.label,
        "updated": old.attributes != new.attributes,
    }
    return next((kind for kind, differs in differences.items() if differs), "unchanged")
