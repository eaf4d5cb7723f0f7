"""What the layouts with a file for each photo share: finding those files, and their photos."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path

from metric_learning.readers.layouts import folders
from metric_learning.readers.layouts.parts import PART_NAMES
from metric_learning.readers.layouts.reading import Parts, Reading
from metric_learning.readers.layouts.tools import boxes

_FILES_TRIED = 20
_PHOTO_FOLDERS = ("jpegimages", "images")
_ANNOTATION_FOLDERS = ("annotations", "labels")
PhotoOf = Callable[[Path, str], str]
"""From an annotation file and the name that it gives its photo, the photo's path."""


def first_recognised(files: Iterable[str | Path], recognises: Callable[[Path], bool]) -> list[Path]:
    """Several are tried, so that a stray file does not hide the layout."""
    for _, file in zip(range(_FILES_TRIED), map(Path, files), strict=False):
        if recognises(file):
            return [file]
    return []


def in_usual_places(folder: Path, suffix: str) -> list[Path]:
    places = [folder, *folders.named_folders(folder, *PART_NAMES)]
    inner = (*_ANNOTATION_FOLDERS, *_PHOTO_FOLDERS)
    places += [each for place in places for each in folders.named_folders(place, *inner)]
    return [file for place in places for file in folders.files_ending(place, suffix)]


def at_any_depth(folder: Path, suffix: str, reading: Reading) -> list[str]:
    return [file for file in folders.listing(folder, reading) if file.lower().endswith(suffix)]


def read(
    parts: Mapping[str, list[str]],
    add_objects: Callable[[boxes.Objects, Path, PhotoOf, Reading], None],
    source: Path,
    reading: Reading,
) -> Parts:
    near = cache(lambda folder: _photos_near(folder, reading))

    def photo_of(file: Path, written: str) -> str:
        # The written name goes stale when photos are renamed, so the file's own name comes first.
        name, photos = Path(written.strip().replace("\\", "/") or file.stem), near(file.parent)
        keys = [name.name] * (name.stem == file.stem) + [file.stem, name.name, name.stem]
        if photo := next(filter(None, map(photos.get, keys)), None):
            return photo
        root = reading.image_root or file.parent
        return os.path.normpath(root / (name if os.path.isfile(root / name) else name.name))

    found = {part: boxes.Objects() for part in parts}
    for part, files in parts.items():
        for file in files:
            add_objects(found[part], Path(file), photo_of, reading)
    return boxes.as_parts(found, source, reading)


def _photos_near(folder: Path, reading: Reading) -> dict[str, str]:
    """The photos that the files of this folder may mean, by name, with and without the suffix."""
    places = [folder, *folders.named_folders(folder, *_PHOTO_FOLDERS)]
    if os.path.basename(os.path.abspath(folder)).lower() in _ANNOTATION_FOLDERS:
        above = Path(os.path.normpath(folder / os.pardir))
        places += [*folders.named_folders(above, *_PHOTO_FOLDERS), above]
    elif folder.parent.name.lower() in _ANNOTATION_FOLDERS:
        twins = folders.named_folders(folder.parent.parent, *_PHOTO_FOLDERS)
        places += [twin / folder.name for twin in twins if os.path.isdir(twin / folder.name)]
    places = [reading.image_root] if reading.image_root else places
    found = (entry for place in reversed(places) for entry in folders.entries(place))
    photos = (entry for entry in found if folders.is_image(entry.name))
    return {key: e.path for e in photos for key in (os.path.splitext(e.name)[0], e.name)}
