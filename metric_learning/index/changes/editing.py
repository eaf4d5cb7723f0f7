"""Changes that need no model: labels, attributes, removal and its undoing."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from metric_learning.errors import InputError, suggestion
from metric_learning.index.arguments import checked_label
from metric_learning.index.changes.offers import absolute
from metric_learning.readers.wording import examples, printable, quoted
from metric_learning.store.records import BY_USER, Row
from metric_learning.store.tables import Tables


def present(tables: Tables, ids: Sequence[int]) -> list[Row]:
    rows = tables.images.by_id(ids)
    for id in ids:
        if id not in rows or rows[id].removed:
            raise KeyError(id)
    return [rows[id] for id in dict.fromkeys(ids)]


def update(
    tables: Tables,
    ids: Sequence[int],
    label: str | None,
    given: Mapping[str, str],
    dropped: set[str],
) -> None:
    rows = []
    for row in present(tables, ids):
        attributes = {
            key: x for key, x in {**row.attributes, **given}.items() if key not in dropped
        }
        row = replace(row, attributes=attributes)
        rows.append(row if label is None else replace(row, label=label, corrected=True))
    tables.images.put(rows)
    if label and rows:
        tables.labels.revive([label])


def rename(tables: Tables, old: str, new: str) -> list[int]:
    old = _existing(tables, old)
    if not (old and new):
        raise InputError("a label cannot be empty. `index remove --label` retires one.")
    rows = tables.images.listed(old)
    if new != old:
        tables.images.put([replace(row, label=new, corrected=True) for row in rows])
        tables.labels.end(old, new)
    return [row.id for row in rows]


def remove(tables: Tables, paths: Sequence[str], ids: Sequence[int], label: str | None) -> int:
    rows = [*_rows_under(tables, paths), *present(tables, ids)]
    if label is not None:
        rows += tables.images.listed(label := _existing(tables, label))
        if label:
            tables.labels.end(label, "")
    removed = {row.id: replace(row, removed=BY_USER) for row in rows}
    tables.images.put(list(removed.values()))
    if paths:
        places = {Path(name) for path in paths for name in _spellings(path)}
        sources = tables.sources()
        kept = [x for x in sources if places.isdisjoint([Path(x.path), *Path(x.path).parents])]
        if kept != sources:
            tables.replace_sources(kept)
    return len(removed)


def restore(tables: Tables, ids: Sequence[int]) -> int:
    rows, trash = tables.images.by_id(ids), tables.images.trash(ids)
    for id in ids:
        if id not in rows or (rows[id].removed and id not in trash):
            raise KeyError(id)
    back = [rows[id] for id in trash]
    successors = tables.labels.successors(row.label for row in back)
    back = [replace(x, removed="", label=successors.get(x.label) or x.label) for x in back]
    tables.images.put(back)
    tables.labels.revive(row.label for row in back)
    return len(back)


def _existing(tables: Tables, label: str) -> str:
    """As the index spells it: format 1 kept labels as they were typed."""
    for spelling in (str(label), checked_label(label)):
        if tables.labels.sizes([spelling]):
            return spelling
    hint = printable(suggestion(str(label), tables.labels.sizes())) or " `index labels` lists them."
    raise InputError(f"the index has no label {quoted(str(label))}.{hint}")


def _spellings(path: str) -> set[str]:
    # An empty path, as from an unset shell variable, must not mean the current folder.
    return {path, absolute(path), os.path.realpath(path)} if path else set()


def _rows_under(tables: Tables, paths: Iterable[str]) -> list[Row]:
    """Those that these files, folders or names stand for. Each must stand for at least one."""
    rows, unknown = [], []
    for path in paths:
        found = []
        for column in ("path", "identity"):
            names = _spellings(path)
            found += [
                x
                for x in tables.images.by(column, names)
                if not x.removed and getattr(x, column) in names
            ]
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
