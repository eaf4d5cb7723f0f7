"""What becomes of each image to add, given what the index holds."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from metric_learning.index.arguments import merged_attributes
from metric_learning.index.changes.editing import skip, with_attributes
from metric_learning.index.changes.history import Skipped
from metric_learning.index.changes.incoming import ImageToAdd
from metric_learning.index.changes.naming import Naming, Target, follow_renamed_folders
from metric_learning.index.changes.recognising import Recognition
from metric_learning.messages import quoted
from metric_learning.store.records import BY_USER, LEFT_OUT, Row
from metric_learning.store.tables import Tables

_PLACE = ("identity", "path", "stamp", "mount", "source", "box")


@dataclass(frozen=True)
class PlannedImage:
    kind: str
    """A field of `Added`, or "" for what is not counted."""
    image: ImageToAdd
    old: Row | None = None
    new: Row | None = None
    """Its id is 0 unless the index has had the image. None leaves everything as it is."""
    skipped: Skipped | None = None

    @property
    def needs_vector(self) -> bool:
        return self.kind in ("new", "changed")

    @property
    def needs_picture(self) -> bool:
        return bool(
            self.new and self.new.kept and (self.needs_vector or not (self.old and self.old.kept))
        )


@dataclass(frozen=True)
class AddMode:
    syncing: bool = False
    missing: Collection[int] = ()
    """The images whose files are gone."""
    unlisted: Collection[int] = ()
    """The images that their tables no longer list."""
    match_files: bool = False
    """Whether bytes that the gallery holds as a file count as that image."""
    move: bool = False
    """Whether held photos take the given labels, and deleted ones come back, whatever was done."""
    as_folder: bool = False
    """Whether the uploads' labels are names of folders, which follow renames and retirements."""


class AddPlan:
    """`incoming` differ in identity. Made without `vectors`, it says which of them are needed."""

    def __init__(
        self,
        tables: Tables,
        incoming: Sequence[ImageToAdd],
        mode: AddMode,
        vectors: Mapping[str, np.ndarray],
        may_write: bool = False,
    ) -> None:
        self._mode, known = mode, Recognition(tables, (image.row for image in incoming))
        known.by_bytes()
        if mode.match_files:
            known.uploads_of_files()
        known.by_box(mode.unlisted)
        known.by_vector(vectors, mode.missing)
        known.by_path(vectors, mode.syncing)
        self.displaced = known.displaced()
        """Images whose files were replaced by other pictures."""
        self.erased = tables.tombstones.among([x for x in known.unknown() if x.has_file])
        """Files that were removed and purged."""
        self._at_path, given = known.at_path, {image.row.identity: image for image in incoming}
        self._outdated = {x for x, row in known.rows.items() if self._is_outdated(given[x], row)}
        pairs = [(given[x].row, row) for x, row in known.rows.items() if x not in self._outdated]
        taken = {row.id for row in known.rows.values()}
        lost = {*mode.missing, *mode.unlisted, *(row.id for row in self.displaced)} - taken
        self._renamed = follow_renamed_folders(tables, pairs, lost) if may_write else {}
        self.naming = Naming(tables, incoming, pairs, self._renamed)
        self._labels, self._rows = tables.labels, known.rows
        self._left_out = {row.identity for row in self.erased if mode.syncing}
        self.images = list(map(self._planned, incoming))

    def _is_outdated(self, image: ImageToAdd, old: Row) -> bool:
        """A list that says nothing new about a path still speaks of the picture that lay there."""
        previous = self._at_path.get(image.row.identity)
        if not (previous and image.part.listed_in) or old.identity == image.row.identity:
            return False
        return previous.source_label == image.row.source_label

    def _planned(self, image: ImageToAdd) -> PlannedImage:
        if image.row.identity in self._left_out:
            return PlannedImage("", image)
        if old := self._rows.get(image.row.identity):  # its label may just have been renamed
            old = replace(old, label=self._labels.name(old.label_id))
        return self._of_upload(image, old) if image.row.kept else self._of_file(image, old)

    def _of_file(self, image: ImageToAdd, old: Row | None) -> PlannedImage:
        given = image.row
        place = {name: getattr(given, name) for name in _PLACE}
        if old and old.removed in LEFT_OUT and self._mode.syncing:
            if old.digest == given.digest:
                return PlannedImage("", image, old, replace(old, **place))
            reason = "was removed, and stays out although it has changed"
            return PlannedImage("", image, old, None, skip("deleted", old, reason))
        base = old or Row(0, given.identity, given.path)
        present = old if old and not old.removed else None
        target, corrected, skipped = self._label_of_file(given, base)
        if target is None and present and present.identity != given.identity:
            return PlannedImage("retired", image, old, replace(present, removed=BY_USER))
        if target is None and not present:
            return _retired(image)
        target = target or Target(base.label, base.label_id)
        attributes, said = self._attributes_of_file(given, base)
        new = replace(
            replace(base, **place),
            label=target.name,
            label_id=target.id or base.label_id,
            corrected=corrected,
            source=given.source or base.source * (base.identity == given.identity),
            source_label=given.source_label or base.source_label,
            source_attributes=said,
            digest=given.digest,
            name=given.name or base.name,
            removed="",
        )
        new = with_attributes(new, attributes)
        return PlannedImage(_kind(present, new), image, old, new, skipped)

    def _label_of_file(self, given: Row, old: Row) -> tuple[Target | None, bool, Skipped | None]:
        """A correction holds until the folder or list itself says something new."""
        held, naming = Target(old.label, old.label_id), self.naming
        if given.label:
            target = naming.literal(given.label)
            if target.name == old.label:
                return held, old.corrected, None
            is_reverting = old.corrected and old.source_label in ("", given.label)
            is_reverting |= self._labels.get(old.label_id).name == given.label
            if is_reverting and not (self._mode.move or old.removed):
                return held, old.corrected, _held(old, target.name)
            return target, bool(old.source_label), None
        is_news = given.source_label != self._renamed.get(old.source_label, old.source_label)
        changed_folder = os.path.dirname(old.path) != os.path.dirname(given.path)
        if self._mode.syncing and old.label and not (old.source_label or changed_folder):
            takes_it = False  # it was added by its own name, with a label of its own
        else:
            takes_it = is_news or self._mode.move or (bool(old.removed) and not old.corrected)
        if not given.source_label:
            return held, old.corrected, None
        if takes_it and given.identity not in self._outdated:
            return naming.of_class(given.source, given.source_label), False, None
        if old.removed and self._labels.is_retired(old.label_id):
            return None, False, None
        return held, old.corrected or is_news, None

    def _attributes_of_file(self, given: Row, old: Row) -> tuple[dict[str, str], dict[str, str]]:
        """Its own, and what its table has said. An edit holds until the table says otherwise."""
        before, now, is_new = old.source_attributes, given.source_attributes, not old.id
        if not given.source and self._mode.syncing:
            return old.attributes, before
        if given.identity in self._outdated:
            return old.attributes, now
        if self._mode.syncing and not (is_new or old.source):  # what it said before is not known
            return merged_attributes(now, old.attributes), now
        news = {key: value for key, value in now.items() if before.get(key) != value}
        if not self._mode.syncing:
            return merged_attributes(old.attributes, news | given.attributes), before | now
        kept = {k: x for k, x in old.attributes.items() if k in now or before.get(k) != x}
        has_arrived = is_new or old.source != given.source
        return merged_attributes(kept, news | (given.attributes if has_arrived else {})), now

    def _of_upload(self, image: ImageToAdd, old: Row | None) -> PlannedImage:
        """Only `move` changes the label or an attribute that a held photo has."""
        given, move, naming = image.row, self._mode.move, self.naming
        name, attributes = image.label, given.source_attributes | given.attributes
        if old and old.removed == BY_USER and not move:
            reason = "was deleted, and is still in the trash"
            return PlannedImage("skipped", image, old, None, skip("deleted", old, reason, given))
        target = naming.literal(name) if move else naming.of_class(0, name, self._mode.as_folder)
        present = old if old and not old.removed else None
        if target is None and not present:
            return _retired(image)
        base = old or Row(0, given.identity, given.path, box=given.box, name=given.name)
        if not (present and present.has_file):
            base = replace(base, identity=given.identity, digest=given.digest, kept=True, stamp="")
            base = replace(base, source=0, source_label="", removed="")
        skipped = None
        if target and name and target.name != base.label:
            if present and (present.label or present.corrected) and not move:
                skipped = _held(present, target.name, given)
            else:
                base = replace(base, label=target.name, label_id=target.id, corrected=bool(present))
        if present and not move:
            if differing := [k for k, x in attributes.items() if base.attributes.get(k, x) != x]:
                reason = f"is in the gallery already, and keeps its {quoted(differing[0])}"
                skipped = skipped or skip("held", present, reason, given)
            attributes |= base.attributes
        new = with_attributes(base, merged_attributes(base.attributes, attributes))
        return PlannedImage(_kind(present, new), image, old, new, skipped)


def _retired(image: ImageToAdd) -> PlannedImage:
    reason = f"stays out, because {quoted(image.label)} was retired"
    return PlannedImage("retired", image, skipped=skip("retired", image.row, reason))


def _held(row: Row, wanted: str, given: Row | None = None) -> Skipped:
    place = f"under {quoted(row.label)}" if row.label else "without a label"
    reason = f"is in the gallery {place}, and was not moved to {quoted(wanted)}"
    return skip("held", row, reason, given)


def _kind(old: Row | None, new: Row) -> str:
    if old is None:
        return "new"
    differences = {
        "changed": (old.digest, old.box) != (new.digest, new.box),
        "moved": old.identity != new.identity,
        "relabelled": old.label != new.label,
        "updated": old.attributes != new.attributes,
    }
    return next((kind for kind, differs in differences.items() if differs), "unchanged")
