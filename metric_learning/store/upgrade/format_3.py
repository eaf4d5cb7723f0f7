"""Indexes of format 3: a label was its spelling, wherever it stood."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import xxhash

from metric_learning.store import history
from metric_learning.store.copying import copy_files, copy_rows
from metric_learning.store.images import unpacked_vector
from metric_learning.store.labels import CURRENT, RETIRED
from metric_learning.store.records import Damaged, Row, Source, decoded, packed, unpacked
from metric_learning.store.reviews import PairDecision
from metric_learning.store.samples import SampleQuery
from metric_learning.store.sql import Sql, batches
from metric_learning.store.tables import Tables

_UNCHANGED_TABLES = ("gallery_settings", "gallery_trash", "gallery_features", "gallery_originals")
_FORMER_LABEL = "former label"


class Spellings:
    """Gives each spelling one label, which succeeds as the table of former labels said."""

    def __init__(self, old: Sql, new: Tables) -> None:
        self._labels, self.id = new.labels, cache(new.labels.id_of)
        former = old.query("SELECT label, successor FROM gallery_former_labels")
        successors = {self.id(decoded(x)): self.successor(decoded(to)) for x, to in former}
        new.labels.redirect(successors)

    def successor(self, name: str | None) -> int:
        return CURRENT if name is None else self.id(name) or RETIRED

    def of_row(self, row: Row) -> Row:
        """A renamed label's images go back to the label that their folder names."""
        id, labels = self.id(row.label), self._labels
        if row.label and (former := labels.former(row.source_label)):
            follows = labels.current(former) == labels.current(id)
            id, row = (former, replace(row, corrected=False)) if follows else (id, row)
        source_label = row.source_label if row.has_file else ""
        return replace(row, label=labels.name(id), label_id=id, source_label=source_label)


def convert(old: Tables, new: Tables) -> None:
    sql, state = old.sql, old.state
    copy_rows(old, new, _UNCHANGED_TABLES)
    new.forget_fits()
    new.sql.run("DELETE FROM gallery_features WHERE kind = 'views'")  # they served the old rule
    models = sql.query("SELECT name, record FROM gallery_models")
    new.sql.run_each("INSERT INTO gallery_models VALUES ($1, $2)", models)
    copy_files(old, new)
    new.set_state(width=state.width)
    spellings, in_trash = Spellings(sql, new), old.trash.times()
    for some in batches(_rows(sql), 10_000):
        new.tombstones.add(row for row in some if row.removed and row.id not in in_trash)
        rows = [spellings.of_row(row) for row in some if not row.removed or row.id in in_trash]
        present = [row.id for row in rows if not row.removed]
        new.put(rows, dict(zip(present, old.vectors(present), strict=True)))
    if new.state.images != state.images:
        raise Damaged("rows are missing")
    _convert_samples(old, new, spellings)
    decisions = sql.query("SELECT * FROM gallery_reviews")
    keep_decisions(
        new,
        [
            PairDecision(low, high, decoded(who), bool(same), change, False, 0, *labels)
            for low, high, who, same, change, *names in decisions
            for labels in [[spellings.id(decoded(name)) for name in names]]
        ],
    )
    keep_sources_and_confusions(sql, new, "place")
    _convert_history(sql, new, spellings)
    new.samples.changed = new.labels.redirected = 0
    new.state = replace(
        state,
        format_version=new.state.format_version,
        last_sample=new.state.last_sample,
        last_source=new.state.last_source,
        changes_at_fit=None,
        indexed_images=0,
        probes=0,
        rows_checksum=0,
    )


def keep_sources_and_confusions(old: Sql, new: Tables, order: str) -> None:
    sources = old.query(f"SELECT record FROM gallery_sources ORDER BY {order}")
    new.sources.add(new.numbered([Source(**unpacked(record)) for (record,) in sources]))
    confusions = old.query("SELECT label, confused_with FROM gallery_labels")
    new.labels.set_confusions({decoded(x): decoded(other) for x, other in confusions if other})


def keep_decisions(new: Tables, decisions: list[PairDecision]) -> None:
    """A label that only a "same" can have given counts as the review's."""
    new.reviews.write(decisions)
    rows = new.images.by_id(id for each in decisions if each.same for id in each[:2]).values()
    moved = [(x.id, x.label_id) for x in rows if x.label and x.corrected and not x.source_label]
    new.sql.run_each("INSERT INTO gallery_review_moves VALUES ($1, $2, 0)", moved)


def _rows(sql: Sql) -> Iterator[Row]:
    for *columns, checksum in sql.stream("SELECT * FROM gallery_images ORDER BY id"):
        if xxhash.xxh3_64_intdigest(repr(tuple(columns)).encode()) >> 1 != checksum:
            raise Damaged("a checksum does not match")
        id, label, removed, identity, path, *box, digest, stamp = _texts(columns[:12])
        kept, source_label, corrected, home, mount, attributes = _texts(columns[12:])
        yield Row(
            *(id, identity, path, label, _box(box), json.loads(attributes), stamp, digest),
            *(bool(kept), source_label, bool(corrected), home, mount, removed),
        )


def _convert_samples(old: Tables, new: Tables, spellings: Spellings) -> None:
    """When each was said is not known, so it speaks of the gallery as it is."""
    held = new.labels.sizes().keys() - {""}
    for *columns, vector in old.sql.query("SELECT * FROM gallery_samples ORDER BY id"):
        id, digest, label, name, *box, removed_at = _texts(columns)
        label = new.labels.name(label_id := spellings.id(label))
        said = label_id, old.state.last_id, label not in held
        new.samples.put([SampleQuery(id, digest, label, name, _box(box), removed_at, *said)])
        new.samples.set_vectors({id: unpacked_vector(vector)})
        new.set_state(last_sample=id)


def _convert_history(sql: Sql, new: Tables, spellings: Spellings) -> None:
    ids = {source.path: source.id for source in new.sources.recorded()}

    def value(kind: str, facts: Any) -> Any:
        if kind == _FORMER_LABEL:
            return spellings.successor(facts)
        if isinstance(facts, Mapping) and kind == history.SOURCE:
            return {**facts, "id": ids.get(facts["path"], 0)}
        if isinstance(facts, Mapping) and "label" in facts:
            return {**facts, "label": spellings.id(facts["label"])}
        return facts

    for *entry, key, reply in sql.query("SELECT * FROM gallery_changes"):
        new.sql.run("INSERT INTO gallery_changes VALUES ($1, $2, $3, $4, $5, $6, $7, NULL)", *entry)
        if key and reply:
            kept = packed(unpacked(reply) | {"request": None})  # requests are spelt anew
            new.sql.run("INSERT INTO gallery_requests VALUES ($1, $2, $3)", key, entry[0], kept)
    for change, kind, stored, content in sql.stream("SELECT * FROM gallery_edits"):
        subject, values = decoded(stored), [value(kind, facts) for facts in unpacked(content)]
        if kind == _FORMER_LABEL:
            kind, subject = history.LABEL, str(spellings.id(subject))
        new.history.write_edits(change, [history.EditedValue(kind, subject, *values)])


def _texts(columns: Iterable) -> list:
    return [decoded(value) if isinstance(value, bytes) else value for value in columns]


def _box(columns: Iterable[int | None]) -> list[int] | None:
    return [number for number in columns if number is not None] or None
