"""The one record that every layout becomes."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from numpy.typing import ArrayLike

from metric_learning.errors import InputError
from metric_learning.messages import counted, examples
from metric_learning.readers.images import Images
from metric_learning.readers.labels import (
    ignoring,
    label_array,
    spelling_notes,
    warn_of_catch_all,
    with_classes,
)

__all__ = ["Dataset", "Images", "Retrieval", "label_array"]


@dataclass(frozen=True)
class Retrieval:
    """Queries, and where their answers are sought: without a gallery, among the other queries."""

    query: Images
    gallery: Images | None = None


@dataclass(frozen=True)
class Dataset:
    """Labelled images, all together or in parts for training, validation and test."""

    layout: str
    train: Images | None = None
    validation: Retrieval | None = None
    test: Retrieval | None = None
    has_parts: bool = True
    """False for images that nobody has split yet, which are held in `train`."""
    remarks: tuple[str, ...] = ()
    """What the reader of the layout left out or assumed."""
    is_benchmark: bool = False
    """A published benchmark, whose parts and answers are to be scored as they are."""

    @classmethod
    def from_paths(
        cls, paths: Iterable[str | os.PathLike], labels: Iterable, *, ignore_label: Iterable = ()
    ) -> "Dataset":
        """Image files, with a label (a word or a number) for each."""
        if isinstance(paths, str | os.PathLike):
            raise InputError("paths is one path. Give a list, with a path for each image.")
        files = [os.fspath(path) for path in paths]
        if not files:
            raise InputError("paths is empty. Give a path for each image.")
        return cls._unsplit("paths", Images(files), labels, ignore_label)

    @classmethod
    def from_arrays(
        cls, images: ArrayLike, labels: Iterable, *, ignore_label: Iterable = ()
    ) -> "Dataset":
        """N x H x W or N x H x W x C pixels (0 to 255, or 0 to 1), with a label for each image."""
        return cls._unsplit("arrays", Images.from_arrays(images), labels, ignore_label)

    @classmethod
    def _unsplit(
        cls, layout: str, images: Images, labels: Iterable, ignored: Iterable
    ) -> "Dataset":
        labelled = replace(images, labels=label_array(labels, len(images)))
        parts, remarks = with_classes(ignoring({"train": labelled}, ignored))
        warn_of_catch_all(parts.values())
        return cls(layout, parts["train"], has_parts=False, remarks=tuple(remarks))

    @classmethod
    def from_parts(
        cls, layout: str, parts: Mapping[str, Images], remarks: Iterable[str] = ()
    ) -> "Dataset":
        """The inverse of `parts`."""

        def retrieval(whole: str, query: str, gallery: str) -> Retrieval | None:
            if query in parts:
                return Retrieval(parts[query], parts[gallery])
            return Retrieval(parts[whole]) if whole in parts else None

        validation = retrieval("validation", "validation_query", "validation_gallery")
        test = retrieval("test", "query", "gallery")
        return cls(layout, parts.get("train"), validation, test, remarks=tuple(remarks))

    def parts(self) -> dict[str, Images]:
        parts = {} if self.train is None else {"train": self.train}
        for name, prefix, held in (
            ("validation", "validation_", self.validation),
            ("test", "", self.test),
        ):
            if held is not None and held.gallery is not None:
                parts |= {f"{prefix}query": held.query, f"{prefix}gallery": held.gallery}
            elif held is not None:
                parts[name] = held.query
        return parts

    def describe(self) -> str:
        sizes = [
            f"{name.replace('_', ' ') + ' ' if self.has_parts else ''}{counted(len(part), 'image')}"
            f" in {counted(len(part.class_sizes), 'class')}"
            for name, part in self.parts().items()
        ]
        return f"{self.layout}: {'; '.join(sizes)}"

    def notes(self) -> list[str]:
        """What a user should know before trusting a score on this data."""
        notes = list(self.remarks)
        trained = {} if self.train is None else self.train.class_sizes
        for name, held in (("validation", self.validation), ("test", self.test)):
            if held and (shared := [label for label in held.query.class_sizes if label in trained]):
                notes.append(
                    f"The training and {name} parts share {counted(len(shared), 'class')} "
                    f"({examples(shared)}). Finding classes seen in training is easier than "
                    "finding new ones, so expect lower scores on new classes."
                )
            if held and self.train and (photos := _shared_photos(self.train, held)):
                notes.append(
                    f"{counted(len(photos), 'photo')} ({examples(photos)}) will be cut for both "
                    f"the training and the {name} part. Boxes of one photo share its light and "
                    "background, so scores may be a little high."
                )
        if alone := [label for label, size in trained.items() if size == 1]:
            notes.append(
                f"Only one image is in {counted(len(alone), 'class')} ({examples(alone)}), so "
                "nothing shows how such a class varies."
            )
        return notes + spelling_notes(self.parts().values())

    def fingerprint(self) -> str:
        """Changes with the files' names, sizes, labels and parts, but not with where they lie."""
        parts = self.parts()
        paths = [path for part in parts.values() for path in part.paths] or [""]
        first, last = min(paths), max(paths)  # what these two share, all share
        start = max(
            n for n in range(len(first) + 1) if first[:n] == last[:n] and first[:n][-1:] in os.sep
        )
        digest = hashlib.sha256()
        for name, part in parts.items():
            labels = [""] * len(part) if part.labels is None else part.labels.tolist()
            for index, (path, label) in enumerate(zip(part.paths, labels, strict=True)):
                if part.arrays is None:
                    picture = f"{path[start:]}\0{_file_size(path)}\0{part.box(index)}"
                else:
                    picture = part.identity(index)
                digest.update(f"{name}\0{picture}\0{label}\n".encode(errors="surrogateescape"))
        return digest.hexdigest()[:32]


def _shared_photos(train: Images, held: Retrieval) -> list[str]:
    if train.boxes is None:
        return []
    return sorted(set(train.paths) & {*held.query.paths, *(held.gallery or held.query).paths})


def _file_size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except (OSError, ValueError):
        return -1
