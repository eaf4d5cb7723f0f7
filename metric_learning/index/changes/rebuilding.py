"""Moves an index to another model. Ids, labels, attributes and reviews stay."""

from dataclasses import replace

import numpy as np

from metric_learning.index.changes.adding import set_search_method
from metric_learning.index.changes.offers import stamp_and_digest
from metric_learning.index.model import keep_model
from metric_learning.inference.embedder import Embedder
from metric_learning.inference.inputs import readable
from metric_learning.readers.parallel import for_each_image
from metric_learning.readers.stored import StoredImages
from metric_learning.store.base import Store
from metric_learning.store.records import MISSING, Row


def rebuild(
    store: Store, embedder: Embedder, approximate: bool | None, skip_unreadable: bool
) -> None:
    """The old model answers, and images may be added, until the one transaction at the end."""
    seen: dict[int, str] = {}
    vectors: dict[int, np.ndarray] = {}
    stamps: dict[int, tuple[str, str]] = {}

    def embed(rows: list[Row]) -> None:
        def stamp(index: int) -> None:
            if (row := rows[index]).has_file:
                stamps[row.id] = stamp_and_digest(row.path, row)

        for_each_image(stamp, len(rows), "looking for changes")
        for row in rows:
            seen[row.id] = row.digest
            vectors.pop(row.id, None)
        for part in readable([StoredImages.of(store, rows)], skip_unreadable, bool(vectors)):
            assert part.rows is not None
            vectors.update(zip(part.rows.tolist(), embedder.embed(part), strict=True))

    with store.reading() as tables:
        rows, was_approximate = tables.images.listed(), tables.state.approximate
    store.check_width(embedder.width, was_approximate if approximate is None else approximate)
    while True:
        if rows:
            embed(rows)
        with store.writing() as tables:
            # On its own: in PostgreSQL this holds searches up until its transaction ends.
            tables.drop_search_structure()
        with store.writing() as tables:
            latest = tables.images.listed()
            if rows := [row for row in latest if seen.get(row.id) != row.digest]:
                continue
            tables.images.put([replace(x, removed=MISSING) for x in latest if x.id not in vectors])
            keep_model(tables, embedder)
            set_search_method(tables, approximate)
            kept = [_stamped(row, stamps) for row in latest if row.id in vectors]
            tables.images.put(kept, {row.id: vectors[row.id] for row in kept})
            return


def _stamped(row: Row, stamps: dict[int, tuple[str, str]]) -> Row:
    stamp, digest = stamps.get(row.id, ("", ""))
    return replace(row, stamp=stamp, digest=digest) if stamp else row
