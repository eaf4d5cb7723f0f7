"""Keeps an index in step with the files that it was given."""

import logging
import os
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from metric_learning.errors import InputError
from metric_learning.index.changes.adding import Outcome, add_offers
from metric_learning.index.changes.offers import (
    Offer,
    digested,
    is_gone,
    offers_in,
    stamp_and_digest,
)
from metric_learning.index.model import IndexModel
from metric_learning.readers.images import WHOLE, Images
from metric_learning.readers.layouts import read_images
from metric_learning.readers.wording import counted, examples, quoted
from metric_learning.store.base import NoIndex, Store
from metric_learning.store.records import MISSING, Row, Source
from metric_learning.store.tables import Tables

logger = logging.getLogger(__name__)


def settle(store: Store) -> None:
    """After the index has been moved, records where its files are now, so that paths find them."""
    try:
        with store.reading() as tables:
            if tables.state.home == tables.home:
                return
    except NoIndex:
        return
    with store.writing() as tables:
        rows = tables.images.by_id(tables.images.all_ids()).values()
        tables.images.put([replace(x, home=tables.home) for x in rows if _is_there(x)])
        tables.replace_sources(
            [replace(x, home=tables.home) if _is_there(x) else x for x in tables.sources()]
        )
        tables.set_state(home=tables.home)


def _is_there(record: Row | Source) -> bool:
    return (isinstance(record, Source) or record.has_file) and os.path.exists(record.path)


def sync(store: Store, model: IndexModel, skip_unreadable: bool) -> Outcome:
    with store.reading() as tables:
        sources, rows = tables.sources(), [row for row in tables.images.listed() if row.has_file]
    offers = [offer for source in sources for offer in _offers_from(source)]
    offered = {offer.row.identity for offer in offers}
    others = [row for row in rows if row.identity not in offered]
    gone = {row.id: row for row in others if is_gone(row.path)}
    offers += _offers_of([replace(row, source_label="") for row in others if row.id not in gone])
    offers = digested(store, offers)
    known = {row.identity for row in rows}
    arrived = {x.row.digest for x in offers if x.row.identity not in known}
    lost = [row for row in gone.values() if row.digest not in arrived]
    offers += digested(store, _offers_of(_found_nearby(lost, {x.row.path for x in offers})))
    if gone and not offers:
        raise InputError(
            f"none of the index's files is there, such as {quoted(rows[0].path)}, so nothing was "
            "changed.\nIf their disk is not mounted, mount it. If they were moved, `index add` on "
            "their new folder follows them. If they are gone for good, use `index remove`."
        )

    def drop_missing(tables: Tables) -> int:
        now = tables.images.by_id(gone).values()
        missing = [row for row in now if not row.removed and row.path == gone[row.id].path]
        tables.images.put([replace(row, removed=MISSING) for row in missing])
        return len(missing)

    return add_offers(
        store, model, offers, skip_unreadable=skip_unreadable, syncing=True, also=drop_missing
    )


def _offers_from(source: Source) -> list[Offer]:
    if is_gone(source.path):
        return []
    reading = dict(source.reading)
    if root := reading.get("image_root"):
        reading["image_root"] = os.path.realpath(Path(source.path).parent / root)
    try:
        images = read_images(source.path, **reading)
    except InputError as error:
        logger.warning("No new images were taken from %s: %s", source.path, error)
        return []
    images = images.take([index for index, path in enumerate(images.paths) if not is_gone(path)])
    return offers_in(images, source.label, source.attributes)


def _offers_of(rows: list[Row]) -> list[Offer]:
    labels = np.array([row.source_label for row in rows], dtype=str)
    boxes = np.array([row.box or WHOLE for row in rows]).reshape(-1, 4)
    return offers_in(Images([row.path for row in rows], labels, boxes=boxes))


def _found_nearby(lost: list[Row], taken: set[str]) -> list[Row]:
    """Files that no added folder or list has may be in their own folder, or in one beside it."""
    digest_of = cache(lambda path: stamp_and_digest(path)[1])

    @cache
    def by_size(parent: Path) -> dict[str, list[str]]:
        files = defaultdict(list)
        for file in parent.glob("*/*"):
            if str(file) not in taken and os.path.isfile(file):
                files[str(os.path.getsize(file))].append(str(file))
        return files

    found = []
    for row in lost:
        folder = Path(row.path).parent
        alike = by_size(folder.parent).get(row.stamp.partition(":")[0], [])
        if path := next((path for path in alike if digest_of(path) == row.digest), None):
            label = row.source_label or row.label
            # A label that was the folder's name follows the folder.
            has_folders_name = label.rpartition("/")[2] == folder.name
            renamed = label.removesuffix(folder.name) + Path(path).parent.name
            is_news = has_folders_name and renamed != label
            found.append(replace(row, path=path, source_label=renamed if is_news else ""))
    return found


def report(store: Store, outcome: Outcome, sources: list[Source]) -> None:
    """What a user who has added these should know."""
    steps = outcome.steps
    with store.reading() as tables:
        ended = tables.labels.successors(
            {x.offer.row.source_label for x in steps if not x.offer.row.label}
        )
        has_labels = tables.labels.any()
        folders = [os.path.join(os.path.realpath(each.path), "") for each in sources]
        under = [row for folder in folders for row in tables.images.starting("identity", folder)]
    if renamed := [f"{old} -> {new}" for old, new in sorted(ended.items()) if new]:
        logger.warning("Labels that were renamed keep their new names: %s.", examples(renamed))
    if retired := [old for old, new in sorted(ended.items()) if not new]:
        logger.warning(
            "Labels that were retired stay out: %s. Adding one image by its own name with that "
            "--label brings a label back.",
            examples(retired),
        )
    unlabelled = sum(
        x.kind == "new" and bool(x.new and x.new.has_file and not x.new.label) for x in steps
    )
    if unlabelled and has_labels:
        logger.warning(
            "%s got no label, though the gallery has labels. To give them one, add them again "
            "with --label NAME.",
            counted(unlabelled, "image"),
        )
    if outcome.added.moved:
        logger.warning(
            "The stale paths of %s that had moved or been renamed were fixed, as by `index sync`.",
            counted(outcome.added.moved, "image"),
        )
    if stale := [row.path for row in under if is_gone(row.path)]:
        logger.warning(
            "Stale: the index still answers with %s that are no longer there (%s). "
            "`index sync` drops them.",
            *(counted(len(stale), "file"), examples(stale)),
        )
