"""Reverses one entry of the history, and leaves alone what was changed since."""

import base64
import json
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from metric_learning.errors import InputError
from metric_learning.index.changes.editing import NO_VECTOR, under_current_labels
from metric_learning.index.changes.history import PURGE, Conflict, Done, Edit, UnknownChange
from metric_learning.messages import counted, quoted
from metric_learning.store import history
from metric_learning.store.history import EditedValue, HistoryEntry
from metric_learning.store.records import BY_USER, Row, Source
from metric_learning.store.tables import EMBEDDER, Tables

_CHANGED_SINCE = "it was changed since"


@dataclass(frozen=True)
class Undo(Edit):
    change: int

    def apply(self, tables: Tables) -> Done:
        entry = undoable(tables, self.change)
        skipped = reverse(tables, tables.history.edits(entry.id))
        if not tables.history.noted():
            summary = f"Nothing of change {entry.id} was left to undo."
        elif entry.undoes:
            summary = f"Reversed change {entry.id}, the undo of change {entry.undoes}."
        else:
            summary = f"Undid change {entry.id}: {entry.summary}"
        if skipped:
            summary += f" Left {counted(len(skipped), 'thing')} alone."
        return Done("undo", summary, {"undoes": entry.id, "skipped": skipped}, entry.id)


def undoable(tables: Tables, change: int) -> HistoryEntry:
    if (entry := tables.history.entry(change)) is None:
        raise UnknownChange(change)
    if entry.action == PURGE:
        raise InputError(f"change {change} is a purge, which cannot be undone. Name another.")
    if entry.undone_by:
        raise Conflict(
            f"change {change} was undone already. To bring it back, undo change {entry.undone_by}."
        )
    return entry


def earlier_embedder(tables: Tables, change: int) -> tuple[str, set[int]] | None:
    """The bundle that undoing this goes back to, and the images that the undo removes anyway."""
    edits = tables.history.edits(undoable(tables, change).id)
    for edit in edits:
        is_embedder = edit.kind == history.MODEL and edit.subject == EMBEDDER
        if is_embedder and edit.before and edit.after == tables.state.model_name:
            images = (x for x in edits if x.kind == history.IMAGE and _arrived(x))
            return edit.before, {int(x.subject) for x in images}
    return None


def reverse(tables: Tables, edits: list[EditedValue]) -> list[dict[str, Any]]:
    """Returns what it left alone: the `kind` of each thing, its `subject`, and the `reason`."""
    by_kind, skipped = defaultdict(list), []
    for edit in edits:
        by_kind[edit.kind].append(edit)

    def skip(edit: EditedValue, reason: str) -> None:
        subject = int(edit.subject) if edit.kind == history.IMAGE else edit.subject
        skipped.append({"kind": edit.kind, "subject": subject, "reason": reason})

    renames = _reverse_former_labels(tables, by_kind.pop(history.FORMER_LABEL, []))
    _reverse_images(tables, by_kind.pop(history.IMAGE, []), renames, skip)
    _refile(tables, renames)
    for kind, own in by_kind.items():
        for edit in own:
            if reason := _REVERSERS[kind](tables, edit):
                skip(edit, reason)
    return skipped


def _reverse_former_labels(tables: Tables, edits: list[EditedValue]) -> list[EditedValue]:
    now = tables.labels.successors(edit.subject for edit in edits)
    untouched = [edit for edit in edits if now.get(edit.subject) == edit.after]
    for edit in untouched:
        tables.labels.set_successor(edit.subject, edit.before)
    return untouched


def _refile(tables: Tables, renames: list[EditedValue]) -> None:
    """Files that came from a renamed label's folder meanwhile were filed by that rename."""
    for _, label, before, after in renames:
        filed, wanted = (label if x is None else x for x in (after, before))
        if filed and wanted:
            rows = (x for x in tables.images.labelled(filed) if x.source_label == label)
            tables.put([replace(row, label=wanted) for row in rows if not row.corrected])
    # A label that still has images has not ended.
    tables.labels.revive(tables.labels.sizes(edit.subject for edit in renames))


def _reverse_images(
    tables: Tables,
    edits: list[EditedValue],
    renames: list[EditedValue],
    skip: Callable[[EditedValue, str], None],
) -> None:
    rows = tables.images.by_id(int(edit.subject) for edit in edits)
    removed = [id for id, row in rows.items() if row.removed]
    restorable = tables.trash.vectors(removed, tables.state.fingerprint).keys()
    renamed = {edit.subject for edit in renames if edit.before or edit.after}
    changed = []
    for edit in edits:
        row = rows[int(edit.subject)]
        follows_rename = bool(edit.before and renamed & {edit.before["label"], edit.after["label"]})
        new, reason = _reversed_image(row, edit, row.id in restorable, follows_rename)
        if reason:
            skip(edit, reason)
        if new != row:
            changed.append(new)
    ended = {edit.subject for edit in renames}
    changed = [x for x in changed if x.label in ended] + under_current_labels(
        tables, [x for x in changed if x.label not in ended]
    )
    tables.put(changed)
    tables.labels.revive(row.label for row in changed if not row.removed)


def _arrived(edit: EditedValue) -> bool:
    return (edit.before is None or bool(edit.before["removed"])) and not edit.after["removed"]


def _reversed_image(
    row: Row, edit: EditedValue, is_restorable: bool, follows_rename: bool
) -> tuple[Row, str]:
    """The row as it should be now, and the reason if some of the edit stays."""
    before, after = edit.before, edit.after
    if _arrived(edit):
        if row.removed:
            return row, ""
        if row.label != after["label"]:
            return row, _moved_since(row)
        if row.attributes != after["attributes"]:
            return row, "its attributes were edited since"
        if before is None:
            return replace(row, removed=BY_USER), ""
        earlier = {name: before[name] for name in ("label", "attributes", "corrected", "removed")}
        return replace(row, **earlier), ""
    if after["removed"] and not before["removed"]:
        if row.removed and not is_restorable:
            return row, NO_VECTOR
        row = replace(row, removed="")
    elif row.removed and not (after["removed"] or follows_rename):
        return row, "it was deleted since"
    reason = ""
    if "path" in after or "digest" in after:
        reason = "" if row.removed else "its file was moved or changed, and files are left alone"
    if row.label == after["label"]:
        row = replace(row, label=before["label"], corrected=before.get("corrected", row.corrected))
    elif row.label != before["label"] != after["label"]:
        reason = _moved_since(row)
    attributes = dict(row.attributes)
    old, new = before.get("attributes", {}), after.get("attributes", {})
    for key in {**old, **new}:
        if attributes.get(key) == new.get(key):
            attributes[key] = old.get(key)
        elif attributes.get(key) != old.get(key) != new.get(key):
            reason = f"its attribute {quoted(key)} was edited since"
    return replace(row, attributes={k: x for k, x in attributes.items() if x is not None}), reason


def _moved_since(row: Row) -> str:
    return f"it was moved to {quoted(row.label)} since" if row.label else "it lost its label since"


def _reverse_sample(tables: Tables, edit: EditedValue) -> str:
    (sample,) = tables.samples.by_id([int(edit.subject)]).values()
    before = edit.before or edit.after | {"removed": True}
    if before["label"] != edit.after["label"]:
        if sample.label != edit.after["label"]:
            return _CHANGED_SINCE
        sample = replace(sample, label=before["label"])
    if before["removed"] != edit.after["removed"]:
        sample = replace(sample, removed_at=int(time.time()) if before["removed"] else None)
    tables.samples.put([sample])
    tables.set_state(changes_at_fit=None)
    return ""


def _reverse_source(tables: Tables, edit: EditedValue) -> str:
    path = (edit.before or edit.after)["path"]
    now = next((x for x in tables.sources.recorded() if x.path == path), None)
    if now != (edit.after and Source(**edit.after)):
        return f"{quoted(path)} was added, moved or removed since"
    tables.sources.remove([path])
    tables.sources.add([Source(**edit.before)] if edit.before else [])
    return ""


def _reverse_review(tables: Tables, edit: EditedValue) -> str:
    low, high, reviewer = json.loads(edit.subject)
    now = tables.reviews.of_pair(low, high).get(reviewer)
    if (now and now.same) != (edit.after and edit.after["same"]):
        return "the pair was decided again since"
    tables.reviews.set(low, high, reviewer, **(edit.before or {"same": None}))
    return ""


def _reverse_setting(tables: Tables, edit: EditedValue) -> str:
    before, after = (None if x is None else base64.b64decode(x) for x in (edit.before, edit.after))
    if tables.setting(edit.subject) != after:
        return _CHANGED_SINCE
    tables.choose_setting(edit.subject, before)
    return ""


def _reverse_search_method(tables: Tables, edit: EditedValue) -> str:
    tables.set_approximate(edit.before)
    return ""


def _reverse_model(tables: Tables, edit: EditedValue) -> str:
    if edit.subject == EMBEDDER:  # the caller has embedded the images again, and switched
        is_back = edit.before in (None, tables.state.model_name)
        return "" if is_back else "the index was rebuilt again since"
    if tables.state.finder_name != (edit.after or ""):
        return _CHANGED_SINCE
    tables.use_finder(edit.before or "")
    return ""


_REVERSERS: dict[str, Callable[[Tables, EditedValue], str]] = {
    history.SAMPLE: _reverse_sample,
    history.SOURCE: _reverse_source,
    history.REVIEW: _reverse_review,
    history.SETTING: _reverse_setting,
    history.SEARCH: _reverse_search_method,
    history.MODEL: _reverse_model,
}
