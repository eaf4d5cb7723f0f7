"""Adds and clears sample queries: photos as they really come, which stay out of the gallery."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from metric_learning.config.search import PolicyOptions
from metric_learning.errors import InputError
from metric_learning.index.changes.adding import embedded
from metric_learning.index.changes.history import Done, Edit, KeyedRequest, Receipt, record
from metric_learning.index.changes.incoming import ImageToAdd
from metric_learning.index.decision.stored_rule import choose_policy
from metric_learning.index.evaluation import current_spellings
from metric_learning.index.model import IndexModel
from metric_learning.messages import counted, examples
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

    It is one entry of the history, which `also` joins first.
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
            also(tables)
            images = [image for image in wanted.values() if image.row.identity in vectors]
            tables.samples.put(samples := _as_samples(tables, images))
            for image, sample in zip(images, samples, strict=True):
                tables.originals.keep(sample.digest, image.content())
                tables.samples.set_vectors({sample.id: vectors[image.row.identity]})
            summary = f"Stored {counted(len(samples), 'sample query')}."
            return record(
                tables, Done("samples", summary, {"ids": [x.id for x in samples]}), request
            )


@dataclass(frozen=True)
class Calibrate(Edit):
    """What `index calibrate` changes besides adding samples."""

    policy: PolicyOptions
    clears_samples: bool = False

    def apply(self, tables: Tables) -> Done:
        cleared = tables.samples.listed() if self.clears_samples else []
        tables.samples.put([replace(x, removed_at=int(time.time())) for x in cleared])
        choose_policy(tables, self.policy)
        tables.set_state(changes_at_fit=None)
        summary = f", and cleared {counted(len(cleared), 'sample query')}" * bool(cleared)
        return Done("calibrate", f"Chose how the index decides{summary}.", {})


def require_labels(incoming: Sequence[ImageToAdd]) -> None:
    if unlabelled := [image.row.path for image in incoming if not _label(image)]:
        raise InputError(
            f"sample queries need labels, and {examples(unlabelled)} came without. Give class "
            "folders, a list or a table. Any label that the gallery lacks marks an unknown query."
        )


def _label(image: ImageToAdd) -> str:
    return image.row.label or image.row.source_label


def _as_samples(tables: Tables, images: list[ImageToAdd]) -> list[SampleQuery]:
    held = tables.samples.by_digest(image.row.digest for image in images)
    ids, fresh = {(x.digest, str(x.box)): x.id for x in held}, count(tables.samples.last_id() + 1)
    labels = {_label(image) for image in images}
    current = current_spellings(tables, labels)
    return [
        SampleQuery(
            ids.get((row.digest, str(row.box))) or next(fresh),
            *(row.digest, current[label], row.path, row.box),
        )
        for row, label in ((image.row, _label(image)) for image in images)
    ]
