"""Tables with `path` and `label`, and the further columns of Open Metric Learning."""

import csv
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np

from metric_learning.errors import InputError
from metric_learning.readers.images import WHOLE, Images
from metric_learning.readers.layouts import text
from metric_learning.readers.layouts.header import BOX, Header
from metric_learning.readers.layouts.parts import PART_NAMES
from metric_learning.readers.wording import examples, quoted

Meaning = TypeVar("Meaning")
_TRUTH = dict.fromkeys(("true", "1", "1.0", "yes", "y", "t"), True) | dict.fromkeys(
    ("false", "0", "0.0", "no", "n", "f", "", "nan", "none", "na"), False
)


@dataclass(frozen=True)
class Table:
    file: Path
    header: Header
    columns: dict[str, list[str]]
    rows: list[int]
    """The line of each entry."""
    attributes: list[dict[str, str]]

    @classmethod
    def read(cls, file: Path, header: Header) -> "Table":
        places = header.columns(file)
        table = cls(file, header, {name: [] for name in places}, [], [])
        wanted = [(table.columns[name], place) for name, place in places.items()]
        used = [places.get(name) for name in ("path", "label", *BOX)]
        others = [(name, i) for i, name in enumerate(header.names) if name and i not in used]
        body = (line.strip(" \n") + "\n" for line in islice(text.lines(file), header.line, None))
        reader = csv.reader(body, delimiter=header.separator, skipinitialspace=True, strict=True)
        width, number = len(header.names), header.line + 1
        try:
            for cells in reader:
                if "".join(cells[width:]).strip():
                    raise InputError(
                        f"{file}, line {number}: {len(cells)} fields, but the header has {width}. "
                        f"Put double quotes around a value that holds {header.separator!r}."
                    )
                cells += [""] * (width - len(cells))
                path = cells[places["path"]].strip()
                comment = cells[0].startswith("# ") and not "".join(cells[1:]).strip()
                if path != header.names[places["path"]] and "".join(cells).strip() and not comment:
                    table.rows.append(number)
                    for column, place in wanted:
                        column.append(cells[place].strip())
                    table.attributes.append(
                        {name: value for name, i in others if (value := cells[i].strip())}
                    )
                number = header.line + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{file}, line {number}: {error}. Check its double quotes.") from None
        if not table.rows:
            raise InputError(f"{file} has a header but no rows. Add a row for each image.")
        return table

    def images(self, root: Path, labelled: bool) -> Images:
        """Every row, in its order."""
        names = self.columns["path"]
        if "" in names:
            raise self._fault(names.index(""), "the path is empty. Fill it in, or remove the row.")
        if labelled and "label" not in self.columns:
            raise InputError(
                f"{self.file}, line {self.header.line}: no column is named `label`. The columns "
                f"are {examples(self.header.names, 12)}; rename the one that holds the classes."
            )
        labels = self.columns.get("label", [""])
        sequences = self._text("sequence")
        if sequences is not None and (blank := sequences == "").any():
            lines = np.array([f"{self.file.name}:{row}" for row in self.rows])
            sequences = np.where(blank, lines, sequences)  # each is a sequence of its own
        return Images(
            text.located(names, root),
            text.label_column(labels, self.file, self.rows, labelled),
            groups=sequences,
            categories=self._text("category"),
            boxes=self._boxes(),
            listed_in=str(self.file),
            rows=np.array(self.rows),
            attributes=np.array(self.attributes) if any(self.attributes) else None,
        )

    def roles(self, default: str | None = None) -> dict[str, np.ndarray]:
        """A mask of the rows in each part; none when the table does not speak of parts."""
        flags = [name for name in ("is_query", "is_gallery") if name in self.columns]
        if len(flags) == 1:
            raise InputError(f"{self.file}: give both of the columns is_query and is_gallery.")
        if flags:
            query, gallery = (self._meanings(name, _TRUTH, "True or False") for name in flags)
        if "split" in self.columns and default is None:
            split = self._meanings("split", PART_NAMES, "train, validation, test, query or gallery")
        elif flags:
            split = (
                np.full(len(self.rows), default)
                if default
                else np.where(query | gallery, "test", "train")
            )
        else:
            return {}
        roles = {str(name): split == name for name in np.unique(split)}
        if not flags:
            return roles
        if default is None and "validation" in roles and roles.keys() <= {"train", "validation"}:
            roles["test"] = roles.pop("validation")  # Open Metric Learning's name for its test
        for name, prefix in (("validation", "validation_"), ("test", "")):
            held = roles.get(name)
            if held is None or (query & gallery)[held].all():
                continue
            if (idle := held & ~query & ~gallery).any():
                cause = "neither is_query nor is_gallery is True. Set one, or remove the row."
                raise self._fault(int(idle.argmax()), cause)
            del roles[name]
            roles |= {f"{prefix}query": held & query, f"{prefix}gallery": held & gallery}
        return {name: mask for name, mask in roles.items() if mask.any()}

    def _text(self, column: str) -> np.ndarray | None:
        values = self.columns.get(column, [])
        return text.text_column(values, self.file, self.rows, column) if any(values) else None

    def _meanings(self, column: str, known: Mapping[str, Meaning], choices: str) -> np.ndarray:
        values = self.columns[column]
        for value in dict.fromkeys(values):
            if value.lower() not in known:
                raise self._fault(
                    values.index(value), f"{column} is {quoted(value)}. Give {choices}."
                )
        return np.array([known[value.lower()] for value in values])

    def _boxes(self) -> np.ndarray | None:
        absent = [name for name in BOX if name not in self.columns]
        if len(absent) == len(BOX):
            return None
        if absent:
            raise InputError(f"{self.file}: a box needs the column {' and '.join(absent)} too.")
        boxes = np.full((len(self.rows), 4), WHOLE, np.int32)
        for index, cells in enumerate(zip(*(self.columns[name] for name in BOX), strict=True)):
            if any(cell.lower() not in ("", "nan") for cell in cells):
                boxes[index] = self._box(index, cells)
        return boxes

    def _box(self, index: int, cells: tuple[str, ...]) -> tuple[int, ...]:
        try:
            left, top, right, bottom = [_number(cell) for cell in cells]
        except ValueError:
            mend = "Give four plain numbers, such as 1200 or 35.5, or none."
        else:
            if left >= right or top >= bottom:
                mend = "It needs x_1 < x_2 and y_1 < y_2: two corners, not a corner and a size."
            elif right <= 1 and bottom <= 1:
                mend = "Give it in pixels, not as shares of the image."
            else:
                return math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)
        written = ", ".join(f"{name} {quoted(cell)}" for name, cell in zip(BOX, cells, strict=True))
        raise self._fault(index, f"the box is {written}. {mend}")

    def _fault(self, index: int, cause: str) -> InputError:
        return InputError(f"{self.file}, line {self.rows[index]}: {cause}")


def _number(cell: str) -> float:
    """40,5 has a decimal comma. 1,200 could be either of two numbers, and is refused."""
    value = float(re.sub(r",(?!\d{3}$)", ".", cell) if "," in cell else cell)
    if not abs(value) < 2**30:
        raise ValueError(cell)
    return value
