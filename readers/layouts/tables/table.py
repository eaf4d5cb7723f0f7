"""Tables with a path and a label, and perhaps a box, a category, a sequence and other columns."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice

import numpy as np

from metric_learning.errors import InputError
from metric_learning.messages import counted, examples, quoted
from metric_learning.readers.cells import attribute_key, unguarded
from metric_learning.readers.images import Images, box_array, sequences_in
from metric_learning.readers.labels import GROUP_ADVICE
from metric_learning.readers.layouts import documents, geometry, text
from metric_learning.readers.layouts.locate import located
from metric_learning.readers.layouts.reading import Reading
from metric_learning.readers.layouts.tables import one_hot
from metric_learning.readers.layouts.tables.box_columns import BoxColumns, box_like
from metric_learning.readers.layouts.tables.header import Header, plain

MAX_COLUMNS = 4096


@dataclass(frozen=True)
class Table:
    header: Header
    columns: list[list[str]]
    rows: list[int]
    """The line of each entry."""
    path: int
    label: int | None
    """Positions among the columns."""

    @classmethod
    def read(cls, header: Header, reading: Reading) -> "Table":
        paths = header.candidates("path", reading)
        # Roboflow's other columns are classes, whatever they are called.
        of_classes = header.file.name == "_classes.csv" and not reading.label_column
        path = header.only((header.named("filename") or paths) if of_classes else paths, "path")
        assert path is not None  # or it would be no header
        columns, rows = _cells(header, path, reading)
        unlabelled = cls(header, columns, rows, path, None)
        if of_classes and (classes := one_hot.class_columns(columns, path)):
            return unlabelled._labelled_by_ones(classes, reading)
        return cls.of(header, columns, rows, path, reading)

    @classmethod
    def of(
        cls, header: Header, columns: list[list[str]], rows: list[int], path: int, reading: Reading
    ) -> "Table":
        labels = [place for place in header.candidates("label", reading) if place != path]
        if not labels and (classes := one_hot.only_classes(header, columns, path)):
            reading.remark(f"{header.file}: each row is of the class under which it has a 1.")
            return cls(header, columns, rows, path, None)._labelled_by_ones(classes, reading)
        if reading.label_column is None:
            # An id that never repeats numbers the rows.
            numbers = [i for i in header.named("id") if len(set(columns[i])) == len(rows)]
            if numbers and numbers == labels and not reading.labelled:
                name = header.names[numbers[0]]
                reading.remark(
                    f"{header.file}: no {quoted(name)} repeats, so it is not taken as the label. "
                    f"--label_column {name} makes it that."
                )
            labels = [i for i in labels if i not in numbers] or labels * reading.labelled
        return cls(header, columns, rows, path, header.only(labels, "label"))

    def _labelled_by_ones(self, classes: list[int], reading: Reading) -> "Table":
        """With a column of labels in place of the columns of these classes."""
        names, paths = self.header.names, self.columns[self.path]
        ticked = one_hot.ticked({names[i]: self.columns[i] for i in classes}, self.fault)
        for what, is_odd in (("no class", lambda n: n == 0), ("several", lambda n: n > 1)):
            if odd := [x for x, found in zip(paths, ticked, strict=True) if is_odd(len(found))]:
                reading.remark(
                    f"{self.header.file}: no label for {counted(len(odd), 'row')} with a 1 under "
                    f"{what} ({examples(odd)})."
                )
        labels = [found[0] if len(found) == 1 else "" for found in ticked]
        others = sorted(set(range(len(names))) - {self.path, *classes})
        header = replace(self.header, names=["path", "label", *(names[i] for i in others)])
        return Table(header, [paths, labels, *(self.columns[i] for i in others)], self.rows, 0, 1)

    def column(self, name: str) -> list[str]:
        """Empty if the table has none of this name."""
        place = self.header.only(self.header.named(plain(name)), name)
        return [] if place is None else self.columns[place]

    def fault(self, index: int, cause: str) -> InputError:
        return InputError(f"{self.header.file}, line {self.rows[index]}: {cause}")

    def require_labels(self) -> None:
        if self.label is None:
            raise InputError(
                f"{self.header.file}, line {self.header.line}: no column is named `label`. The "
                f"columns are {examples(self.header.names, 12)}; name the one that holds the "
                f"classes with --label_column.\n{GROUP_ADVICE}"
            )

    def images(self, reading: Reading) -> Images:
        """Every row, in its order."""
        file, names, is_own = self.header.file, self.columns[self.path], self.header.is_own
        if "" in names:
            raise self.fault(names.index(""), "the path is empty. Fill it in, or remove the row.")
        labels = [""] if self.label is None else self.columns[self.label]
        regions = [row for row, label in enumerate(labels) if label.startswith('[{"')]
        if regions and not is_own:
            raise self.fault(regions[0], "the label is a list of regions. Export them as COCO.")
        paths, box = located(names, file, reading), BoxColumns.among(self.header)
        if box is None and not is_own:
            self._name_unread_boxes(reading)
        attributes = self._attributes([self.path, self.label, *(box.places if box else ())])
        return Images(
            paths,
            text.label_column(labels, file, self.rows, exact=is_own),
            groups=None if attributes is None else sequences_in(attributes.tolist()),
            categories=self._text("category"),
            boxes=self._boxes(box, paths, reading) if box else None,
            listed_in=str(file),
            rows=np.array(self.rows),
            attributes=attributes,
            taken=self._times(),
        )

    def _boxes(self, columns: BoxColumns, paths: list[str], reading: Reading) -> np.ndarray:
        header = self.header
        boxes, in_shares = columns.read(header, self.columns, paths, self.fault)
        if header.is_own:
            return box_array(boxes)
        for place in set(header.named("angle", "rotation")) - set(columns.places):
            reading.remark(
                f"{header.file}: {quoted(header.names[place])} is kept as an attribute. To rotate "
                "the boxes, give a column `theta`, in radians, clockwise."
            )
        sides = [
            [i for i in header.named(f"image{side}", f"img{side}", side) if i not in columns.places]
            for side in ("width", "height")
        ]
        if in_shares or not all(sides):
            return box_array(boxes)
        widths, heights = (map(documents.number, self.columns[places[0]]) for places in sides)
        sizes = dict(zip(paths, zip(widths, heights, strict=True), strict=True))
        return box_array(geometry.in_upright_photos(boxes, paths, sizes, reading))

    def _text(self, name: str) -> np.ndarray | None:
        values = self.column(name)
        return text.text_column(values, self.header.file, self.rows, name) if any(values) else None

    def _times(self) -> np.ndarray | None:
        """A column `taken` that holds something other than ISO times is only an attribute."""
        try:
            times = [cell and datetime.fromisoformat(cell) for cell in self.column("taken")]
        except ValueError:
            return None
        return np.array([f"{x:%Y-%m-%dT%H:%M:%S}" if x else "" for x in times]) if times else None

    def _attributes(self, used: list[int | None]) -> np.ndarray | None:
        named = zip(self.header.names, self.columns, strict=True)
        others = {
            attribute_key(x): cells for i, (x, cells) in enumerate(named) if x and i not in used
        }
        records = [
            {name: cell for name, cell in zip(others, cells, strict=True) if cell}
            for cells in zip(*others.values(), strict=True)
        ]
        return np.array(records) if any(records) else None

    def _name_unread_boxes(self, reading: Reading) -> None:
        if not (names := box_like(self.header.names)):
            return
        finding = (
            f"{self.header.file}: the columns {examples(names, 8)} look like a box, but are not "
            "understood. A box is four columns: xmin, ymin, xmax, ymax, or x, y, w, h."
        )
        if len(set(self.columns[self.path])) < len(self.rows):  # the rows would become copies
            raise InputError(f"{finding} Rename them, or remove them to use whole photos.")
        reading.remark(f"{finding} Whole photos are used.")


def _cells(header: Header, path: int, reading: Reading) -> tuple[list[list[str]], list[int]]:
    """The columns, and the line of each row."""
    file, width, number = header.file, len(header.names), header.line + 1
    if width > MAX_COLUMNS:
        raise InputError(f"{file} has over the limit of {MAX_COLUMNS:,} columns. Remove some.")
    columns: list[list[str]] = [[] for _ in range(width)]
    rows = []
    lines: Iterator[str] = islice(text.lines(file, reading, exact=header.is_own), header.line, None)
    if not header.is_own:
        lines = (line.strip(" \n") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            if "".join(cells[width:]).strip():
                raise InputError(
                    f"{file}, line {number}: {len(cells)} fields, but the header has {width}. "
                    f"Put double quotes around a value that holds {header.separator!r}."
                )
            cells += [""] * (width - len(cells))
            comment = cells[0].startswith("# ") and not "".join(cells[1:]).strip()
            is_filler = comment or cells[path].strip() == header.names[path]
            if "".join(cells).strip() and (header.is_own or not is_filler):
                rows.append(number)
                for column, cell in zip(columns, cells, strict=False):
                    column.append(unguarded(cell if header.is_own else cell.strip()))
            number = header.line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{file}, line {number}: {error}. Check its double quotes.") from None
    if not rows:
        raise InputError(f"{file} has a header but no rows. Add a row for each image.")
    return columns, rows
