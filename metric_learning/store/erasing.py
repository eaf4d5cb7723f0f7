"""Erases things for good: from the trash when a user asks, and from the history as it ages."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from metric_learning.store import history
from metric_learning.store.labels import Label
from metric_learning.store.records import KEPT_DAYS, LEFT_OUT, Row
from metric_learning.store.samples import SampleQuery
from metric_learning.store.tables import EMBEDDER, FINDER, Tables

_DAY = 24 * 3600
_LONGEST_PAUSE = 90 * _DAY
"""After a longer one the clock may be wrong, and a second change must bear it out."""


def erase(tables: Tables, images: Collection[int], samples: Sequence[SampleQuery]) -> int:
    """Also the labels and the sources that nothing is left of. Returns the images and samples."""
    rows = list(tables.images.by_id(images).values())
    tables.reviews.keep_labels({row.id: row.label_id for row in rows})
    tables.trash.drop(images)
    tables.features.drop(images)
    tables.images.erase(list(images))
    tables.tombstones.add(x for x in rows if x.has_file and x.removed in LEFT_OUT)

    labels = _ended_labels(tables, rows, samples)
    ended, ids = {label.id for label in labels}, {sample.id for sample in samples}
    every = tables.samples.listed(with_removed=True)
    samples = [sample for sample in every if sample.id in ids or sample.label_id in ended]
    tables.samples.erase(sample.id for sample in samples)
    tables.originals.drop_unused({x.digest for x in rows} | {x.digest for x in samples})
    tables.labels.erase(labels)
    if rows or samples or labels:
        _forget_sources(tables, rows, {label.name for label in labels} - {""})
        _forget_history(tables, rows, samples, [label.name for label in labels if label.name])
        tables.has_erased = True
    return len(rows) + len(samples)


def expire(tables: Tables) -> None:
    """Follows a change, at most once a day. What is in the trash goes with its last entry."""
    now, newest = history.now(), tables.history.newest(2**62, 2)
    if abs(now - tables.state.expired_at) < _DAY or now - newest[-1].made_at > _LONGEST_PAUSE:
        return
    until = now - KEPT_DAYS * _DAY
    tables.set_state(expired_at=now)
    tables.has_erased |= tables.history.expire(until)

    def expired(kind: str, times: dict[int, int]) -> set[int]:
        old = {id for id, at in times.items() if not until < at <= now}
        edits = tables.history.edits_of(kind, old).values()
        return old - {int(edit.subject) for each in edits for edit in each}

    cleared = {x.id: x.removed_at for x in tables.samples.listed(True) if x.removed_at is not None}
    samples = tables.samples.by_id(expired(history.SAMPLE, cleared)).values()
    erase(tables, expired(history.IMAGE, tables.trash.times()), list(samples))
    drop_unused_models(tables)


def drop_unused_models(tables: Tables) -> None:
    """Those that neither the index nor an undo needs."""
    edits = tables.history.edits_of(history.MODEL, [EMBEDDER, FINDER]).values()
    used = {name for each in edits for edit in each for name in (edit.before, edit.after)}
    used |= {tables.state.model_name, tables.state.finder_name}
    tables.has_erased |= bool(unused := tables.bundles.listed().keys() - used)
    tables.bundles.drop(unused)


def keep_only_the_gallery(tables: Tables) -> None:
    """And what was fitted to it: no trash, samples, history, sources or decisions."""
    erase(tables, tables.trash.times(), tables.samples.listed(with_removed=True))
    for name in (
        "changes",
        "edits",
        "requests",
        "sources",
        "tombstones",
        "reviews",
        "review_moves",
    ):
        tables.sql.run(f"DELETE FROM gallery_{name}")
    drop_unused_models(tables)


def _ended_labels(tables: Tables, rows: list[Row], samples: Sequence[SampleQuery]) -> list[Label]:
    """A label that is not retired also lives on in a sample."""
    labels, leaving = tables.labels, {sample.id for sample in samples}
    roots = {labels.current(x.label_id) for x in rows} | {
        labels.current(x.label_id) for x in samples
    }
    others = (sample for sample in tables.samples.listed(True) if sample.id not in leaving)
    roots -= {labels.current(sample.label_id) for sample in others}
    family = labels.family((roots | set(labels.retired())) - {0})
    in_use = set(map(labels.current, tables.images.in_use("label", (x.id for x in family))))
    return [label for label in family if label.root not in in_use]


def _forget_sources(tables: Tables, rows: list[Row], labels: set[str]) -> None:
    """A source names a label and attributes, so it goes when a user has erased all that it gave."""
    erased = [row for row in rows if row.removed in LEFT_OUT]
    ids = {row.source for row in erased} - {0}
    ids -= tables.images.in_use("source", ids)
    recorded = tables.sources.recorded()
    tables.sources.remove((x.path for x in recorded if x.id in ids or x.label in labels), False)
    # A source that was removed or replaced is known to the history alone.
    held = {source.id for source in tables.sources.recorded()}
    paths = tuple(row.path for row in erased if not row.source)
    for subject, source in tables.sources.in_history():
        is_emptied = source.id in ids or (source.id not in held and _is_above(source.path, paths))
        if is_emptied or source.label in labels:
            tables.history.forget(history.SOURCE, [subject])


def _is_above(source: str, paths: Sequence[str]) -> bool:
    folder = source if os.path.isdir(source) else os.path.dirname(source)
    return any(path.startswith(os.path.join(folder, "")) for path in paths)


def _forget_history(
    tables: Tables, rows: list[Row], samples: Sequence[SampleQuery], names: list[str]
) -> None:
    files = defaultdict[int, set[str]](set)
    for kind, own in ((history.IMAGE, rows), (history.SAMPLE, [x.as_row() for x in samples])):
        by_id = {str(row.id): row for row in own}
        edits = [(id, x) for id, each in tables.history.edits_of(kind, by_id).items() for x in each]
        known = {subject: {row.file_name} for subject, row in by_id.items()}
        for _, edit in edits:
            paths = (facts["path"] for facts in edit[2:] if facts and "path" in facts)
            known[edit.subject].update(
                replace(by_id[edit.subject], path=x).file_name for x in paths
            )
        for id, edit in edits:
            files[id] |= known[edit.subject]
        tables.history.forget(kind, by_id)
    tables.history.scrub(names, files)
