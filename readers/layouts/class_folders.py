"""Class folders: each image is labelled with the path of its folder."""

from pathlib import Path

from metric_learning.readers.layouts import folders
from metric_learning.readers.layouts.reading import Parts, Reading


def find(folder: Path, reading: Reading) -> list[Path]:
    return [folder] if folders.holds_images(folder) else []


def read(folder: Path, reading: Reading) -> Parts:
    return {"train": folders.read_folder(folder, reading)}
