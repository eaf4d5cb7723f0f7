"""Cars196 in its three usual downloads, each split by class as is usual for retrieval."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from metric_learning.errors import InputError
from metric_learning.messages import quoted
from metric_learning.readers.images import Images, joined
from metric_learning.readers.layouts import text
from metric_learning.readers.layouts.benchmarks import benchmark
from metric_learning.readers.layouts.folders import existing, read_folder
from metric_learning.readers.layouts.locate import located
from metric_learning.readers.layouts.reading import Parts, Reading

_MAX_BYTES = 64 << 20
_DEVKITS = ("", "devkit/", "car_devkit/", "car_devkit/devkit/")
_ANNOTATIONS = {"cars_train": "cars_train_annos.mat", "cars_test": "cars_test_annos_withlabels.mat"}


def find(folder: Path, reading: Reading) -> list[Path]:
    return existing(
        folder, "cars_annos.mat", *(kit + "cars_train_annos.mat" for kit in _DEVKITS)
    ) or _class_names(folder)


def read(folder: Path, reading: Reading) -> Parts:
    root = reading.image_root or folder
    has_halves = bool(existing(root, *_ANNOTATIONS)) and not existing(root, "car_ims")
    if existing(folder, "cars_annos.mat") and not has_halves:
        images = _annotated(folder / "cars_annos.mat", "relative_im_path", root, reading)
    elif names := _class_names(folder):
        images = _by_folder(root, names[0], reading)
    else:
        images = joined([_half(folder, root / half, reading) for half in _ANNOTATIONS])
    return benchmark.halves(images, 98)


def _inmost(folder: Path, name: str) -> Path:
    """Kaggle wraps each folder in another of the same name."""
    for _ in range(2):
        folder = folder / name if os.path.isdir(folder / name) else folder
    return folder


def _half(folder: Path, images: Path, reading: Reading) -> Images:
    name = _ANNOTATIONS[images.name]
    files = existing(folder, *(kit + name for kit in _DEVKITS))
    if not files:
        raise InputError(
            f"{folder} is Cars196, but lacks {name}, which holds the labels of {images.name}/. "
            "Put it there or in devkit/. (cars_annos.mat names the images of car_ims/ only.)"
        )
    return _annotated(files[0], "fname", _inmost(images, images.name), reading)


def _annotated(file: Path, field: str, root: Path, reading: Reading) -> Images:
    from scipy.io import loadmat  # slow to import

    with text.within_limit(file, _MAX_BYTES):
        try:
            annotations = loadmat(file, variable_names=["annotations"])["annotations"].ravel()
            names = [str(entry[field].item()) for entry in annotations]
            labels = [str(int(entry["class"].item())) for entry in annotations]
        except Exception as error:  # SciPy raises many types for a damaged file
            raise InputError(
                f"{file} cannot be read ({error}). It needs `annotations`, with the fields "
                f"`{field}` and `class`."
            ) from None
    root = root / "car_ims" if existing(root, "car_ims/car_ims") else root
    return Images(located(names, file, replace(reading, image_root=root)), np.array(labels))


def _class_names(folder: Path) -> list[Path]:
    """The download in class folders: names.csv beside car_data/, which --data may name itself."""
    top = Path(os.path.abspath(folder))
    while top.name == "car_data" and not existing(top, "names.csv"):
        top = top.parent
    is_it = existing(top, "car_data") and existing(_inmost(folder, "car_data"), "train")
    return existing(top, "names.csv") if is_it else []


def _by_folder(root: Path, names: Path, reading: Reading) -> Images:
    def plain(name: str) -> str:  # the folder of "Ram C/V" is "Ram C-V"
        return re.sub(r"[\W_]", "", name).lower()

    listed = filter(None, map(plain, text.lines(names, reading)))
    numbers = {name: str(number) for number, name in enumerate(listed, 1)}
    inner, labelled = _inmost(root, "car_data"), replace(reading, labelled=True)
    images = joined([read_folder(inner / half, labelled) for half in ("train", "test")])
    if unknown := [name for name in images.class_sizes if plain(name) not in numbers]:
        raise InputError(f"{names} has no line for the folder {quoted(unknown[0])}. Add one.")
    labels = [numbers[plain(name)] for name in np.asarray(images.labels).tolist()]
    return replace(images, labels=np.array(labels))
