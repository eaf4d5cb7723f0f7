"""Market-1501, and the re-identification sets that copy its layout."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from metric_learning.errors import InputError
from metric_learning.readers.images import Images
from metric_learning.readers.layouts import text
from metric_learning.readers.layouts.folders import existing, read_folder
from metric_learning.readers.layouts.reading import Parts, Reading

_FOLDERS = {"train": "bounding_box_train", "query": "query", "gallery": "bounding_box_test"}


def find(folder: Path, reading: Reading) -> list[Path]:
    return existing(folder, _FOLDERS["train"], _FOLDERS["gallery"])


def read(folder: Path, reading: Reading) -> Parts:
    root = reading.image_root or folder
    parts = {name: _part(root / inner, reading) for name, inner in _FOLDERS.items()}
    if reading.labelled and not _has_answers(parts["query"], parts["gallery"]):
        reading.remark(
            f"No query in {root} has an answer. Only the same person from another camera counts, "
            "and the gallery has none: names are <person>_c<camera>. If there is one camera, "
            "number the shots c1, c2, ..., or use class folders."
        )
    return parts


def _part(folder: Path, reading: Reading) -> Images:
    paths, people, cameras = read_folder(folder, replace(reading, labelled=False)).paths, [], []
    for path in paths:
        match = re.match(r"(-?\d+)_c(\d+)", Path(path).name)
        if match is None:
            raise InputError(f"{path}: the name must start <person>_c<camera>, as 0002_c1.jpg.")
        people.append(match[1])
        cameras.append(match[2])
    labels = np.array(people)
    return Images(paths, labels, text.within_label(labels, np.array(cameras))).take(labels != "-1")


def _has_answers(query: Images, gallery: Images) -> bool:
    sightings = {*np.asarray(query.groups).tolist(), *np.asarray(gallery.groups).tolist()}
    people = [sighting.partition("\t")[0] for sighting in sightings]
    shared = query.class_sizes.keys() & gallery.class_sizes.keys()
    return sum(person in shared for person in people) > len(shared)
