"""Data that text files list: one list or table, or one for each part."""

from pathlib import Path

from metric_learning.errors import InputError
from metric_learning.readers.dataset import Dataset, Images
from metric_learning.readers.layouts.folders import entries
from metric_learning.readers.layouts.header import find_header
from metric_learning.readers.layouts.lists import read_list
from metric_learning.readers.layouts.parts import assemble, by_part
from metric_learning.readers.layouts.table import Table

_TABLES = (".csv", ".tsv")


def part_files(folder: Path) -> dict[str, Path]:
    """train.txt and its kin; PaddleClas calls it train_list.txt."""
    files = [Path(entry.path) for entry in entries(folder) if entry.is_file()]
    texts = [file for file in files if file.suffix.lower() in (".txt", *_TABLES)]
    return by_part((file.stem.lower().removesuffix("_list"), file) for file in texts)


def tables_in(folder: Path) -> list[Path]:
    """The tables of images that are not named after a part."""

    def lists_images(file: Path) -> bool:
        try:
            header = find_header(file)
            return header is not None and "label" in header.columns(file)
        except InputError:
            return False  # some other table that happens to lie here

    files = [Path(entry.path) for entry in entries(folder) if entry.name.lower().endswith(_TABLES)]
    parts = part_files(folder).values()
    return [file for file in files if file.is_file() and file not in parts and lists_images(file)]


def read_file(file: Path, root: Path, labelled: bool) -> tuple[Images, Table | None, list[str]]:
    """The images in their order, the table if the file is one, and remarks."""
    header = find_header(file)
    # Under the heading "path label" lies a list, whose paths and labels may hold spaces.
    if header and not (
        header.separator == " "
        and header.columns(file) == {"path": 0, "label": 1}
        and len(header.names) == 2
    ):
        table = Table.read(file, header)
        return table.images(root, labelled), table, []
    if file.suffix.lower() not in _TABLES:
        images, remarks = read_list(file, root, labelled)
        return images, None, remarks
    try:
        images, remarks = read_list(file, root, labelled)
        if images.groups is None:  # no more than a path and a label, so nothing can be mistaken
            return images, None, remarks
        fault = ""
    except InputError as error:
        fault = f"\nRead as a plain list: {error}"
    raise InputError(f"{file} has no header with the columns `path` and `label`. Add one.{fault}")


def read_one_file(file: Path, root: Path, labelled: bool = True) -> Dataset:
    images, table, remarks = read_file(file, root, labelled)
    roles = table.roles() if table else {}
    parts = {name: images.take(mask) for name, mask in roles.items()} or {"train": images}
    return assemble("table" if table else "list", parts, file, remarks)


def read_parts(folder: Path, root: Path, labelled: bool) -> tuple[dict[str, Images], list[str]]:
    parts: dict[str, Images] = {}
    remarks, files = [], part_files(folder)
    for name, file in files.items():
        images, table, more = read_file(file, root, labelled)
        roles = table.roles(default=name if len(files) > 1 else None) if table else {}
        parts |= {role: images.take(mask) for role, mask in roles.items()} or {name: images}
        remarks += more
    return parts, remarks
