"""The layouts of lists and tables: one file, a file for each part, or one in each part's folder."""

import os
import re
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

from metric_learning.errors import InputError
from metric_learning.readers.images import Images
from metric_learning.readers.layouts import folders, text
from metric_learning.readers.layouts.parts import PART_NAMES, by_part
from metric_learning.readers.layouts.reading import Parts, Reading
from metric_learning.readers.layouts.tables.header import LINES_SEARCHED, Header, find_header, plain
from metric_learning.readers.layouts.tables.lists import read_list
from metric_learning.readers.layouts.tables.table import Table
from metric_learning.readers.layouts.unused import is_output

_TABLES = (".csv", ".tsv")


def find_table(folder: Path, reading: Reading) -> list[Path]:
    return [file for file in _labelled_tables(folder, reading) if not _part_of(file)]


def read_table(file: Path, reading: Reading) -> Parts:
    images, table = _read_file(file, reading)
    if table is None or not reading.in_parts:
        return {"train": images}
    if reading.labelled:
        table.require_labels()
    return {name: images.take(mask) for name, mask in table.roles().items()} or {"train": images}


def is_list(file: Path, reading: Reading) -> bool:
    return file.suffix.lower() != ".jsonl" and _table_header(file, reading) is None


def find_lists(folder: Path, reading: Reading) -> list[Path]:
    return list(_part_files(folder).values())


def have_labels(files: Iterable[Path], reading: Reading) -> bool:
    """Detection tools also write a train.txt, of bare paths or of paths and their XML files."""
    for file in files:
        with closing(text.lines(file, reading)) as lines:
            top = [line.strip().lower() for line in islice(lines, LINES_SEARCHED)]
        with_more = [line for line in top if re.search(r"[\s,;|]", line)]
        if any(not folders.is_image(line) and not line.endswith(".xml") for line in with_more):
            return True
    return False


def read_lists(folder: Path, reading: Reading) -> Parts:
    parts: Parts = {}
    files = _part_files(folder)
    for name, file in files.items():
        images, table = _read_file(file, reading)
        if table and reading.labelled and name != "test":  # a competition's test has no labels
            table.require_labels()
        masks = table.roles(default=name if len(files) > 1 else None) if table else {}
        parts |= {role: images.take(mask) for role, mask in masks.items()} or {name: images}
    return parts


def find_inner(folder: Path, reading: Reading) -> list[Path]:
    """Roboflow and Hugging Face put a table inside each part's folder."""
    places = folders.named_folders(folder, *PART_NAMES)
    return [file for place in places for file in _labelled_tables(place, reading)]


def read_inner(folder: Path, reading: Reading) -> Parts:
    parts = {}
    places = by_part((inner.name, inner) for inner in folders.named_folders(folder, *PART_NAMES))
    for name, place in places.items():
        tables = _labelled_tables(place, reading)
        if len(tables) > 1:
            raise InputError(f"{tables[0]} and {tables[1]} both label {place}. Move one away.")
        if tables:
            root = reading.image_root
            root = root / place.name if root and (root / place.name).is_dir() else root
            parts[name] = _read_file(tables[0], replace(reading, image_root=root))[0]
        elif folders.holds_images(place) and reading.in_parts:
            reading.leave_out("part that has no table of labels", [str(place)])
        elif folders.holds_images(place):
            parts[name] = Images(folders.image_files(place, reading))
    return parts


def _part_of(file: Path) -> str:
    """PaddleClas calls its train.txt train_list.txt."""
    return PART_NAMES.get(file.stem.lower().removesuffix("_list"), "")


def _part_files(folder: Path) -> dict[str, Path]:
    return by_part((_part_of(x), x) for x in folders.files_ending(folder, ".txt", *_TABLES))


def _labelled_tables(folder: Path, reading: Reading) -> list[Path]:
    """A table that has images but cannot be used is passed over, which later stops the command."""
    found = []
    for file in folders.files_ending(folder, *_TABLES, "metadata.jsonl"):
        try:
            if not is_output(file) and _has_labels(file, replace(reading, remarks=[], used=set())):
                found.append(file)
        except InputError as error:
            reading.passed_over[os.path.abspath(file)] = str(error).splitlines()[0]
    return found


def _has_labels(file: Path, reading: Reading) -> bool:
    if file.suffix.lower() == ".jsonl":
        Table.of_json_lines(file, reading).require_labels()
        return True
    if (header := find_header(file, reading)) is None:
        return False
    labels = [plain(header.names[place]) for place in header.candidates("label", reading)]
    if not labels:  # it may have a column for each class
        Table.read(header, reading).require_labels()
    elif labels == ["id"] and len(header.names) > 2 and not reading.label_column:
        raise InputError(f"{file}: `id` may only number the rows. Give --label_column.")
    return True


def _table_header(file: Path, reading: Reading) -> Header | None:
    """None for a list. Under "path label" lies one too, whose fields may hold spaces."""
    header = find_header(file, reading)
    if header is None or reading.path_column or reading.label_column:
        return header
    is_pair = header.separator == " " and len(header.names) == 2
    return None if is_pair and header.candidates("path", reading) == [0] else header


def _read_file(file: Path, reading: Reading) -> tuple[Images, Table | None]:
    """The images in their order, and the table if the file is one."""
    if file.suffix.lower() == ".jsonl":
        table = Table.of_json_lines(file, reading)
        return table.images(reading), table
    if header := _table_header(file, reading):
        table = Table.read(header, reading)
        return table.images(reading), table
    if reading.path_column or reading.label_column:
        column = f"column `{reading.path_column}`" if reading.path_column else "`path` column"
        raise InputError(
            f"{file} has no header with a {column}. --path_column and --label_column name "
            "columns of a table's header."
        )
    if file.suffix.lower() not in _TABLES:
        return read_list(file, reading), None
    try:
        images = read_list(file, reading)
        if images.groups is None:  # no more than a path and a label, so nothing can be mistaken
            return images, None
        fault = ""
    except InputError as error:
        fault = f"\nRead as a plain list: {error}"
    raise InputError(
        f"{file} has no header with the columns `path` and `label`. Add one, or name its own with "
        f"--path_column and --label_column.{fault}"
    )
