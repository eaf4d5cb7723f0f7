"""What an index holds, as its commands and routes show it."""

import os
import re
from typing import Any

import numpy as np
from PIL import Image

from metric_learning.index.changes.editing import present
from metric_learning.index.changes.history import UnknownChange, timestamp
from metric_learning.index.decision.rule import Rule
from metric_learning.index.decision.stored_rule import policy_of
from metric_learning.index.local.shortlist import LocalUse
from metric_learning.index.model import GUESS
from metric_learning.index.results import Record
from metric_learning.inference.inputs import content_digest
from metric_learning.readers.stored import StoredImages, require_unreplaced
from metric_learning.store import history
from metric_learning.store.base import Store
from metric_learning.store.labels import RETIRED, folded
from metric_learning.store.records import KEPT_DAYS
from metric_learning.store.tables import Tables

_ALL = 2**62


def info(tables: Tables, rule: Rule | None) -> dict[str, Any]:
    state, sizes = tables.state, tables.labels.sizes()
    policy, local = policy_of(tables), LocalUse.read(tables)
    finder = tables.bundles.listed().get(state.finder_name)
    return {
        "images": state.images,
        "classes": len(sizes.keys() - {""}),
        "unlabelled": sizes.get("", 0),
        "dimensions": state.width,
        "search": "approximate" if state.approximate and not state.search_failure else "exact",
        "model": state.description or None,
        "fingerprint": state.fingerprint,
        "finder": finder and finder.description,
        "local_features": bool(local.weight),
        "local_features_reason": local.reason,
        "rule": rule and str(rule),
        "threshold": rule and rule.threshold(policy.false_match_rate),
        "false_match_rate": policy.false_match_rate,
        "closed_set": policy.closed_set,
        "samples": len(tables.samples.listed()),
        "calibrated_on": rule and str(rule.basis),
        "trash": len(tables.trash.times()),
        "read_only": state.read_only,
        "advice": _advice(tables),
    }


def _advice(tables: Tables) -> str | None:
    if tables.setting(GUESS) != tables.state.model_name.encode():
        return None
    from metric_learning.evaluation.choosing import can_score

    if not can_score(np.array(list(tables.images.labels_by_id().values()), str)):
        return None
    return (
        "The model was a guess, made before the gallery had enough labels to compare models by. "
        "Now it has, and a rebuild with no model named chooses again."
    )


def labels(tables: Tables, containing: str, offset: int, limit: int) -> list[dict[str, Any]]:
    """The label that is this text comes first, then those that start with it, then the rest."""
    sizes, text = tables.labels.sizes(), folded(containing)
    keys = ((folded(label), label) for label in sizes if label)
    found = sorted(
        (key != text, not key.startswith(text), _in_counting_order(key), label)
        for key, label in keys
        if text in key
    )
    shown = [label for *_, label in found[offset : offset + limit]]
    details = tables.labels.details(shown)
    return [
        {"label": x, "images": sizes[x], "example": details[x][0], "confused_with": details[x][1]}
        for x in shown
    ]


def _in_counting_order(text: str) -> list:
    """So that "sku 2" comes before "sku 10"."""
    parts = re.split(r"0*([0-9]+)", text)
    return [(len(part), part) if place % 2 else part for place, part in enumerate(parts)]


def stored(tables: Tables, photo: bytes) -> dict[str, list]:
    digests = [content_digest(photo)]
    samples = filter(tables.samples.is_in_use, tables.samples.by_digest(digests))
    return {
        "images": [Record.of(row) for row in tables.images.by_digest(digests) if not row.removed],
        "samples": [{"id": x.id, "label": x.label or None, "box": x.box} for x in samples],
    }


def entries(tables: Tables, containing: str, before: int, limit: int) -> list[dict[str, Any]]:
    """Those with the text in their summaries, or in the file name of an image that they touched."""
    found = tables.history.newest(before, _ALL if containing else limit)
    if text := folded(containing):
        paths = tables.images.paths_by_id().items()
        ids = (id for id, path in paths if text in folded(os.path.basename(path)))
        touching = tables.history.edits_of(history.IMAGE, ids)
        found = [x for x in found if x.id in touching or text in folded(x.summary)][:limit]
    return [_entry(tables, entry) for entry in found]


def whole_entry(tables: Tables, id: int, limit: int) -> dict[str, Any]:
    """With the values before and after, of so many of the things that it touched."""
    if (entry := tables.history.entry(id)) is None:
        raise UnknownChange(id)

    def name(label: int) -> str | None:
        return "" if label == RETIRED else tables.labels.get(label).name or None

    def shown(edit: history.EditedValue) -> dict[str, Any]:
        subject: Any
        kind, subject, *values = edit
        if kind == history.LABEL:
            subject, *values = name(int(subject)), *map(name, values)
        elif kind in (history.IMAGE, history.SAMPLE):
            subject = int(subject)
            values = [x and x | {"label": name(x["label"]) or ""} for x in values]
        return dict(zip(edit._fields, (kind, subject, *values), strict=True))

    return _entry(tables, entry) | {"edits": list(map(shown, tables.history.edits(id, limit)))}


def _entry(tables: Tables, entry: history.HistoryEntry) -> dict[str, Any]:
    facts = {name: value for name, value in vars(entry).items() if name != "made_at"}
    example = None
    for edit in tables.history.edits(entry.id, 1):  # images come first, and then labels
        if edit.kind == history.IMAGE:
            example = int(edit.subject)
        elif edit.kind == history.LABEL and (name := tables.labels.name(int(edit.subject))):
            example = next(iter(tables.images.newest_ids(name, None, 1)), None)
    return facts | {"time": timestamp(entry.made_at), "example": example}


def trash(tables: Tables, containing: str, offset: int, limit: int) -> list[dict[str, Any]]:
    times = tables.trash.newest(0, _ALL) if containing else tables.trash.newest(offset, limit)
    rows = tables.images.by_id(times)
    if text := folded(containing):
        ids = [id for id in times if text in folded(f"{rows[id].file_name} {rows[id].label}")]
        times = {id: times[id] for id in ids[offset : offset + limit]}
    return [
        Record.of(rows[id]).as_dict()
        | {"reason": rows[id].removed, "removed": timestamp(when)}
        | {"expires": timestamp(when + KEPT_DAYS * 24 * 3600)}
        for id, when in times.items()
    ]


def picture(store: Store, id: int, side: int | None, in_trash: bool) -> Image.Image:
    with store.reading() as tables:
        if in_trash and not tables.trash.times([id]):
            raise KeyError(id)
        rows = [tables.images.by_id([id])[id]] if in_trash else present(tables, [id])
    require_unreplaced(rows)
    images = StoredImages.of(store, rows)
    if side is None:
        return images.open(0)
    shown = images.decode(0, lambda *sides: side / max(sides)).convert("RGB")
    shown.thumbnail((side, side))
    return shown
