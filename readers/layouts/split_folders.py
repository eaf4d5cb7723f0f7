"""Class folders under train/, test/ and their kin."""

import os
from pathlib import Path

from metric_learning.messages import examples
from metric_learning.readers.layouts import folders
from metric_learning.readers.layouts.parts import PART_NAMES, by_part
from metric_learning.readers.layouts.reading import Parts, Reading


def part_folders(folder: Path) -> dict[str, Path]:
    """Empty for class folders, even when one of the classes is called "train"."""
    named = [e for e in folders.named_folders(folder, *PART_NAMES) if folders.holds_images(e)]
    if not named:
        return {}
    others = any(folders.holds_images(e) for e in folders.subfolders(folder) if e not in named)
    if others and sum(map(folders.holds_classes, named)) < 2:
        return {}
    return by_part((inner.name, inner) for inner in named)


def find(folder: Path, reading: Reading) -> list[Path]:
    return list(part_folders(folder).values())


def read(folder: Path, reading: Reading) -> Parts:
    inner = part_folders(folder)
    parts = {name: folders.read_folder(place, reading) for name, place in inner.items()}
    others = [
        entry.name
        for entry in folders.entries(folder)
        if Path(entry.path) not in inner.values()
        and (folders.holds_images(entry) if os.path.isdir(entry) else folders.is_image(entry.name))
    ]
    if others:
        reading.remark(f"Left out what is in no part of {folder}: {examples(others)}.")
    return parts
