"""Arrays in an .npz file: `images` and `labels`."""

import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from metric_learning.errors import InputError
from metric_learning.messages import examples
from metric_learning.readers.images import Images
from metric_learning.readers.labels import label_array
from metric_learning.readers.layouts.folders import files_ending
from metric_learning.readers.layouts.reading import Parts, Reading

MAX_BYTES = 64 << 30


def find(folder: Path, reading: Reading) -> list[Path]:
    return files_ending(folder, ".npz")


def read(file: Path, reading: Reading) -> Parts:
    return {"train": _read_npz(file, reading.labelled)}


def _read_npz(file: Path, labelled: bool) -> Images:
    wanted = ("images", "labels") if labelled else ("images",)
    try:
        with zipfile.ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > MAX_BYTES:
            raise ValueError(f"unpacked, it is over the limit of {MAX_BYTES >> 30} GB")
        with np.load(file, allow_pickle=False) as stored:
            names = list(stored)
            arrays = {name: stored[name] for name in ("images", "labels") if name in names}
    except Exception as error:  # a damaged archive or header raises many types
        raise InputError(
            f"{file} cannot be read ({error}). Write it with numpy.savez, from arrays of numbers "
            "or of str, not of objects."
        ) from None
    if any(name not in arrays for name in wanted):
        raise InputError(
            f"{file} holds {examples(names, 8) or 'nothing'}, but needs {' and '.join(wanted)}. "
            "Write it with numpy.savez(file, images=..., labels=...)."
        )
    images = Images.from_arrays(arrays["images"], name=str(file))
    if "labels" not in arrays:
        return images
    return replace(images, labels=label_array(arrays["labels"], len(images), f"{file}: labels"))
