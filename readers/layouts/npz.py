"""Arrays in an .npz file: `images` and `labels`."""

import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from metric_learning.errors import InputError
from metric_learning.readers.dataset import Images, label_array
from metric_learning.readers.wording import examples

MAX_BYTES = 64 << 30


def read_npz(file: Path, labelled: bool) -> Images:
    wanted = ("images", "labels") if labelled else ("images",)
    try:
        with zipfile.ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > MAX_BYTES:
            raise ValueError(f"unpacked, it is over the limit of {MAX_BYTES >> 30} GB")
        with np.load(file, allow_pickle=False) as stored:
            names = list(stored)
            arrays = {name: stored[name] for name in ("images", "labels") if name in names}
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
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
