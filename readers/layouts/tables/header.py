"""Finds a table's header: its line, its separator, and the columns that mean something."""

import csv
import re
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from metric_learning.errors import InputError, suggestion
from metric_learning.messages import examples, quoted
from metric_learning.readers.cells import OWN_HEADER
from metric_learning.readers.labels import clean_label
from metric_learning.readers.layouts import documents, text
from metric_learning.readers.layouts.folders import is_image
from metric_learning.readers.layouts.reading import Reading

LINES_SEARCHED = 100  # from the top of a file, for its header
HANDLES = ("handle", "urlhandle")
PICTURE_LINKS = ("imagesrc", "productimageurl")
"""Shopify's columns, under their older and their newer names."""
# Each line of names counts only if the table has none from the lines above it.
_NAMES = {
    "path": (
        "path",
        "imagepath imgpath filepath filename file imagename image img",
        "imagefile imagefilename imgname imgfile fname filenames images photo picture imageid",
        " ".join((*PICTURE_LINKS, "imageurl")),
    ),
    "label": (
        "label",
        "labels class classname classid",
        "labelgroup labelname labelid individualid individual identity personid pid whaleid "
        "turtleid animalid vehicleid productid itemid sku landmarkid hotelid categoryid target "
        "choice id",
        " ".join(HANDLES),
    ),
}


def plain(name: str) -> str:
    return re.sub(r"[\s_#-]", "", clean_label(name)).lower()


def _known(role: str, reading: Reading, lines: int | None) -> set[str]:
    given = getattr(reading, f"{role}_column")
    return {*chain(*map(str.split, _NAMES[role][:lines])), *([plain(given)] if given else [])}


@dataclass(frozen=True)
class Header:
    file: Path
    line: int
    separator: str
    names: list[str]
    """As they are written."""
    is_own: bool = False
    """We wrote the table, so its cells are exact."""

    @property
    def is_shopifys(self) -> bool:
        return bool(self.named(*HANDLES) and self.named(*PICTURE_LINKS)) and not self.is_own

    def named(self, *names: str) -> list[int]:
        return [place for place, name in enumerate(self.names) if plain(name) in names]

    def candidates(self, role: str, reading: Reading) -> list[int]:
        """The columns that have the best claim to be the path, or the label."""
        if (given := getattr(reading, f"{role}_column")) is None:
            if self.is_shopifys:
                return self.named(*(PICTURE_LINKS if role == "path" else HANDLES))
            return next(filter(None, (self.named(*line.split()) for line in _NAMES[role])), [])
        exact = [place for place, name in enumerate(self.names) if name == given]
        if places := exact or self.named(plain(given)):
            return places
        raise InputError(
            f"--{role}_column: {self.file}, line {self.line}, has no column {quoted(given)}. Its "
            f"columns are {examples(self.names, 12)}.{suggestion(given, self.names)}"
        )

    def only(self, places: list[int], role: str) -> int | None:
        if len(places) > 1:
            fix = f"Choose one with --{role}_column" if role in _NAMES else "Keep only one"
            raise InputError(
                f"{self.file}, line {self.line}: {examples([self.names[i] for i in places], 8)} "
                f"could each be the {role}. {fix}."
            )
        return places[0] if places else None


def find_header(file: Path, reading: Reading) -> Header | None:
    """The first line that names a path and a label; failing that, the last that names a path."""
    if documents.ends(file).startswith(OWN_HEADER.encode()):
        with closing(text.lines(file, reading, exact=True)) as lines:
            reader = csv.reader(lines)
            names = next(reader)
            return Header(file, reader.line_num, ",", names, is_own=True)
    with closing(text.lines(file, reading)) as lines:
        top = list(islice(enumerate(lines, 1), LINES_SEARCHED))
    unlabelled = None
    for number, line in top:
        if re.search(r"\w\.[A-Za-z]", line) and unlabelled:
            break  # the rows have begun
        for separator in (max(",;\t|", key=line.count), " "):
            cells = next(csv.reader([line.rstrip()], delimiter=separator, skipinitialspace=True))
            names = [cell.strip() for cell in cells]
            found = {plain(name) for name in names}
            # The rarer names are everyday words, which a title may hold too.
            usual = 2 if separator == " " or len(found - {""}) == 1 else None
            paths, labels = (_known(role, reading, usual) for role in _NAMES)
            if found.isdisjoint(paths) or any(map(is_image, names)):
                continue
            is_words = re.fullmatch(r"[\w ]+", line.strip())
            if found & labels and (separator != " " or is_words):
                return Header(file, number, separator, names)
            if separator != " " and (
                reading.path_column or "." not in line or plain(names[0]) in paths
            ):
                unlabelled = Header(file, number, separator, names)
    return unlabelled
