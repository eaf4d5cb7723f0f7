"""Adds and clears sample queries: photos as they really come, which stay out of the gallery."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from metric_learning.index.changes.adding import embedded
from metric_learning.index.changes.history import Done, Edit, KeyedRequest, Receipt, record
from metric_learning.index.changes.incoming import ImageToAdd
from metric_learning.index.model import IndexModel
from metric_learning.readers.wording import counted
from metric_learning.store.base import Store
from metric_learning.store.samples import SampleQuery
from metric_learning.store.tables import Tables


def add_samples(
    store: Store,
    model: IndexModel,
    incoming: Sequence[ImageToAdd],
    *,
    skip_unreadable: bool = False,
    key: str | None = None,
    also: Callable[[Tables], object] = lambda tables: None,
) -> Receipt:
    """`incoming` have their digests. A photo that comes again, with its box, takes the new label.

    It is one entry of the history, which `also` joins.
    """
    wanted = {(x.row.digest, str(x.row.box)): x for x in incoming}
    request = KeyedRequest(key, [(*place, _label(x)) for place, x in wanted.items()])
    while True:  # again only if the index is rebuilt meanwhile
        embedder, fingerprint = model.current()
        vectors = embedded(embedder, list(wanted.values()), skip_unreadable, False)
        with store.writing() as tables:
            if receipt := request.earlier_receipt(tables):
                return receipt
            if tables.state.fingerprint != fingerprint:
                continue
            images = [image for image in wanted.values() if image.row.identity in vectors]
            tables.samples.put(samples := _as_samples(tables, images))
            for image, sample in zip(images, samples, strict=True):
                tables.originals.keep(sample.digest, image.content())
                tables.samples.set_vectors({sample.id: vectors[image.row.identity]})
            also(tables)
            summary = f"Stored {counted(len(samples), 'sample query')}."
            return record(
                tables, Done("samples", summary, {"ids": [x.id for x in samples]}), request
            )


@dataclass(frozen=True)
class ClearSamples(Edit):
    def apply(self, tables: Tables) -> Done:
        samples = tables.samples.listed()
        tables.samples.put([replace(x, removed_at=int(time.time())) for x in samples])
        return Done("samples", f"Cleared {counted(len(samples), 'sample query')}.", {})


def _label(image: ImageToAdd) -> str:
    return image.row.label or image.row.source_label


def _as_samples(tables: Tables, images: list[ImageToAdd]) -> list[SampleQuery]:
    held = tables.samples.by_digest(image.row.digest for image in images)
    ids, fresh = {(x.digest, str(x.box)): x.id for x in held}, count(tables.samples.last_id() + 1)
    labels = {_label(image) for image in images}
    current = tables.labels.look_alikes(labels)
    current |= {old: new for old, new in tables.labels.successors(labels).items() if new}
    return [
        SampleQuery(
            ids.get((row.digest, str(row.box))) or next(fresh),
            *(row.digest, current.get(label, label), row.path, row.box),
        )
        for row, label in ((image.row, _label(image)) for image in images)
    ]
