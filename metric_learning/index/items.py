"""Which images are new to a gallery, which have changed, and which a path stands for."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from functools import cache

import numpy as np

from metric_learning.errors import InputError
from metric_learning.evaluation.embeddings import NO_LABEL
from metric_learning.index.gallery import Item
from metric_learning.inference.inputs import is_on_disk, pixel_digest
from metric_learning.readers.images import WHOLE, Images
from metric_learning.readers.parallel import for_each_image
from metric_learning.readers.wording import examples


def describe(images: Images, known: Mapping[str, Item]) -> list[Item]:
    """An item for each image. One without a label keeps the label that it had."""
    identities = images.identities.tolist()

    def item(row: int) -> Item:
        old = known.get(identities[row], Item("", ""))
        label = (NO_LABEL if images.labels is None else str(images.labels[row])) or old.label
        path, box = images.paths[row], images.box(row)
        if not is_on_disk(images):
            return Item(identities[row], path, label, digest=pixel_digest(images.decode(row)))
        stamp, digest = _stamp_and_digest(path, old)
        return Item(identities[row], _absolute(path), label, box and list(box), stamp, digest)

    return for_each_image(item, len(images), "looking for changes")


def _absolute(path: str) -> str:
    # Cancelling ".." by its spelling alone goes astray after a link.
    return os.path.realpath(path) if os.pardir in path.split(os.sep) else os.path.abspath(path)


def _stamp_and_digest(path: str, old: Item) -> tuple[str, str]:
    """Both are empty for a file that cannot be read, which is reported when it is decoded."""
    if not os.path.isfile(path):
        return "", ""
    try:
        status = os.stat(path)
        stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
        if stamp == old.stamp:
            return stamp, old.digest
        digest = hashlib.sha256()
        with open(path, "rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    except OSError:
        return "", ""
    return stamp, digest.hexdigest()[:32]


def images_of(items: list[Item]) -> Images:
    boxes = np.array([item.box or WHOLE for item in items]).reshape(-1, 4)
    labels = np.array([item.label for item in items], dtype=str)
    return Images([item.path for item in items], labels, boxes=boxes)


def rows_under(items: list[Item], paths: Iterable[str]) -> set[int]:
    """The items that these files, folders or names stand for. Each must stand for at least one."""
    # An empty path, as from an unset shell variable, must not mean the current folder.
    spellings = {p: {p, _absolute(p), os.path.realpath(p)} if p else set() for p in paths}
    wanted = set().union(*spellings.values())

    @cache
    def wanted_above(folder: str) -> frozenset[str]:
        parent = os.path.dirname(folder)
        above = wanted_above(parent) if parent != folder else frozenset()
        return above | {folder} if folder in wanted else above

    rows: set[int] = set()
    used: set[str] = set()
    for row, item in enumerate(items):
        for name in (item.path, item.identity):
            if hits := wanted_above(os.path.dirname(name)) | ({name} & wanted):
                rows.add(row)
                used |= hits
    if unknown := [path for path, names in spellings.items() if not names & used]:
        raise InputError(
            f"the index has no image at or under {examples(unknown)}, so nothing was removed. "
            "Give paths as `search` prints them, or a folder above them."
        )
    return rows
