"""Adding images to a gallery."""

import logging
from collections import Counter
from dataclasses import dataclass

import numpy as np

from metric_learning.index.gallery import Gallery, Item
from metric_learning.index.items import describe
from metric_learning.inference.embedder import Embedder
from metric_learning.inference.inputs import is_on_disk
from metric_learning.readers.images import Images
from metric_learning.readers.verify import bad_files, verified
from metric_learning.readers.wording import counted

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Added:
    """How many of the given images were of each kind. Only the new and the changed are embedded."""

    new: int = 0
    changed: int = 0
    relabelled: int = 0
    unchanged: int = 0
    skipped: int = 0

    def __str__(self) -> str:
        return ", ".join(f"{n} {kind}" for kind, n in vars(self).items() if n or kind == "new")


def with_images(
    gallery: Gallery,
    parts: list[Images],
    model: Embedder,
    approximate: bool | None,
    skip_unreadable: bool,
) -> tuple[Gallery, Added]:
    """The same gallery object comes back when there is nothing to change."""
    known = {item.identity: item for item in gallery.items}
    given: dict[str, Item] = {}
    pending = []
    for part in parts:
        described = describe(part, known)
        rows = []
        for row, item in enumerate(described):
            if item.identity not in given and _kind(item, known) in ("new", "changed"):
                rows.append(row)
            given[item.identity] = item
        if rows:
            pending.append(part.take(rows))
    unreadable = {identity for part in pending for identity in part.identities.tolist()}
    pending = [
        _readable(part, skip_unreadable, len(given) > len(part)) if is_on_disk(part) else part
        for part in pending
    ]
    embedded = [identity for part in pending for identity in part.identities.tolist()]
    for identity in (unreadable := unreadable - set(embedded)):
        del given[identity]
    added = Added(**Counter(_kind(item, known) for item in given.values()), skipped=len(unreadable))

    replaced = set(embedded)
    kept = [row for row, item in enumerate(gallery.items) if item.identity not in replaced]
    items = [given.get(gallery.items[row].identity, gallery.items[row]) for row in kept]
    items += [given[identity] for identity in embedded]
    if items == gallery.items and approximate in (None, gallery.approximate):
        return gallery, added
    vectors = np.concatenate([model.embed(part) for part in pending]) if pending else None
    return gallery.changed(np.array(kept, np.intp), items, vectors, approximate), added


def _kind(item: Item, known: dict[str, Item]) -> str:
    old = known.get(item.identity)
    if old is None:
        return "new"
    if old.digest != item.digest:
        return "changed"
    return "unchanged" if old.label == item.label else "relabelled"


def _readable(images: Images, skip_unreadable: bool, others_remain: bool) -> Images:
    """`verified` refuses to leave nothing, but here the readable ones may be indexed already."""
    if skip_unreadable and others_remain and len(bad := bad_files(images)) == len(images):
        logger.warning("Skipped %s, such as %s.", counted(len(bad), "unreadable image"), bad[0])
        return images.take(np.arange(0))
    return verified(images, skip_unreadable)
