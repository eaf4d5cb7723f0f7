"""Finds a table's header: its line, its separator, and the columns that mean something."""

import csv
import re
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from metric_learning.errors import InputError
from metric_learning.readers.layouts import text
from metric_learning.readers.wording import examples

BOX = ("x_1", "y_1", "x_2", "y_2")
_COLUMNS = ("path", "label", "split", "is_query", "is_gallery", "category", "sequence", *BOX)
_OTHER_NAMES = {
    "path": ("imagepath", "imgpath", "filepath", "filename", "file", "imagename", "image", "img"),
    "label": ("labels", "class", "classname", "classid"),
}


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]
    """As they are written."""

    def columns(self, file: Path) -> dict[str, int]:
        """The position of each known column that is there."""
        plain = [_plain(name) for name in self.names]
        found = {}
        for column in _COLUMNS:
            places = [i for i, name in enumerate(plain) if name == _plain(column)] or [
                i for i, name in enumerate(plain) if name in _OTHER_NAMES.get(column, ())
            ]
            if len(places) > 1:
                raise InputError(
                    f"{file}, line {self.line}: {examples([self.names[i] for i in places])} could "
                    f"each be the {column}. Name one column, and only one, `{column}`."
                )
            if places:
                found[column] = places[0]
        return found


def find_header(file: Path) -> Header | None:
    """The first line that names a path and a label; failing that, the last that names a path."""
    with closing(text.lines(file)) as lines:
        top = list(islice(enumerate(lines, 1), 100))
    unlabelled = None
    for number, line in top:
        if re.search(r"\w\.[A-Za-z]", line) and unlabelled:
            break  # the rows have begun
        for separator in (max(",;\t|", key=line.count), " "):
            cells = next(csv.reader([line.rstrip()], delimiter=separator, skipinitialspace=True))
            names = [cell.strip() for cell in cells]
            plain = {_plain(name) for name in names}
            if plain.isdisjoint(("path", *_OTHER_NAMES["path"])):
                continue
            labelled = not plain.isdisjoint(("label", *_OTHER_NAMES["label"]))
            if labelled and (separator != " " or re.fullmatch(r"[\w ]+", line.strip())):
                return Header(number, separator, names)
            if separator != " " and not any("." in name for name in names):
                unlabelled = Header(number, separator, names)
    return unlabelled


def _plain(name: str) -> str:
    return re.sub(r"[\s_#-]", "", name).lower()
