"""Keeps an index in step with the files that it was given."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from metric_learning.errors import InputError
from metric_learning.index.changes.adding import Add
from metric_learning.index.changes.incoming import ImageToAdd, digested, images_in
from metric_learning.index.changes.planning import AddMode
from metric_learning.messages import counted, examples, quoted
from metric_learning.readers.images import Images, box_array
from metric_learning.readers.layouts import read_images
from metric_learning.readers.layouts.folders import is_hidden
from metric_learning.readers.layouts.unused import UnusedAnnotations
from metric_learning.store.base import NoIndex, Store
from metric_learning.store.disk import at_path, carried, is_gone, stamp_and_digest
from metric_learning.store.records import Row, Source

_IF_AWAY = (
    "If their disk is not mounted, mount it. If they were moved, `index add` on their new folder "
    "follows them. If they are gone for good, use `index remove`."
)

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
        home, recorded, sources = tables.home, tables.sources.recorded(), tables.sources.listed()
        moved = tuple(x.path + os.sep for x, now in zip(recorded, sources, strict=True) if x != now)
        rows = []
        for row in tables.images.by_id(tables.images.all_ids()).values():
            if row.has_file and row.home != home and row.path.startswith(moved):
                # Its folder came along, and it was changed or deleted there.
                rows.append(at_path(row, carried(row.path, row.home, home), home))
            elif row.has_file and os.path.exists(row.path):
                rows.append(replace(row, home=home))
        tables.images.write(rows)
        tables.sources.remove(source.path for source in recorded)
        tables.sources.add(replace(x, home=home) if os.path.exists(x.path) else x for x in sources)
        tables.set_state(home=home)


def sync(store: Store, skip_unreadable: bool, ignore_annotations: bool) -> tuple[Add, int]:
    """The change that follows the disk, and how many images are away."""
    with store.reading() as tables:
        sources, rows = tables.sources.listed(), [x for x in tables.images.listed() if x.has_file]
    read = {source.id: _images_from(source, ignore_annotations) for source in sources}
    incoming = [image for images in read.values() for image in images]
    named = {image.row.identity for image in incoming}
    others = [row for row in rows if row.identity not in named]
    gone = {row.id: row for row in others if is_gone(row.path)}
    unlisted = {
        x.id for x in others if x.id not in gone and read.get(x.source) and os.path.isfile(x.path)
    }
    alone = [row for row in others if row.id not in gone and row.id not in unlisted]
    incoming += _images_of([replace(row, source_label="") for row in alone])
    incoming = digested(store, incoming)
    in_place = {(row.identity, row.digest) for row in rows}
    seen = {(image.row.identity, image.row.digest) for image in incoming}
    arrived = {digest for _, digest in seen - in_place}
    lost = [x for x in rows if (x.identity, x.digest) not in seen and x.digest not in arrived]
    lost = [row for row in lost if row.id not in unlisted]
    nearby = _found_nearby(lost, {image.row.path for image in incoming})
    incoming += digested(store, _images_of(nearby))
    is_away = _away_test(sources)
    found = {row.id for row in nearby}
    away = [row for row in lost if row.id in gone and row.id not in found and is_away(row)]
    if away and not incoming:
        raise InputError(
            f"none of the index's files is there, such as {quoted(away[0].path)}, so nothing was "
            f"changed.\n{_IF_AWAY}"
        )
    if away:
        folders = sorted({os.path.dirname(row.path) for row in away})
        logger.warning(
            "The files of %s are away, in %s. Those images stay in the gallery.\n%s",
            *(counted(len(away), "image"), examples(folders), _IF_AWAY),
        )
    missing = gone.keys() - {row.id for row in away}
    mode = AddMode(syncing=True, missing=missing, unlisted=unlisted)
    return Add(incoming, mode=mode, skip_unreadable=skip_unreadable), len(away)


def _away_test(sources: list[Source]) -> Callable[[Row], bool]:
    """For a file that is gone: whether its disk or its whole source is, so it may come back."""

    @cache
    def has_entries(folder: Path) -> bool:
        return os.access(folder, os.R_OK) and folder.is_dir() and any(folder.iterdir())

    roots = {Path(source.path) for source in sources if has_entries(Path(source.path))}

    @cache
    def is_folder_away(folder: Path, mount: str) -> bool:
        if mount and not os.path.ismount(mount):
            return True
        ancestors = [folder, *folder.parents]
        nearest = next(filter(os.path.lexists, ancestors))
        if roots.isdisjoint(ancestors):
            return not has_entries(folder)
        # Inside a source, only a link to nowhere or a bare mount point looks like this.
        return not nearest.exists() or (nearest != folder and not has_entries(nearest))

    return lambda row: os.path.islink(row.path) or is_folder_away(Path(row.path).parent, row.mount)


def _images_from(source: Source, ignore_annotations: bool) -> list[ImageToAdd]:
    if is_gone(source.path) or (os.path.isdir(source.path) and not os.listdir(source.path)):
        return []
    reading = dict(source.reading)
    if ignore_annotations:
        reading["ignore_annotations"] = True
    if root := reading.get("image_root"):
        reading["image_root"] = os.path.realpath(Path(source.path).parent / root)
    try:
        images = read_images(source.path, **reading)
    except UnusedAnnotations:
        raise
    except InputError as error:
        logger.warning("No new images were taken from %s: %s", source.path, error)
        return []
    images = images.take([index for index, path in enumerate(images.paths) if not is_gone(path)])
    return images_in(images, source)


def _images_of(rows: list[Row]) -> list[ImageToAdd]:
    labels = np.array([row.source_label for row in rows], dtype=str)
    boxes = box_array(row.box for row in rows)
    return images_in(Images([row.path for row in rows], labels, boxes=boxes))


def _found_nearby(lost: list[Row], taken: set[str]) -> list[Row]:
    """Files that no added folder or list has may be in their own folder, or in one beside it."""
    digest_of = cache(lambda path: stamp_and_digest(path)[1])

    @cache
    def by_size(parent: Path) -> dict[str, list[str]]:
        files = defaultdict(list)
        for file in parent.glob("*/*"):
            is_shown = not (is_hidden(file.name) or is_hidden(file.parent.name))
            if is_shown and str(file) not in taken and os.path.isfile(file):
                files[str(os.path.getsize(file))].append(str(file))
        return files

    found = []
    for row in lost:
        folder = Path(row.path).parent
        alike = by_size(folder.parent).get(row.stamp.partition(":")[0], [])
        if not is_gone(row.path):  # it may only have been edited, with a backup kept next door
            alike = [path for path in alike if Path(path).parent == folder]
        if path := next((path for path in alike if digest_of(path) == row.digest), None):
            label = row.source_label or row.label
            # A label that was the folder's name follows the folder.
            has_folders_name = label.rpartition("/")[2] == folder.name
            renamed = label.removesuffix(folder.name) + Path(path).parent.name
            is_news = has_folders_name and renamed != label
            found.append(replace(row, path=path, source_label=renamed if is_news else ""))
    return found
