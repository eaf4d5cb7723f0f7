"""One list or table."""

import os
from dataclasses import replace
from pathlib import Path

from metric_learning.errors import InputError
from metric_learning.readers.images import Images
from metric_learning.readers.layouts import folders, text
from metric_learning.readers.layouts.parts import PART_NAMES
from metric_learning.readers.layouts.reading import Parts, Reading
from metric_learning.readers.layouts.tables import json_lines, shop
from metric_learning.readers.layouts.tables.header import Header, find_header, plain
from metric_learning.readers.layouts.tables.lists import read_list
from metric_learning.readers.layouts.tables.roles import roles
from metric_learning.readers.layouts.tables.table import Table
from metric_learning.readers.layouts.unused import is_output

TABLES = (".csv", ".tsv")


def part_of(file: Path) -> str | None:
    """PaddleClas calls its train.txt train_list.txt."""
    return PART_NAMES.get(file.stem.lower().removesuffix("_list"))


def find(folder: Path, reading: Reading) -> list[Path]:
    """The tables of labelled images that are not named after a part."""
    return [file for file in labelled_tables(folder, reading) if not part_of(file)]


def labelled_tables(folder: Path, reading: Reading) -> list[Path]:
    found = []
    for file in folders.files_ending(folder, *TABLES, json_lines.NAME):
        try:
            if is_output(file):
                continue
            _require_labels(file, replace(reading, remarks=[], used=set()))
            found.append(file)
        except InputError as error:  # it may be some other table that happens to lie here
            reading.passed_over[os.path.abspath(file)] = str(error).splitlines()[0]
            if isinstance(error, text.WrongEncodingError):
                reading.remark(f"Not read: {error}")
    return found


def _require_labels(file: Path, reading: Reading) -> None:
    if file.suffix.lower() == ".jsonl":
        return json_lines.read_table(file, reading).require_labels()
    header = find_header(file, reading)
    if header is None:
        raise InputError(f"{file} has no header with a `path`. --path_column names another column.")
    labels = [plain(header.names[place]) for place in header.candidates("label", reading)]
    if not labels:  # it may have a column for each class
        Table.read(header, reading).require_labels()
    elif labels == ["id"] and len(header.names) > 2 and not reading.label_column:
        raise InputError(f"{file}: `id` may only number the rows. Give --label_column.")
    return None


def table_header(file: Path, reading: Reading) -> Header | None:
    """None for a list. Under "path label" lies one too, whose fields may hold spaces."""
    header = find_header(file, reading)
    if header is None or reading.path_column or reading.label_column:
        return header
    is_pair = header.separator == " " and len(header.names) == 2
    return None if is_pair and header.candidates("path", reading) == [0] else header


def read_file(file: Path, reading: Reading) -> tuple[Images, Table | None]:
    """The images in their order, and the table if the file is one."""
    if file.suffix.lower() == ".jsonl":
        table = json_lines.read_table(file, reading)
        return table.images(reading), table
    if header := table_header(file, reading):
        table = Table.read(header, reading)
        table = shop.pictures(table, reading) if shop.recognises(header) else table
        return table.images(reading), table
    if reading.path_column or reading.label_column:
        column = f"column `{reading.path_column}`" if reading.path_column else "`path` column"
        raise InputError(
            f"{file} has no header with a {column}. --path_column and --label_column name "
            "columns of a table's header."
        )
    if file.suffix.lower() not in TABLES:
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


def read(file: Path, reading: Reading) -> Parts:
    images, table = read_file(file, reading)
    if table is None or not reading.in_parts:
        return {"train": images}
    if reading.labelled:
        table.require_labels()
    return {name: images.take(mask) for name, mask in roles(table).items()} or {"train": images}
