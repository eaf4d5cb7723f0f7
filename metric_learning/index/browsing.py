"""What an index holds, as its commands and routes show it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from metric_learning.errors import UnknownImage
from metric_learning.index import dump
from metric_learning.index.arguments import Ids, checked_count, checked_ids
from metric_learning.index.changes.editing import present
from metric_learning.index.changes.history import UnknownChange, timestamp
from metric_learning.index.decision.rule import Rule
from metric_learning.index.decision.stored_rule import policy_of
from metric_learning.index.description.words import text_model_of
from metric_learning.index.local.shortlist import LocalUse
from metric_learning.index.model import GUESS
from metric_learning.index.results import Record
from metric_learning.inference.inputs import content_digest
from metric_learning.readers.stored import StoredImages, require_unreplaced
from metric_learning.store import history
from metric_learning.store.base import Store
from metric_learning.store.filters import Conditions, parse_filter
from metric_learning.store.labels import RETIRED, folded
from metric_learning.store.records import KEPT_DAYS, State
from metric_learning.store.tables import Tables

_ALL = 2**62


class Browsing:
    """The part of `Index` that only reads the store, and needs no model."""

    _store: Store

    def get(self, id: int) -> Record:
        with self._store.reading() as tables:
            return Record.of(present(tables, checked_ids([id]))[0])

    def records(
        self,
        label: str | None = None,
        *,
        where: Conditions = None,
        after: int = 0,
        limit: int | None = None,
    ) -> list[Record]:
        """Those of one label ("" for none) or of all, by id, starting after the id `after`."""
        wanted, page = parse_filter(where), _page(after, limit, "after")
        with self._store.reading() as tables:
            wanted.check(tables.sql)
            rows = tables.images.listed(None if label is None else str(label), wanted, *page)
        return list(map(Record.of, rows))

    def vectors(self, ids: Ids) -> np.ndarray:
        """float32 [N, D], as stored."""
        with self._store.searching() as tables:
            present(tables, chosen := checked_ids(ids))
            return tables.vectors(chosen).copy()

    def reviews(self) -> dict[tuple[int, int], bool]:
        """The latest decision on each pair of ids, the lower first."""
        with self._store.reading() as tables:
            return {pair: each[-1].same for pair, each in tables.reviews.by_pair().items()}

    def stored(self, photo: bytes) -> dict[str, list]:
        """The `images` and the `samples` that are of this very photo, each with its box."""
        with self._store.reading() as tables:
            rows = tables.images.by_digest(digests := [content_digest(photo)])
            samples = list(filter(tables.samples.is_in_use, tables.samples.by_digest(digests)))
        return {
            "images": [Record.of(row) for row in rows if not row.removed],
            "samples": [{"id": x.id, "label": x.label or None, "box": x.box} for x in samples],
        }

    def picture(self, id: int, size: int | None = None, *, in_trash: bool = False) -> Image.Image:
        """In RGB, upright and cut to its box, with no side longer than `size`."""
        side, ids = None if size is None else checked_count(size, "size", 1), checked_ids([id])
        with self._store.reading() as tables:
            if in_trash and not tables.trash.times(ids):
                raise UnknownImage(id)
            rows = list(tables.images.by_id(ids).values()) if in_trash else present(tables, ids)
        require_unreplaced(rows)
        images = StoredImages.of(self._store, rows)
        if side is None:
            return images.open(0)
        shown = images.decode(0, lambda *sides: side / max(sides)).convert("RGB")
        shown.thumbnail((side, side))
        return shown

    def labels(
        self, containing: str = "", *, offset: int = 0, limit: int | None = None
    ) -> list[dict[str, Any]]:
        """What `index labels --json` prints: those that are, start with or hold this text."""
        text, (offset, limit) = folded(containing), _page(offset, limit)
        with self._store.reading() as tables:
            sizes = tables.labels.sizes()
            keys = ((key, label) for label in sizes if label and text in (key := folded(label)))
            found = sorted(
                (x != text, not x.startswith(text), _in_counting_order(x), label)
                for x, label in keys
            )
            shown = [label for *_, label in found[offset : offset + limit]]
            details = tables.labels.details(shown)
        return [
            {
                "label": x,
                "images": sizes[x],
                "example": details[x][0],
                "confused_with": details[x][1],
            }
            for x in shown
        ]

    def history(
        self, containing: str = "", *, before: int | None = None, limit: int | None = None
    ) -> list[dict]:
        """What `index history --json` prints: the entries below the id `before`, newest first.

        `containing` is sought in their summaries, and in the names of the files that they touched.
        """
        before, limit = _page(_ALL if before is None else before, limit, "before")
        with self._store.reading() as tables:
            found = tables.history.newest(before, _ALL if containing else limit)
            if text := folded(containing):
                paths = tables.images.paths_by_id().items()
                ids = (id for id, path in paths if text in folded(os.path.basename(path)))
                touching = tables.history.edits_of(history.IMAGE, ids)
                found = [x for x in found if x.id in touching or text in folded(x.summary)]
            return [_entry(tables, entry) for entry in found[:limit]]

    def change(self, id: int, limit: int | None = None) -> dict[str, Any]:
        """One entry of the history, with its `edits`: the values before and after."""
        id, limit = _page(id, limit, "id")
        with self._store.reading() as tables:
            if (entry := tables.history.entry(id)) is None:
                raise UnknownChange(id)
            edits = [_edit(tables, edit) for edit in tables.history.edits(id, limit)]
            return _entry(tables, entry) | {"edits": edits}

    def trash(
        self, containing: str = "", *, offset: int = 0, limit: int | None = None
    ) -> list[dict[str, Any]]:
        """The removed images that `restore` can bring back, newest first."""
        text, (offset, limit) = folded(containing), _page(offset, limit)
        with self._store.reading() as tables:
            times = tables.trash.newest(_ALL if text else min(offset + limit, _ALL))
            rows = tables.images.by_id(times)
        ids = [id for id in times if text in folded(f"{rows[id].file_name} {rows[id].label}")]
        return [
            Record.of(rows[id]).as_dict()
            | {"reason": rows[id].removed, "removed": timestamp(times[id])}
            | {"expires": timestamp(times[id] + KEPT_DAYS * 24 * 3600)}
            for id in ids[offset : offset + limit]
        ]

    def dump(self, output: str | os.PathLike) -> int:
        """Writes the original photos and a table, which are valid data. Returns how many images."""
        return dump.write_dump(self._store, Path(output))

    def dump_as_zip(self) -> Iterator[bytes]:
        return dump.zipped_dump(self._store)

    def table(self) -> bytes:
        """The dump's table alone, with the files' own paths."""
        return dump.table_of(self._store)

    @property
    def revision(self) -> int:
        """Grows with every change, by anyone."""
        return (self._store.state() or State()).revision

    @property
    def read_only(self) -> bool:
        """Whether it is an exported gallery."""
        return (self._store.state() or State()).read_only

    def __len__(self) -> int:
        return (self._store.state() or State()).images

    def __str__(self) -> str:
        return self._store.name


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
        "local_features": local.is_on,
        "local_features_reason": local.reason,
        "rule": rule and str(rule),
        "threshold": rule and rule.threshold(policy.false_match_rate),
        "false_match_rate": policy.false_match_rate,
        "closed_set": policy.closed_set,
        "samples": len(tables.samples.listed()),
        "calibrated_on": rule and str(rule.basis),
        "text_search": bool(text_model_of(state)),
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


def _in_counting_order(text: str) -> list:
    """So that "sku 2" comes before "sku 10"."""
    parts = re.split(r"0*([0-9]+)", text)
    return [(len(part), part) if place % 2 else part for place, part in enumerate(parts)]


def _edit(tables: Tables, edit: history.EditedValue) -> dict[str, Any]:
    """With names in place of the labels' ids."""

    def name(label: int) -> str | None:
        return "" if label == RETIRED else tables.labels.get(label).name or None

    subject: Any
    kind, subject, *values = edit
    if kind == history.LABEL:
        subject, *values = name(int(subject)), *map(name, values)
    elif kind in (history.IMAGE, history.SAMPLE):
        subject = int(subject)
        values = [x and x | {"label": name(x["label"]) or ""} for x in values]
    return dict(zip(edit._fields, (kind, subject, *values), strict=True))


def _entry(tables: Tables, entry: history.HistoryEntry) -> dict[str, Any]:
    facts = {name: value for name, value in vars(entry).items() if name != "made_at"}
    example = None
    for edit in tables.history.edits(entry.id, 1):  # images come first, and then labels
        if edit.kind == history.IMAGE:
            example = int(edit.subject)
        elif edit.kind == history.LABEL and (name := tables.labels.name(int(edit.subject))):
            example = next(iter(tables.images.newest_ids(name, None, 1)), None)
    return facts | {"time": timestamp(entry.made_at), "example": example}


def _page(start: int, limit: int | None, name: str = "offset") -> tuple[int, int]:
    return checked_count(start, name), _ALL if limit is None else checked_count(limit, "limit")
