"""Vectors with what is known of their images, and the `.npz` file that holds them."""

import zipfile
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from metric_learning.atomic import replacing
from metric_learning.errors import InputError

FORMAT_VERSION = 1
COLUMNS = ("labels", "paths", "identities", "groups", "categories")
NO_LABEL = ""


@dataclass(frozen=True, eq=False)
class Embeddings:
    """N vectors. Each column is None or N strings; any sequence is accepted and converted."""

    vectors: np.ndarray
    labels: Any = None
    paths: Any = None
    identities: Any = None
    """Equal for the same picture, which is never its own answer."""
    groups: Any = None
    """A gallery image of the query's group is no answer. An empty string is no group."""
    categories: Any = None
    model: str | None = None
    """The fingerprint of the model that made the vectors, where it is known."""
    boxes: Any = None
    """None, or N x 4: left, top, right, bottom; -1 for a whole image. Fifth, any angle."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "vectors", _checked_vectors(self.vectors))
        for name in COLUMNS:
            if (column := getattr(self, name)) is not None:
                object.__setattr__(self, name, _as_text(name, column, len(self)))
        if self.boxes is not None:
            object.__setattr__(self, "boxes", _checked_boxes(self.boxes, len(self)))

    def __len__(self) -> int:
        return len(self.vectors)

    def columns(self) -> dict[str, np.ndarray]:
        return {name: x for name in (*COLUMNS, "boxes") if (x := getattr(self, name)) is not None}

    def box(self, row: int) -> tuple[int, ...] | None:
        if self.boxes is None or (self.boxes[row, :4] == -1).all():
            return None
        box = tuple(self.boxes[row].tolist())
        return box if any(box[4:]) else box[:4]

    def boxed_paths(self) -> np.ndarray:
        """The paths, each with its box, since two boxes of one photo are two images."""
        if self.boxes is None:
            return self.paths
        return np.array([self.boxed_path(row) for row in range(len(self))], str)

    def boxed_path(self, row: int) -> str:
        path, box = str(self.paths[row]), self.box(row)
        return f"{path} {list(box)}" if path and box else path

    def take(self, rows: np.ndarray) -> "Embeddings":
        columns: dict[str, Any] = {name: column[rows] for name, column in self.columns().items()}
        return replace(self, vectors=self.vectors[rows], **columns)


def _checked_vectors(given: Any) -> np.ndarray:
    vectors = np.asarray(given)
    if vectors.ndim != 2 or vectors.shape[1] == 0 or vectors.dtype.kind not in "fiub":
        raise InputError(
            f"the embeddings must be N x D numbers, not {vectors.dtype} of shape {vectors.shape}."
        )
    with np.errstate(over="ignore"):
        vectors = np.ascontiguousarray(vectors, np.float32)
    broken = np.flatnonzero(~np.isfinite(vectors).all(axis=1))
    if len(broken):
        raise InputError(
            f"{len(broken)} of the embeddings hold NaN or infinity, the first in row {broken[0]}. "
            "Embed them again with a model that has not diverged."
        )
    return vectors


def _checked_boxes(given: Any, count: int) -> np.ndarray:
    boxes = np.asarray(given)
    if boxes.shape not in ((count, 4), (count, 5)) or boxes.dtype.kind not in "iu":
        raise InputError(
            f"boxes must be {count} x 4 integers, not {boxes.dtype} of shape {boxes.shape}."
        )
    return boxes.astype(np.int32)


def _as_text(name: str, given: Any, count: int) -> np.ndarray:
    column = np.asarray(given)
    if column.shape not in ((count,), (count, 1)):
        raise InputError(
            f"{name} has shape {column.shape} for {count} embeddings. Give one for each."
        )
    column = column.reshape(count)
    if column.dtype.kind == "f" and count:
        if not (np.isfinite(column) & (column == np.round(column))).all():
            raise InputError(f"{name} must be strings or whole numbers, and some are neither.")
        column = column.astype(np.int64)
    if column.dtype.kind == "S":
        return np.char.decode(column, "utf-8", "surrogateescape")
    return column.astype(str, copy=False)


def unit_length(vectors: np.ndarray) -> np.ndarray:
    """The rows scaled to length 1, without a copy if they already are. Zero rows stay zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    if (np.abs(lengths - 1) < 1e-6).all():
        return vectors
    lengths[lengths == 0] = 1
    return np.divide(vectors, lengths[:, None], out=np.empty_like(vectors), casting="same_kind")


def load_embeddings(path: str | Path) -> Embeddings:
    try:
        return _from_arrays(_read_arrays(path))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read_arrays(path: str | Path) -> dict[str, np.ndarray]:
    fix = "Write it with `embed`, or numpy.savez(path, embeddings=..., labels=...)."
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            if "embeddings" not in archive:
                raise InputError(f"no array `embeddings` among {list(archive)}. {fix}")
            known: tuple[str, ...] = ("embeddings", "format_version", "model", *COLUMNS)
            # Others' files may hold boxes in a layout of their own, and no version.
            known += ("boxes",) * ("format_version" in archive)
            return {name: _read_array(archive, name) for name in known if name in archive}
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}. Check the path.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise InputError(f"not a whole .npz file. {fix}") from None


def _read_array(archive: Any, name: str) -> np.ndarray:
    try:
        return archive[name]
    except (OverflowError, MemoryError):
        raise InputError(
            f"`{name}` claims more rows than memory can hold. If that is wrong, write it again."
        ) from None
    except ValueError as error:
        raise InputError(
            f"`{name}` cannot be read ({error}). Save it as a plain array of numbers or "
            "strings, for example with .astype(str); pickled objects are never loaded."
        ) from None


def _from_arrays(arrays: dict[str, Any]) -> Embeddings:
    version = str(arrays.pop("format_version", FORMAT_VERSION))
    if not version.isdecimal() or int(version) > FORMAT_VERSION:
        raise InputError(f"format {version} is from a later release. Upgrade to read it.")
    model = str(arrays.pop("model", "")) or None
    embeddings = Embeddings(arrays.pop("embeddings"), **arrays, model=model)
    if embeddings.labels is not None and (embeddings.labels == NO_LABEL).all():
        return replace(embeddings, labels=None)
    return embeddings


def save_embeddings(path: str | Path, embeddings: Embeddings) -> None:
    """Writes exactly to `path`, whole or not at all. Missing labels are stored as empty ones."""
    arrays: dict[str, Any] = {
        "embeddings": embeddings.vectors,
        "labels": np.full(len(embeddings), NO_LABEL),
        **embeddings.columns(),
        "model": embeddings.model or "",
        "format_version": FORMAT_VERSION,
    }
    with replacing(Path(path)) as file:
        np.savez(file, **arrays)
