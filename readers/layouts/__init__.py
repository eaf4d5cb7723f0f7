"""Recognises how a data set is laid out, and reads it."""

import os
from pathlib import Path

import numpy as np

from metric_learning.readers.dataset import Dataset, Images
from metric_learning.readers.decode import EXTENSIONS
from metric_learning.readers.images import joined


def _list(path: Path, root: Path) -> Images:
    rows = [line.rsplit(None, 1) for line in path.read_text().splitlines() if line.strip()]
    return Images([os.path.join(root, r[0]) for r in rows], np.array([r[1] for r in rows]))


def read_dataset(path: str | Path, image_root: Path | None = None) -> Dataset:
    path = Path(path)
    if path.is_file():
        return Dataset("list", _list(path, image_root or path.parent), has_parts=False)
    names = [n for n in ("train", "test", "query", "gallery") if (path / f"{n}.txt").exists()]
    if names:
        parts = {n: _list(path / f"{n}.txt", image_root or path) for n in names}
        return Dataset.from_parts("lists", parts)
    files = sorted(f for f in path.rglob("*") if f.suffix.lower() in EXTENSIONS)
    labels = np.array([str(f.parent.relative_to(path)) for f in files])
    return Dataset("class folders", Images([str(f) for f in files], labels), has_parts=False)


def read_images(path: str | Path, image_root: Path | None = None) -> Images:
    return joined(list(read_dataset(path, image_root).parts().values()))
