"""What an index holds, as its commands and routes show it."""

from typing import Any

from PIL import Image

from metric_learning.index.changes.editing import present
from metric_learning.index.changes.history import timestamp
from metric_learning.index.decision.rule import Rule
from metric_learning.index.decision.stored_rule import policy_of
from metric_learning.index.local.shortlist import LocalUse
from metric_learning.index.results import Record
from metric_learning.readers.stored import StoredImages, require_unreplaced
from metric_learning.store.base import Store
from metric_learning.store.labels import folded
from metric_learning.store.records import KEPT_DAYS
from metric_learning.store.tables import Tables


def info(tables: Tables, rule: Rule) -> dict[str, Any]:
    state, sizes = tables.state, tables.labels.sizes()
    policy, local = policy_of(tables), LocalUse.read(tables)
    finder = tables.bundles.listed().get(state.finder_name)
    return {
        "images": state.images,
        "classes": len(sizes.keys() - {""}),
        "unlabelled": sizes.get("", 0),
        "dimensions": state.width,
        "search": "approximate" if state.approximate and not state.search_failure else "exact",
        "model": state.description,
        "fingerprint": state.fingerprint,
        "finder": finder and finder.description,
        "local_features": bool(local.weight),
        "local_features_reason": local.reason,
        "rule": str(rule),
        "threshold": rule.threshold(policy.false_match_rate),
        "false_match_rate": policy.false_match_rate,
        "closed_set": policy.closed_set,
        "samples": len(tables.samples.listed()),
        "calibrated_on": str(rule.basis),
    }


def labels(tables: Tables, containing: str, offset: int, limit: int) -> list[dict[str, Any]]:
    """The label that is this text comes first, then those that start with it, then the rest."""
    sizes, text = tables.labels.sizes(), folded(containing)
    keys = ((folded(label), label) for label in sizes if label)
    found = sorted((not key.startswith(text), key, label) for key, label in keys if text in key)
    shown = [label for *_, label in found[offset : offset + limit]]
    details = tables.labels.details(shown)
    return [
        {"label": x, "images": sizes[x], "example": details[x][0], "confused_with": details[x][1]}
        for x in shown
    ]


def trash(tables: Tables, offset: int, limit: int) -> list[dict[str, Any]]:
    times = tables.trash.newest(offset, limit)
    rows = tables.images.by_id(times)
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
