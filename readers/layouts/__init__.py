"""Reads a data set in whichever layout it has."""

import logging
import os
from pathlib import Path

from metric_learning.errors import InputError, suggestion
from metric_learning.readers.dataset import Dataset, Images
from metric_learning.readers.decode import EXTENSIONS
from metric_learning.readers.images import each_once
from metric_learning.readers.layouts import folders, listed, recognise
from metric_learning.readers.layouts.npz import read_npz
from metric_learning.readers.layouts.parts import assemble

Place = str | os.PathLike
_CONVERT_FIRST = {
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".numbers"), 'Save the sheet as "CSV UTF-8"'),
    **dict.fromkeys((".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"), "Unpack it"),
    **dict.fromkeys((".json", ".jsonl", ".parquet"), "Write it as CSV, with `path` and `label`"),
    ".npy": "Write numpy.savez(file, images=..., labels=...)",
    ".mat": "For Cars196, find the folder that holds it",
}


def read_dataset(path: Place, image_root: Place | None = None) -> Dataset:
    """Labelled images in the parts that the layout gives them. It never splits."""
    source, root, found = _source(path, image_root)
    if found is not None:
        if found.name == "class folders" and not folders.holds_classes(source):
            raise recognise.fits_none(source, "its images have no labels")
        parts, remarks = _read_parts(source, root, found, labelled=True)
        return assemble(found.name, parts, source, remarks)
    if source.suffix.lower() in EXTENSIONS:
        raise InputError(f"{source} is one image. Give a folder, a list or a table of images.")
    if source.suffix.lower() == ".npz":
        return Dataset("arrays", read_npz(source, labelled=True), has_parts=False)
    return listed.read_one_file(source, root)


def read_images(path: Place, image_root: Place | None = None) -> Images:
    """All the images, labelled or not: a list in its order, a folder in sorted order."""
    source, root, found = _source(path, image_root)
    if found is not None:
        parts, remarks = _read_parts(source, root, found, labelled=False)
        images = each_once(list(parts.values()))
        if found.name == "split folders":
            images = images.take(sorted(range(len(images)), key=images.paths.__getitem__))
    elif source.suffix.lower() in EXTENSIONS:
        return Images([str(source)])
    elif source.suffix.lower() == ".npz":
        return read_npz(source, labelled=False)
    else:
        images, _, remarks = listed.read_file(source, root, labelled=False)
    for remark in remarks:
        logging.getLogger(__name__).warning("%s", remark)
    return images


def _source(path: Place, image_root: Place | None) -> tuple[Path, Path, recognise.Found | None]:
    """The file to read, or the folder with its layout; and where listed paths start."""
    source = _existing(path, "--data")
    found = recognise.recognise(source) if source.is_dir() else None
    if found is not None and found.file is not None:
        source, found = found.file, None
    if found is None and (mend := _CONVERT_FIRST.get(source.suffix.lower())):
        raise InputError(f"{source} is not a list, a table or an .npz file. {mend}, and give that.")
    if image_root is None:
        return source, source if found else source.parent, found
    if found.name.endswith("folders") if found else source.suffix.lower() in (".npz", *EXTENSIONS):
        raise InputError(f"--image_root is for lists and tables, and {source} is neither. Drop it.")
    root = _existing(image_root, "--image_root")
    if not root.is_dir():
        raise InputError(f"--image_root: {root} is a file. Give the folder that paths start from.")
    return source, root, found


def _existing(place: Place, option: str) -> Path:
    path = Path(os.path.expanduser(place))
    if not os.path.exists(path):
        beside = os.listdir(path.parent) if os.access(f"{path.parent}/", os.R_OK) else []
        hint = suggestion(path.name, beside, str(path).removesuffix(path.name))
        raise InputError(f"{option}: {path} does not exist.{hint or ' Check the path.'}")
    return path


def _read_parts(
    folder: Path, root: Path, found: recognise.Found, labelled: bool
) -> tuple[dict[str, Images], list[str]]:
    if found.published is not None:
        return found.published.read(folder, root), []
    if found.name == "lists":
        parts, remarks = listed.read_parts(folder, root, labelled)
        if root == folder:
            recognise.check_lists_match_folders(folder, parts)
        return parts, remarks
    if found.name == "split folders":
        return folders.read_parts(folder, labelled)
    images, remarks = folders.read_folder(folder, labelled)
    return {"train": images}, remarks
