"""Changes that need no model: labels, attributes, removal, the trash and the finder."""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from metric_learning.errors import Conflict, InputError, UnknownImage, suggestion
from metric_learning.index.arguments import (
    Ids,
    checked_attributes,
    checked_ids,
    checked_label,
    merged_attributes,
)
from metric_learning.index.changes.history import PURGE, Done, Edit, Skipped
from metric_learning.index.changes.incoming import absolute
from metric_learning.index.changes.rebuilding import embed_trash
from metric_learning.index.local.upkeep import forget_codebook
from metric_learning.index.model import IndexModel
from metric_learning.messages import counted, examples, printable, quoted
from metric_learning.readers.images import sequences_in
from metric_learning.store.base import Store
from metric_learning.store.erasing import erase
from metric_learning.store.history import now
from metric_learning.store.labels import RETIRED
from metric_learning.store.records import BY_USER, Row
from metric_learning.store.tables import Tables

NO_VECTOR = "cannot come back while its file is away. Put the file back, and try again"

Expected = Mapping[str, Any] | None
"""The `label`, the `attributes` or both that the caller believes the images to have."""


@dataclass(frozen=True)
class Update(Edit):
    ids: Ids
    label: Any = None
    """An empty one takes the label off."""
    attributes: Mapping[str, Any] | None = None
    """Merged in. None deletes one."""
    expected: Expected = None
    label_exists: bool = False
    """Whether the caller believes that the gallery has the label."""

    def apply(self, tables: Tables) -> Done:
        pairs = self.attributes.items() if isinstance(self.attributes, Mapping) else ()
        dropped = {key for key, value in pairs if value is None}
        given = checked_attributes(
            {key: x for key, x in pairs if key not in dropped} if dropped else self.attributes
        )
        rows = present(tables, checked_ids(self.ids), self.expected)
        label = None if self.label is None else spelled(tables, checked_label(self.label))
        if label and self.label_exists:
            require_label(tables, label)
        changed = []
        for row in rows:
            remaining = {key: x for key, x in row.attributes.items() if key not in dropped}
            row = with_attributes(row, merged_attributes(remaining, given))
            changed.append(row if label is None else relabelled(row, label))
        tables.put(changed)
        return Done("update", details={"label": label or None})


@dataclass(frozen=True)
class Rename(Edit):
    old: str
    new: Any
    merge: bool | None = None
    """Whether the caller means a merge. None: only if the gallery has this very spelling."""
    ids: Ids | None = None
    """The images that the caller believes the label to have."""

    def apply(self, tables: Tables) -> Done:
        old, typed = _existing(tables, self.old, self.ids), checked_label(self.new)
        if not (old and typed):
            raise InputError("a label cannot be empty.", "`index remove --label` retires one.")
        held = spelled(tables, typed)
        new = typed if held == old else held
        is_merge = new != old and bool(tables.labels.sizes([new]))
        if is_merge and not (self.merge or (self.merge is None and new == str(self.new))):
            raise Conflict(
                f"the gallery has the label {quoted(new)}, so this would merge the two. To do "
                f"that, merge {quoted(old)} into it, with that very spelling."
            )
        if self.merge and not is_merge:
            require_label(tables, new)
        ids = [row.id for row in tables.images.listed(old) if new != old]
        tables.labels.rename({tables.labels.id_of(old): new} if new != old else {})
        done = "merged into" if is_merge else "renamed to"
        summary = f"{quoted(old)} ({counted(len(ids), 'image')}) was {done} {quoted(new)}."
        details = {"ids": ids, "label": new, "merged": is_merge}
        return Done("merge" if is_merge else "rename", summary, details)


@dataclass(frozen=True)
class Remove(Edit):
    ids: Ids = ()
    paths: Sequence[str] = ()
    label: str | None = None
    """It is retired, and all its images go."""
    expected: Expected = None
    label_ids: Ids | None = None
    """The images that the caller believes the label to have."""

    def apply(self, tables: Tables) -> Done:
        rows = _rows_under(tables, self.paths)
        ids, skipped = checked_ids(self.ids), []
        if self.expected is not None:
            gone = {id: row for id, row in tables.images.by_id(ids).items() if row.removed}
            skipped = [skip("deleted", row, "was deleted already") for row in gone.values()]
            ids = [id for id in ids if id not in gone]
        rows += present(tables, ids, self.expected)
        label = None if self.label is None else _existing(tables, self.label, self.label_ids)
        if label is not None:
            rows += tables.images.listed(label)
        removed = {row.id: replace(row, removed=BY_USER) for row in rows}
        tables.put(list(removed.values()))
        if label:
            tables.labels.redirect({tables.labels.id_of(label): RETIRED})
        places = {Path(name) for path in self.paths for name in _spellings(path)}
        for source in tables.sources.recorded() if places else ():
            if places.intersection([Path(source.path), *Path(source.path).parents]):
                tables.sources.remove([source.path])
        return Done("remove", skipped=skipped)


@dataclass(frozen=True)
class Restore(Edit):
    ids: Ids

    def prepare(self, store: Store, model: IndexModel) -> None:
        embed_trash(store, model, checked_ids(self.ids))

    def apply(self, tables: Tables) -> Done:
        ids = list(dict.fromkeys(checked_ids(self.ids)))
        rows, vectors = (
            tables.images.by_id(ids),
            tables.trash.vectors(ids, tables.state.fingerprint),
        )
        if ids and (not rows or max(ids) > tables.state.last_id):
            raise UnknownImage(max(ids))
        tables.put(back := [replace(rows[id], removed="") for id in ids if id in vectors])
        skipped = [Skipped("erased", f"Image {id} was erased.", id) for id in ids if id not in rows]
        for row in (row for row in rows.values() if row.id not in vectors):
            held = "not_in_trash", row, "is in the gallery already"
            skipped.append(skip("unreadable", row, NO_VECTOR) if row.removed else skip(*held))
        return Done("restore", details={"restored": len(back)}, skipped=skipped)


@dataclass(frozen=True)
class Purge(Edit):
    ids: Ids | None = None
    """The images that the caller saw in the trash. None: all. The cleared samples go with all."""
    erases = True

    def apply(self, tables: Tables) -> Done:
        ids = None if self.ids is None else checked_ids(self.ids)
        in_trash, samples = tables.trash.times(ids), tables.samples.listed(with_removed=True)
        is_all = len(in_trash) == len(tables.trash.times())
        cleared = [sample for sample in samples if is_all and sample.removed_at is not None]
        back = tables.images.by_id(set(ids or ()) - in_trash.keys()).values()
        skipped = [skip("not_in_trash", row, "was restored meanwhile") for row in back]
        count = erase(tables, in_trash, cleared)
        if tables.has_erased:
            tables.forget_fits()
            forget_codebook(tables)
        others = count - len(in_trash)
        also = f" and {counted(others, 'sample query')}" * bool(others)
        summary = f"Erased {counted(len(in_trash), 'image')}{also} for good."
        return Done(PURGE, summary, {"purged": count, "ids": sorted(in_trash)}, skipped=skipped)


@dataclass(frozen=True)
class RemoveSamples(Edit):
    ids: Ids

    def apply(self, tables: Tables) -> Done:
        found = tables.samples.by_id(checked_ids(self.ids)).values()
        tables.samples.put(
            gone := [replace(x, removed_at=now()) for x in found if not x.removed_at]
        )
        if gone:
            tables.set_state(changes_at_fit=None)
        return Done("samples", details={"ids": [sample.id for sample in gone]})


@dataclass(frozen=True)
class SetFinder(Edit):
    folder: Path
    """Of plain files."""
    fingerprint: str
    description: str

    def apply(self, tables: Tables) -> Done:
        held = tables.bundles.listed().get(tables.state.finder_name)
        if held is None or held.fingerprint != self.fingerprint:
            write = partial(shutil.copytree, self.folder, copy_function=shutil.copyfile)
            tables.use_finder(tables.bundles.add(write, self.fingerprint, self.description).name)
        return Done("finder", f"Set the finder to {self.description}.")


def present(tables: Tables, ids: Sequence[int], expected: Expected = None) -> list[Row]:
    rows = tables.images.by_id(ids)
    for id in ids:
        if (row := rows.get(id)) and not row.removed:
            _require_state(row, expected or {})
        elif expected is not None and id <= tables.state.last_id:
            name = quoted(row.file_name) if row else "an image"
            raise Conflict(f"{name} was deleted meanwhile, so nothing was changed.")
        else:
            raise UnknownImage(id)
    return [rows[id] for id in dict.fromkeys(ids)]


def skip(code: str, row: Row, predicate: str, given: Row | None = None) -> Skipped:
    """`given` is the same photo as the caller has named it."""
    name = (given or row).file_name
    return Skipped(code, f"{quoted(name)} {predicate}.", row.id or None, name, row.label or None)


def with_attributes(row: Row, attributes: dict[str, str]) -> Row:
    """A sequence that is given or changed is its sighting."""
    sequences = None if attributes == row.attributes else sequences_in([row.attributes, attributes])
    if sequences is not None and sequences[1] not in ("", sequences[0]):
        row = replace(row, sighting=str(sequences[1]))
    return replace(row, attributes=attributes)


def relabelled(row: Row, label: str) -> Row:
    return row if label == row.label else replace(row, label=label, corrected=True)


def spelled(tables: Tables, label: str) -> str:
    """As the gallery spells it, if it has a label that looks the same."""
    return tables.labels.look_alikes([label]).get(label, label)


def require_label(tables: Tables, label: str) -> None:
    if not tables.labels.sizes([spelled(tables, label)]):
        successor = tables.labels.successors([label]).get(label)
        fate = f"was renamed to {quoted(successor)}" if successor else "is gone"
        raise Conflict(f"the label {quoted(label)} {fate}, so nothing was changed.")


def _require_state(row: Row, expected: Mapping[str, Any]) -> None:
    name = quoted(row.file_name)
    if "label" in expected and row.label != (expected["label"] or ""):
        fate = f"was moved to {quoted(row.label)}" if row.label else "lost its label"
        raise Conflict(f"{name} {fate} meanwhile, so nothing was changed.")
    for key, value in (expected.get("attributes") or {}).items():
        if row.attributes.get(key) != value:
            raise Conflict(f"{quoted(key)} of {name} was edited meanwhile, so nothing was changed.")


def _existing(tables: Tables, label: str, expected_ids: Ids | None) -> str:
    """As the index spells it: format 1 kept labels as they were typed."""
    held = next((x for x in (str(label), checked_label(label)) if tables.labels.sizes([x])), None)
    if expected_ids is not None:
        require_label(tables, held or str(label))
        if set(checked_ids(expected_ids)) != {row.id for row in tables.images.listed(held or "")}:
            raise Conflict(
                f"photos were moved to or from {quoted(str(label))} meanwhile, so nothing was "
                "changed. Look at it again."
            )
    if held is None:
        hint = printable(suggestion(str(label), tables.labels.sizes()))
        raise InputError(
            f"the index has no label {quoted(str(label))}.{hint}",
            "" if hint else "`index labels` lists them.",
        )
    return held


def _spellings(path: str) -> set[str]:
    # An empty path, as from an unset shell variable, must not mean the current folder.
    return {path, absolute(path), os.path.realpath(path)} if path else set()


def _rows_under(tables: Tables, paths: Iterable[str]) -> list[Row]:
    """Those that these files, folders or names stand for. Each must stand for at least one."""
    rows, unknown = [], []
    for path in paths:
        found, names = [], _spellings(path)
        for column in ("path", "identity"):
            found += [row for row in tables.images.by(column, names) if not row.removed]
            for name in names:
                found += tables.images.starting(column, os.path.join(name, ""))
        rows += found
        if not found:
            unknown.append(path)
    if unknown:
        raise InputError(
            f"the index has no image at or under {examples(unknown)}, so nothing was removed. "
            "Give paths as `search` prints them, or a folder above them."
        )
    return rows
