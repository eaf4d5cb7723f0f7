"""An index's images, whether they are files or pictures that it keeps."""

import io
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from metric_learning.errors import InputError
from metric_learning.messages import counted, examples
from metric_learning.readers.decode import NeededScale, UnreadableImage, decode
from metric_learning.readers.images import Images, box_array, sequences_in
from metric_learning.readers.parallel import for_each_image
from metric_learning.store.base import Store
from metric_learning.store.disk import is_replaced
from metric_learning.store.location import DATABASE_FILE, FORMAT_1_FILE, is_url
from metric_learning.store.opening import open_store
from metric_learning.store.records import Row, box_suffix


@dataclass(frozen=True, eq=False, repr=False)
class StoredImages(Images):
    """`rows` holds the ids. An image without a file goes by its hash, not by its given name."""

    store: Store | None = None
    fileless: Mapping[int, str] = field(default_factory=dict)
    """The digests of the originals that the store keeps, by id."""

    @classmethod
    def of(cls, store: Store, rows: Sequence[Row]) -> "StoredImages":
        has_boxes = any(row.box for row in rows)
        named = sequences_in([row.attributes for row in rows])  # for rows that have no sighting
        groups = [x.sighting or ("" if named is None else named[at]) for at, x in enumerate(rows)]
        return cls(
            [
                row.path if row.has_file else row.identity.removesuffix(box_suffix(row.box))
                for row in rows
            ],
            np.array([row.label for row in rows], dtype=str),
            groups=np.array(groups, str) if any(groups) else None,
            taken=np.array([row.taken for row in rows], str),
            boxes=box_array(row.box for row in rows) if has_boxes else None,
            rows=np.array([row.id for row in rows], int),
            attributes=np.array([row.attributes for row in rows], object),
            store=store,
            fileless={row.id: row.digest for row in rows if not row.has_file},
        )

    def has_file(self, index: int) -> bool:
        return self.rows is None or self.rows[index] not in self.fileless

    def identity(self, index: int, real_folder: Callable[[str], str] = os.path.realpath) -> str:
        if self.has_file(index):
            return super().identity(index, real_folder)
        return self.paths[index] + box_suffix(self.box(index))

    def content(self, index: int) -> bytes:
        """The file that the index keeps."""
        assert self.store and self.rows is not None
        with self.store.reading() as tables:
            content = tables.originals.get(self.fileless[int(self.rows[index])])
        if content is None:
            reason = (
                "is not kept here: an export holds no photos, and the earliest indexes kept no "
                "pixels. Adding it again keeps it"
            )
            raise UnreadableImage(self.paths[index], reason)
        return content

    def file(self, index: int) -> str | BinaryIO:
        return self.paths[index] if self.has_file(index) else io.BytesIO(self.content(index))

    def decode(self, index: int, needed: NeededScale | None = None) -> Image.Image:
        if self.has_file(index):
            return super().decode(index, needed)
        return decode(self.content(index), self.box(index), needed, self.paths[index])


def replaced_files(rows: Sequence[Row]) -> list[Row]:
    flags = for_each_image(lambda place: is_replaced(rows[place]), len(rows), "looking for changes")
    return list(compress(rows, flags))


def require_unreplaced(rows: Sequence[Row]) -> None:
    """Else a label would be put on whichever picture now lies at its image's path."""
    if paths := [row.path for row in replaced_files(rows)]:
        raise InputError(
            f"{counted(len(paths), 'file')} changed after the index had taken them: "
            f"{examples(paths)}. Run `index sync` first, so that each label stays on its picture."
        )


def is_index(place: str | os.PathLike) -> bool:
    if is_url(place) or os.path.isfile(Path(place, DATABASE_FILE)):
        return True
    return os.path.isfile(Path(place, FORMAT_1_FILE)) and any(Path(place).glob("model-*/model"))


def read_index(place: str | os.PathLike | Store) -> Images:
    """By id."""
    store = place if isinstance(place, Store) else open_store(place)
    with store.reading() as tables:
        rows = tables.images.listed()
    if not rows:
        raise InputError(f"the index {store.name} is empty.", "`index add` fills it.")
    require_unreplaced(rows)
    return StoredImages.of(store, rows)
