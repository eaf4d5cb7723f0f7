"""A table inside each part's folder, as Roboflow and Hugging Face's image folders have it."""

from dataclasses import replace
from pathlib import Path

from metric_learning.errors import InputError
from metric_learning.readers.images import Images
from metric_learning.readers.layouts import folders
from metric_learning.readers.layouts.parts import PART_NAMES, by_part
from metric_learning.readers.layouts.reading import Parts, Reading
from metric_learning.readers.layouts.tables import listed


def find(folder: Path, reading: Reading) -> list[Path]:
    places = folders.named_folders(folder, *PART_NAMES)
    return [file for place in places for file in listed.labelled_tables(place, reading)]


def read(folder: Path, reading: Reading) -> Parts:
    parts = {}
    places = by_part((inner.name, inner) for inner in folders.named_folders(folder, *PART_NAMES))
    for name, place in places.items():
        tables = listed.labelled_tables(place, reading)
        if len(tables) > 1:
            raise InputError(f"{tables[0]} and {tables[1]} both label {place}. Move one away.")
        if tables:
            root = reading.image_root
            root = root / place.name if root and (root / place.name).is_dir() else root
            parts[name] = listed.read_file(tables[0], replace(reading, image_root=root))[0]
        elif not folders.holds_images(place):
            continue
        elif reading.in_parts:
            reading.remark(f"Left out {place}, which has no table of labels as the others have.")
        else:
            parts[name] = Images(folders.image_files(place, reading))
    return parts
