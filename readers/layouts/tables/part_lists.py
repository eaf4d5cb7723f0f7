"""A list or a table for each part: train.txt and its kin."""

import os
import re
from collections.abc import Iterable
from contextlib import closing
from itertools import islice
from pathlib import Path

from metric_learning.errors import InputError
from metric_learning.readers.layouts import folders, text
from metric_learning.readers.layouts.parts import by_part
from metric_learning.readers.layouts.reading import Parts, Reading
from metric_learning.readers.layouts.split_folders import part_folders
from metric_learning.readers.layouts.tables import listed
from metric_learning.readers.layouts.tables.roles import roles


def _part_files(folder: Path) -> dict[str, Path]:
    files = folders.files_ending(folder, ".txt", *listed.TABLES)
    return by_part((listed.part_of(file) or "", file) for file in files)


def find(folder: Path, reading: Reading) -> list[Path]:
    return list(_part_files(folder).values())


def have_labels(files: Iterable[Path], reading: Reading) -> bool:
    """Detection tools also write a train.txt, of bare paths or of paths and their XML files."""
    for file in files:
        with closing(text.lines(file, reading)) as lines:
            top = [line.strip().lower() for line in islice(lines, 100)]
        with_more = [line for line in top if re.search(r"[\s,;|]", line)]
        if any(not folders.is_image(line) and not line.endswith(".xml") for line in with_more):
            return True
    return False


def read(folder: Path, reading: Reading) -> Parts:
    parts: Parts = {}
    files = _part_files(folder)
    for name, file in files.items():
        images, table = listed.read_file(file, reading)
        if table and reading.labelled and name != "test":  # a competition's test has no labels
            table.require_labels()
        masks = roles(table, default=name if len(files) > 1 else None) if table else {}
        parts |= {role: images.take(mask) for role, mask in masks.items()} or {name: images}
    if reading.image_root in (None, folder):
        _check_against_folders(folder, list(files.values()), parts)
    return parts


def _check_against_folders(folder: Path, lists: list[Path], parts: Parts) -> None:
    """Lists beside split folders may describe those folders, but not other images."""
    split = part_folders(folder).values()
    inside = tuple(os.path.join(os.path.abspath(each), "") for each in split)
    paths = (path for part in parts.values() for path in part.paths)
    if inside and not any(os.path.abspath(path).startswith(inside) for path in paths):
        raise InputError(
            f"{folder} fits more than one layout: lists ({', '.join(f.name for f in lists)}) and "
            f"split folders ({', '.join(f'{each.name}/' for each in split)}).\n"
            "Move one away, or give --data the one list or table to read. If the lists' paths "
            "start inside those folders, begin each with its folder's name."
        )
