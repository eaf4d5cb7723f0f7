"""Reverses one entry of the history, and leaves alone what was changed since."""

import base64
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from metric_learning.errors import Conflict, InputError
from metric_learning.index.changes import wording
from metric_learning.index.changes.editing import NO_VECTOR, skip, with_attributes
from metric_learning.index.changes.history import PURGE, Done, Edit, Skipped, UnknownChange
from metric_learning.index.changes.identities import follow_undone
from metric_learning.index.changes.rebuilding import NewVectors, embed_trash
from metric_learning.index.model import IndexModel
from metric_learning.messages import counted, quoted
from metric_learning.store import history
from metric_learning.store.base import Store
from metric_learning.store.history import EditedValue, HistoryEntry
from metric_learning.store.labels import CURRENT, RETIRED, Circular
from metric_learning.store.records import UNDONE, Row, Source
from metric_learning.store.tables import EMBEDDER, Tables

_SINCE = "changed_since"


@dataclass
class Undo(Edit):
    change: int | None = None
    """None stands for the newest."""
    skip_unreadable: bool = field(default=False, repr=False)
    _earlier: tuple[str, NewVectors] | None = field(default=None, init=False, repr=False)
    _id: int | None = field(default=None, init=False, repr=False)

    def prepare(self, store: Store, model: IndexModel) -> None:
        """To undo a rebuild is to rebuild with the earlier model."""
        with store.reading() as tables:
            edits, state = tables.history.edits(self._entry(tables).id), tables.state
        images = [edit for edit in edits if edit.kind == history.IMAGE]
        for _, subject, before, after in edits:
            if subject == EMBEDDER and before and after == state.model_name and not self._earlier:
                leaving = {int(edit.subject) for edit in images if wording.arrived(edit)}
                vectors = NewVectors(model.open(before), self.skip_unreadable, leaving)
                self._earlier = before, vectors
        if self._earlier:
            self._earlier[1].prepare(store, model)
        else:
            embed_trash(store, model, [int(x.subject) for x in images if x.after["removed"]])

    def apply(self, tables: Tables) -> Done:
        entry = self._entry(tables)
        if self._earlier:
            name, vectors = self._earlier
            vectors.switch(tables, lambda: tables.bundles.listed()[name])
        edits = tables.history.edits(entry.id)
        skipped = reverse(tables, edits, is_rename=entry.action == "rename")
        counted = {history.IMAGE, history.LABEL}
        known = [edit.kind for edit in edits if edit.kind in counted]
        if not edits or (history.LABEL not in known and len(known) < entry.images):
            skipped.append(Skipped("erased", "What was erased since cannot come back."))
        summary = f"Undid change {entry.id}: {wording.clauses(tables, tables.history.noted())}."
        return Done("undo", summary, {"undoes": entry.id}, entry.id, skipped)

    def _entry(self, tables: Tables) -> HistoryEntry:
        self._id = id = self._id or self.change or tables.state.last_change
        if not id:
            raise InputError("the history is empty, so there is nothing to undo.")
        if (entry := tables.history.entry(id)) is None:
            raise UnknownChange(id)
        if entry.action == PURGE:
            raise InputError(f"change {id} is a purge, which cannot be undone. Name another.")
        if entry.undone_by:
            raise Conflict(
                f"change {id} was undone already. To bring it back, undo change {entry.undone_by}."
            )
        return entry


def reverse(tables: Tables, edits: list[EditedValue], is_rename: bool = False) -> list[Skipped]:
    """Returns what it left alone."""
    by_kind = defaultdict(list)
    for edit in edits:
        by_kind[edit.kind].append(edit)
    for decision in by_kind.pop(history.REVIEW, []):
        if not tables.reviews.reverse(decision):
            return [Skipped(_SINCE, "The pair was decided again since.")]
        if follow_undone(tables, decision):
            return []
    labels, images = by_kind.pop(history.LABEL, []), by_kind.pop(history.IMAGE, [])
    # New images go first, or they would hold on to the names that their labels give back.
    skipped = _reverse_images(tables, [edit for edit in images if edit.before is None])
    skipped += _reverse_renames(tables, [x for x in labels if RETIRED not in x[2:]], is_rename)
    skipped += _reverse_images(tables, [edit for edit in images if edit.before])
    if on_disk := sum(bool(x.before) and _picture(x.before) != _picture(x.after) for x in images):
        reason = f"An undo leaves files alone, and so those of {counted(on_disk, 'image')}."
        skipped.append(Skipped(_SINCE, reason))
    for edit in labels:  # a retired label comes back with its images, and goes again without them
        if edit.before == RETIRED and _is_left_empty(tables, int(edit.subject), edit.after):
            tables.labels.redirect({int(edit.subject): RETIRED})
    for kind, own in by_kind.items():
        reasons = [_REVERSERS[kind](tables, edit) for edit in own]
        skipped += [Skipped(_SINCE, reason) for reason in reasons if reason]
    return skipped


def _reverse_renames(tables: Tables, edits: list[EditedValue], is_rename: bool) -> list[Skipped]:
    """All of them or none, since they may have swapped names."""
    labels, wanted, reasons = tables.labels, {}, []
    for edit in edits:
        label = labels.get(int(edit.subject))
        name = quoted(label.name)
        if not label.name:
            return [Skipped("erased", "Its label was erased, and cannot come back.")]
        if label.successor == edit.before:
            continue
        if label.successor != edit.after or (is_rename and label.root != edit.after):
            reasons.append(f"{name} was renamed to {quoted(labels.name(label.id))} since.")
        elif labels.is_retired(label.id):
            reasons.append(f"{quoted(labels.name(label.id))} was retired since.")
        wanted[label.id] = edit.before
    rivals = {
        rival: id
        for id, successor in wanted.items()
        if successor == CURRENT
        and (rival := labels.find(labels.get(id).name))
        and rival not in wanted
    }
    earlier = {id: labels.get(id).successor for id in wanted}
    if not reasons:
        try:
            labels.redirect(wanted)
        except Circular:
            return [Skipped(_SINCE, "Its labels were merged the other way since.")]
        if taken := [rival for rival in rivals if labels.size(rival)]:
            reasons.append(f"Another label is called {quoted(labels.name(taken[0]))} now.")
        labels.redirect(earlier if taken else rivals)
    return [Skipped(_SINCE, reason) for reason in reasons]


def _reverse_images(tables: Tables, edits: list[EditedValue]) -> list[Skipped]:
    rows = tables.images.by_id(int(edit.subject) for edit in edits)
    removed = [id for id, row in rows.items() if row.removed]
    restorable = tables.trash.vectors(removed, tables.state.fingerprint).keys()
    changed, skipped = [], []
    for edit in edits:
        row = rows[int(edit.subject)]
        if row.removed and edit.after["removed"] and row.id not in restorable:
            skipped.append(skip("unreadable", row, NO_VECTOR))
            continue
        new, reason = _reversed_image(tables, row, edit)
        skipped += [skip(_SINCE, row, reason)] * bool(reason)
        changed += [new] * (new != row)
    tables.put(changed)
    return skipped


def _reversed_image(tables: Tables, row: Row, edit: EditedValue) -> tuple[Row, str]:
    """The row as it should be now, and the reason if some of the edit stays."""
    before, after, labels = edit.before, edit.after, tables.labels
    is_relabelled = labels.current(row.label_id) != labels.current(after["label"])
    moved = f"was moved to {quoted(row.label)} since" if row.label else "lost its label since"
    if wording.arrived(edit):
        if row.removed:
            return row, "was deleted since"
        if is_relabelled or row.attributes != after["attributes"]:
            return row, moved if is_relabelled else "had its attributes edited since"
        if before is None:
            return replace(row, removed=UNDONE), ""
        row = replace(row, removed=before["removed"], attributes=before["attributes"])
        return _with_label(tables, row, before), ""
    reason = ""
    if after["removed"] and not before["removed"]:
        row, reason = replace(row, removed=""), "" if row.removed else "was restored since"
    elif row.removed and not after["removed"]:
        return row, "was deleted since"
    if before["label"] != after["label"]:
        if before["label"] and not labels.name(before["label"]):
            reason = "had a label that was erased since"
        elif not is_relabelled:
            row = _with_label(tables, row, before)
        elif labels.current(row.label_id) != labels.current(before["label"]):
            reason = moved
    attributes = dict(row.attributes)
    old, new = before.get("attributes", {}), after.get("attributes", {})
    for key in {**old, **new}:
        if attributes.get(key) == new.get(key):
            attributes[key] = old.get(key)
        elif attributes.get(key) != old.get(key) != new.get(key):
            reason = f"had its attribute {quoted(key)} edited since"
    return with_attributes(row, {k: x for k, x in attributes.items() if x is not None}), reason


def _is_left_empty(tables: Tables, id: int, successor: int) -> bool:
    own = [label for label in tables.labels.family([id]) if id in (label.id, label.root)]
    return tables.labels.get(id).successor == successor and not any(x.images for x in own)


def _picture(facts: dict) -> list:
    return [facts.get(name) for name in ("path", "digest", "box")]


def _with_label(tables: Tables, row: Row, facts: dict) -> Row:
    """To take away what a folder gave is a correction."""
    corrected = facts.get("corrected", row.corrected or row.has_file)
    id = facts["label"]
    return replace(row, label=tables.labels.name(id), label_id=id, corrected=corrected)


def _reverse_sample(tables: Tables, edit: EditedValue) -> str:
    (sample,) = tables.samples.by_id([int(edit.subject)]).values()
    before, labels = edit.before or edit.after | {"removed": True}, tables.labels
    if labels.current(sample.label_id) != labels.current(edit.after["label"]):
        return f"The sample {quoted(sample.as_row().file_name)} was corrected since."
    said = {name: before[name] for name in ("last_image", "absent") if name in before}
    sample = replace(sample, label=labels.name(before["label"]), label_id=before["label"], **said)
    if before["removed"] != edit.after["removed"]:
        sample = replace(sample, removed_at=history.now() if before["removed"] else None)
    tables.samples.put([sample])
    tables.set_state(changes_at_fit=None)
    return ""


def _reverse_source(tables: Tables, edit: EditedValue) -> str:
    path = (edit.before or edit.after)["path"]
    now = next((x for x in tables.sources.recorded() if x.path == path), None)
    if now != (edit.after and Source(**edit.after)):
        return f"{quoted(path)} was added, moved or removed since."
    tables.sources.remove([path])
    if edit.before:
        source = Source(**edit.before)
        tables.sources.add([source] if source.id else tables.numbered([source]))
    return ""


def _reverse_setting(tables: Tables, edit: EditedValue) -> str:
    before, after = (None if x is None else base64.b64decode(x) for x in (edit.before, edit.after))
    if tables.setting(edit.subject) != after:
        return f"The setting {quoted(edit.subject)} was changed since."
    tables.choose_setting(edit.subject, before)
    return ""


def _reverse_search_method(tables: Tables, edit: EditedValue) -> str:
    tables.set_approximate(edit.before)
    return ""


def _reverse_model(tables: Tables, edit: EditedValue) -> str:
    if edit.subject == EMBEDDER:  # the images were embedded again, and it has switched
        is_back = edit.before in (None, tables.state.model_name)
        return "" if is_back else "The index was rebuilt again since."
    if tables.state.finder_name != (edit.after or ""):
        return "The finder was changed since."
    tables.use_finder(edit.before or "")
    return ""


_REVERSERS: dict[str, Callable[[Tables, EditedValue], str]] = {
    history.SAMPLE: _reverse_sample,
    history.SOURCE: _reverse_source,
    history.SETTING: _reverse_setting,
    history.SEARCH: _reverse_search_method,
    history.MODEL: _reverse_model,
}
