"""Changes that need no model: labels, attributes, removal, the trash and the finder."""

import os
import shutil
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from metric_learning.errors import InputError, suggestion
from metric_learning.index.arguments import (
    Ids,
    checked_attributes,
    checked_ids,
    checked_label,
    merged_attributes,
)
from metric_learning.index.changes.history import PURGE, Conflict, Done, Edit
from metric_learning.index.changes.incoming import absolute
from metric_learning.messages import counted, examples, printable, quoted
from metric_learning.store.records import BY_USER, Row
from metric_learning.store.tables import Tables

NO_VECTOR = "its file was gone when the index was rebuilt. Put the file back, and run `index sync`"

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
            row = replace(row, attributes=merged_attributes(remaining, given))
            changed.append(row if label is None else relabelled(row, label))
        tables.put(changed)
        tables.labels.revive([label] if label and rows else [])
        images = counted(len(rows), "image")
        if label is None:
            summary = f"Changed the attributes of {images}."
        else:
            summary = f"Moved {images} to {quoted(label)}." if label else f"Unlabelled {images}."
        return Done("update", summary, {"ids": [row.id for row in rows], "label": label or None})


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
            raise InputError("a label cannot be empty. `index remove --label` retires one.")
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
        rows = tables.images.labelled(old)  # with those in the trash, which come back renamed
        if new != old:
            tables.put([relabelled(row, new) for row in rows])
            tables.samples.put([replace(x, label=new) for x in tables.samples.labelled(old)])
            tables.labels.end(old, new)
        ids = [row.id for row in rows if not row.removed]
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
        rows += present(tables, checked_ids(self.ids), self.expected)
        label = None if self.label is None else _existing(tables, self.label, self.label_ids)
        if label is not None:
            rows += tables.images.listed(label)
        if label:
            tables.labels.end(label, "")
        removed = {row.id: replace(row, removed=BY_USER) for row in rows}
        tables.put(list(removed.values()))
        places = {Path(name) for path in self.paths for name in _spellings(path)}
        for source in tables.sources.recorded() if places else ():
            if places.intersection([Path(source.path), *Path(source.path).parents]):
                tables.sources.remove([source.path])
        retired = f", and the label {quoted(label)}" if label else ""
        summary = f"Removed {counted(len(removed), 'image')}{retired}."
        return Done("remove", summary, {"ids": list(removed)})


@dataclass(frozen=True)
class Restore(Edit):
    ids: Ids

    def apply(self, tables: Tables) -> Done:
        ids = checked_ids(self.ids)
        rows, in_trash = tables.images.by_id(ids), tables.trash.times(ids)
        for id in ids:
            if id not in rows or (rows[id].removed and id not in in_trash):
                raise KeyError(id)
        if lacking := in_trash.keys() - tables.trash.vectors(in_trash, tables.state.fingerprint):
            raise Conflict(f"image {min(lacking)} cannot be restored: {NO_VECTOR}.")
        back = under_current_labels(tables, [replace(rows[id], removed="") for id in in_trash])
        tables.put(back)
        tables.labels.revive(row.label for row in back)
        return Done("restore", f"Restored {counted(len(back), 'image')}.", {"restored": len(back)})


@dataclass(frozen=True)
class Purge(Edit):
    def apply(self, tables: Tables) -> Done:
        count = tables.purge(until=int(time.time()) + 10**9)  # whatever the other clocks said
        return Done(PURGE, f"Erased {counted(count, 'image')} for good.", {"purged": count})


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
        return Done("finder", f"Set the finder to {self.description}.", {})


def present(tables: Tables, ids: Sequence[int], expected: Expected = None) -> list[Row]:
    rows = tables.images.by_id(ids)
    for id in ids:
        if (row := rows.get(id)) and not row.removed:
            _require_state(row, expected or {})
        elif expected is not None and id <= tables.state.last_id:
            raise Conflict(f"image {id} was deleted meanwhile, so nothing was changed.")
        else:
            raise KeyError(id)
    return [rows[id] for id in dict.fromkeys(ids)]


def relabelled(row: Row, label: str) -> Row:
    return row if label == row.label else replace(row, label=label, corrected=True)


def spelled(tables: Tables, label: str) -> str:
    """As the gallery spells it, if it has a label that looks the same."""
    return tables.labels.look_alikes([label]).get(label, label)


def under_current_labels(tables: Tables, rows: list[Row]) -> list[Row]:
    successors = tables.labels.successors(row.label for row in rows)
    return [replace(row, label=successors.get(row.label) or row.label) for row in rows]


def require_label(tables: Tables, label: str) -> None:
    if not tables.labels.sizes([spelled(tables, label)]):
        successor = tables.labels.successors([label]).get(label)
        fate = f"was renamed to {quoted(successor)}" if successor else "is gone"
        raise Conflict(f"the label {quoted(label)} {fate}, so nothing was changed.")


def _require_state(row: Row, expected: Mapping[str, Any]) -> None:
    if "label" in expected and row.label != (expected["label"] or ""):
        now = f"was moved to {quoted(row.label)}" if row.label else "lost its label"
        raise Conflict(f"image {row.id} {now} meanwhile, so nothing was changed.")
    for key, value in (expected.get("attributes") or {}).items():
        if row.attributes.get(key) != value:
            raise Conflict(
                f"{quoted(key)} of image {row.id} was edited meanwhile, so nothing was changed."
            )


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
            f"the index has no label {quoted(str(label))}.{hint or ' `index labels` lists them.'}"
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
