"""Class folders, alone or under train/, test/ and their kin."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from metric_learning.errors import InputError
from metric_learning.readers.decode import EXTENSIONS
from metric_learning.readers.images import Images
from metric_learning.readers.layouts.parts import PART_NAMES, by_part
from metric_learning.readers.wording import counted, examples

MAX_DEPTH = 32
MAX_LINKS = 100
_CLUTTER = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")
_OTHER_PICTURES = (".heic", ".heif", ".jxl", ".jp2", ".svg", ".psd", ".dng", ".cr2", ".nef", ".arw")


def entries(folder: str | Path) -> list[os.DirEntry]:
    """What a file manager shows, by name."""
    try:
        with os.scandir(folder) as found:
            shown = [e for e in found if not e.name.startswith(".") and e.name not in _CLUTTER]
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}.") from None
    return sorted(shown, key=lambda entry: entry.name)


def _walk(top: str) -> Iterator[tuple[str, str]]:
    """Each file, and the path of its folder. Links are followed, unless they lead in a circle."""
    visits: Counter[str] = Counter()

    def under(folder: str, label: str, above: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        real = os.path.realpath(folder)
        if real in above:
            return
        if len(above) > MAX_DEPTH:
            raise InputError(f"{folder} is nested past the limit of {MAX_DEPTH} folders. Move it.")
        visits[real] += 1
        if visits[real] > MAX_LINKS:
            raise InputError(f"Links lead to {real} in over {MAX_LINKS} ways. Remove some.")
        for entry in entries(folder):
            if entry.is_dir():
                inner = unicodedata.normalize("NFC", f"{label}/{entry.name}".lstrip("/"))
                yield from under(entry.path, inner, (*above, real))
            else:
                yield entry.path.removeprefix("./"), label

    return under(top, "", ())


def _is_image(path: str) -> bool:
    return path.lower().endswith(EXTENSIONS)


def holds_images(folder: str | Path) -> bool:
    return any(_is_image(path) for path, _ in _walk(str(folder)))


def holds_classes(folder: str | Path) -> bool:
    return any(entry.is_dir() and holds_images(entry.path) for entry in entries(folder))


def read_folder(folder: Path, labelled: bool) -> tuple[Images, list[str]]:
    """The images at any depth, sorted, each labelled with its folder's path; and remarks."""
    files, remarks = sorted(_walk(str(folder))), []
    if others := [path for path, _ in files if path.lower().endswith(_OTHER_PICTURES)]:
        remarks.append(
            f"Left out {counted(len(others), 'picture')} in a format that cannot be read "
            f"({examples(others)}). Convert such files to JPEG or PNG."
        )
    files = [(path, label) for path, label in files if _is_image(path)]
    if not files:
        raise InputError(" ".join([f"{folder} holds no image ({' '.join(EXTENSIONS)}).", *remarks]))
    loose = [path for path, label in files if not label]
    if len(loose) == len(files):
        if labelled:
            raise InputError(
                f"{folder} holds images, but no class folders. Put each class in a folder of its "
                "own, or give a list or a table with their labels."
            )
        return Images(loose), remarks
    if loose:
        fate = "Left out" if labelled else "There is no label for"
        remarks.append(
            f"{fate} {counted(len(loose), 'image')} in no class folder ({examples(loose)})."
        )
        files = [(path, label) for path, label in files if label or not labelled]
    return Images([path for path, _ in files], np.array([label for _, label in files])), remarks


def part_folders(folder: Path) -> dict[str, Path]:
    """Empty for class folders, even when one of the classes is called "train"."""
    inner = [entry for entry in entries(folder) if entry.is_dir()]
    named = [e for e in inner if e.name.lower() in PART_NAMES and holds_images(e.path)]
    if not named:
        return {}
    others = any(holds_images(entry.path) for entry in inner if entry not in named)
    if others and sum(holds_classes(entry.path) for entry in named) < 2:
        return {}
    return by_part((entry.name, Path(entry.path)) for entry in named)


def read_parts(folder: Path, labelled: bool) -> tuple[dict[str, Images], list[str]]:
    parts, remarks, folders = {}, [], part_folders(folder)
    for name, inner in folders.items():
        parts[name], more = read_folder(inner, labelled)
        remarks += more
    others = [
        entry.name
        for entry in entries(folder)
        if Path(entry.path) not in folders.values()
        and (holds_images(entry.path) if entry.is_dir() else _is_image(entry.name))
    ]
    if others:
        remarks.append(f"Left out what is in no part of {folder}: {examples(others)}.")
    return parts, remarks
