"""Tables with a path and a label, and perhaps a box, a part and other columns."""

import csv
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np

from metric_learning.errors import InputError
from metric_learning.messages import examples, quoted
from metric_learning.readers import cells
from metric_learning.readers.images import Images, with_attributes
from metric_learning.readers.labels import GROUP_ADVICE, clean_label
from metric_learning.readers.layouts import documents, locate, text
from metric_learning.readers.layouts.parts import PART_NAMES
from metric_learning.readers.layouts.reading import Reading
from metric_learning.readers.layouts.tables import box_columns
from metric_learning.readers.layouts.tables.header import HANDLES, Header, plain

MAX_COLUMNS = 4096
Meaning = TypeVar("Meaning")
_TRUTH = dict.fromkeys(("true", "1", "1.0", "yes", "y", "t"), True) | dict.fromkeys(
    ("false", "0", "0.0", "no", "n", "f", "", "nan", "none", "na"), False
)
_BITS = {"", "0", "1", "0.0", "1.0", "false", "true"}
# Shopify writes these only in a product's first row. The others are of one variant, or long HTML.
_OF_THE_PRODUCT = ("title", "vendor", "type", "productcategory", "tags", "status")


@dataclass(frozen=True)
class Table:
    header: Header
    columns: list[list[str]]
    rows: list[int]
    """The line of each entry."""
    path: int
    label: int | None = None
    """Positions among the columns."""

    @classmethod
    def read(cls, header: Header, reading: Reading) -> "Table":
        paths = header.candidates("path", reading)
        # Roboflow's other columns are classes, whatever they are called.
        of_classes = header.file.name == "_classes.csv" and not reading.label_column
        path = header.only((header.named("filename") or paths) if of_classes else paths, "path")
        assert path is not None  # or it would be no header
        table = cls(header, *_cells(header, path, reading), path)
        if of_classes and (classes := table._columns_of_bits(least_share=0.5)):
            return table._labelled_by_ones(classes, reading)
        table = table._labelled(reading)
        return (table._of_products() if header.is_shopifys else table)._one_name_a_row(reading)

    @classmethod
    def of_json_lines(cls, file: Path, reading: Reading) -> "Table":
        """An object on each line, as in Hugging Face's image folders."""
        rows, records, nested = [], [], dict[str, None]()
        for row, line in enumerate(text.lines(file, reading), 1):
            if not line.strip():
                continue
            record = documents.parse_json(line, file, row)
            if not isinstance(record, dict):
                raise InputError(f"{file}, line {row} is not an object. Give one for each image.")
            for key, value in record.items():
                if isinstance(value, dict | list):
                    nested[key] = None
                    if box_columns.box_like([key, *(value if isinstance(value, dict) else ())]):
                        raise InputError(
                            f"{file}, line {row}: `{key}` holds boxes. Export as COCO."
                        )
            records.append(documents.texts(record))
            rows.append(row)
        reading.leave_out(f"key of {file} that holds lists or objects", list(nested))
        header = Header(file, 1, "", list(dict.fromkeys(key for each in records for key in each)))
        _check_width(header)
        if (path := header.only(header.candidates("path", reading), "path")) is None:
            raise InputError(f"{file} has no key `file_name`. Name the paths' with --path_column.")
        columns = [[record.get(name, "").strip() for record in records] for name in header.names]
        return cls(header, columns, rows, path)._labelled(reading)._one_name_a_row(reading)

    def _labelled(self, reading: Reading) -> "Table":
        header, columns = self.header, self.columns
        labels = [place for place in header.candidates("label", reading) if place != self.path]
        if not labels and not header.named("isquery"):
            classes = self._columns_of_bits(least_share=1)
            others = [i for i, name in enumerate(header.names) if name and plain(name) != "split"]
            if len(classes) == len(others) - 1 > 1:
                reading.remark(f"{header.file}: each row is of the class under which it has a 1.")
                return self._labelled_by_ones(classes, reading)
        labels = [place for place in labels if any(columns[place])] or labels[:1]
        if reading.label_column is None:
            # An id that never repeats only numbers the rows, unless those are a shop's products.
            numbers = [i for i in header.named("id") if len(set(columns[i])) == len(self.rows)]
            if set(labels) - set(numbers):
                labels = [place for place in labels if place not in numbers]
            elif labels and not reading.labelled and not header.named("sku"):
                name, labels = header.names[labels[0]], []
                reading.remark(
                    f"{header.file}: no {quoted(name)} repeats, so it is not taken as the label. "
                    f"--label_column {name} makes it that."
                )
        return replace(self, label=header.only(labels, "label"))

    def _columns_of_bits(self, least_share: float) -> list[int]:
        """Those of whose filled cells at least this share are 0 or 1."""
        bits = ([cell.lower() in _BITS for cell in column if cell] for column in self.columns)
        return [i for i, x in enumerate(bits) if i != self.path and x and np.mean(x) >= least_share]

    def _labelled_by_ones(self, classes: list[int], reading: Reading) -> "Table":
        """With a column of labels in place of a column of 0 and 1 for each class."""
        names, paths = self.header.names, self.columns[self.path]
        ones = np.array([self._meanings(place, _TRUTH, "0 or 1") for place in classes])
        counts = ones.sum(axis=0)
        for what, is_odd in (("no class", counts == 0), ("several classes", counts > 1)):
            odd = [paths[row] for row in np.flatnonzero(is_odd)]
            reading.leave_out(f"label in {self.header.file} of a row with a 1 under {what}", odd)
        labels = np.where(counts == 1, np.array(names)[classes][ones.argmax(axis=0)], "").tolist()
        others = sorted(set(range(len(names))) - {self.path, *classes})
        header = replace(self.header, names=["path", "label", *(names[i] for i in others)])
        return Table(header, [paths, labels, *(self.columns[i] for i in others)], self.rows, 0, 1)

    def _of_products(self) -> "Table":
        """Shopify's export, with a row for each product and all its links in one cell."""
        header, columns = self.header, self.columns
        handle = header.named(*HANDLES)[0]
        kept = list(dict.fromkeys([self.label or handle, handle, *header.named(*_OF_THE_PRODUCT)]))
        links = [self.path, *header.named("variantimage", "variantimageurl")]
        firsts: dict[str, int] = {}
        entries: dict[tuple[str, ...], tuple[int, list[str]]] = {}
        for row, product in enumerate(map(clean_label, columns[handle])):
            first = firsts.setdefault(product, row)
            values = tuple(columns[place][row] or columns[place][first] for place in kept)
            own_links = entries.setdefault(values, (self.rows[row], []))[1]
            own_links += filter(None, (columns[place][row] for place in links))
        paths = [", ".join(own_links) for _, own_links in entries.values()]
        header = replace(header, names=["path", *(header.names[place] for place in kept)])
        rows = [row for row, _ in entries.values()]
        return Table(header, [paths, *map(list, zip(*entries, strict=True))], rows, 0, 1)

    def _one_name_a_row(self, reading: Reading) -> "Table":
        """A row is repeated for each picture in its cell. Only a shop's rows may have none."""
        paths = self.columns[self.path]
        names = [[cell] if self.header.is_own else locate.names_in(cell) for cell in paths]
        if names == [[cell] for cell in paths]:
            return self
        empty = [row for row, each in enumerate(names) if not each]
        if empty and not any(map(locate.is_link, paths)):
            raise self.fault(empty[0], "the path is empty. Fill it in, or remove the row.")
        labels = self.columns[self.path if self.label is None else self.label]
        places = [labels[row] or f"line {self.rows[row]}" for row in empty]
        reading.leave_out(f"row of {self.header.file} with no picture", places)
        # Links that differ only in their query are versions of one picture.
        entries = {(row, x.partition("?v=")[0]): x for row, each in enumerate(names) for x in each}
        columns = [[column[row] for row, _ in entries] for column in self.columns]
        columns[self.path] = list(entries.values())
        return replace(self, columns=columns, rows=[self.rows[row] for row, _ in entries])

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
        header, file = self.header, self.header.file
        written = [] if self.label is None else self.columns[self.label]
        regions = [row for row, label in enumerate(written) if label.startswith('[{"')]
        if regions and not header.is_own:
            raise self.fault(regions[0], "the label is a list of regions. Export them as COCO.")
        paths = locate.located(self.columns[self.path], file, reading, labels=written)
        labels = text.label_column(written, file, self.rows, exact=header.is_own)
        boxes, used = box_columns.read(header, self.columns, paths, self.fault, reading)
        images = Images(paths, labels, boxes=boxes, listed_in=str(file), rows=np.array(self.rows))
        others = {
            cells.attribute_key(name): self.columns[place]
            for place, name in enumerate(header.names)
            if name and place not in (self.path, self.label, *used)
        }
        attributes = [
            {key: cells.value(cell) for key, cell in zip(others, row, strict=True) if cell}
            for row in zip(*others.values(), strict=True)
        ]
        return with_attributes(images, attributes)

    def roles(self, default: str | None = None) -> dict[str, np.ndarray]:
        """A mask of the rows in each part, by `split` and by Open Metric Learning's two flags."""
        names = ("split", "is_query", "is_gallery")
        parts, *flags = (self.header.only(self.header.named(plain(x)), x) for x in names)
        truths = [self._meanings(x, _TRUTH, "True or False") for x in flags if x is not None]
        if len(truths) == 1:
            raise InputError(f"{self.header.file}: give both the columns is_query and is_gallery.")
        if parts is not None and default is None:
            split = self._meanings(parts, PART_NAMES, "train, validation, test, query or gallery")
        elif truths:
            split = np.where(truths[0] | truths[1], default or "test", default or "train")
        else:
            return {}
        masks = {str(name): split == name for name in np.unique(split)}
        if not truths:
            return masks
        query, gallery = truths
        if default is None and "validation" in masks and masks.keys() <= {"train", "validation"}:
            masks["test"] = masks.pop("validation")  # Open Metric Learning's name for its test
        for name, prefix in (("validation", "validation_"), ("test", "")):
            held = masks.get(name)
            if held is None or (query & gallery)[held].all():
                continue
            if (idle := held & ~query & ~gallery).any():
                cause = "neither is_query nor is_gallery is True. Set one, or remove the row."
                raise self.fault(int(idle.argmax()), cause)
            del masks[name]
            masks |= {f"{prefix}query": held & query, f"{prefix}gallery": held & gallery}
        return {name: mask for name, mask in masks.items() if mask.any()}

    def _meanings(self, place: int, known: Mapping[str, Meaning], choices: str) -> np.ndarray:
        name, values = self.header.names[place], self.columns[place]
        for value in dict.fromkeys(values):
            if value.lower() not in known:
                raise self.fault(values.index(value), f"{name} is {quoted(value)}. Give {choices}.")
        return np.array([known[value.lower()] for value in values])


def _check_width(header: Header) -> None:
    if len(header.names) > MAX_COLUMNS and not header.is_own:
        raise InputError(
            f"{header.file} is over the limit of {MAX_COLUMNS:,} columns. Remove some."
        )


def _cells(header: Header, path: int, reading: Reading) -> tuple[list[list[str]], list[int]]:
    """The columns, and the line of each row."""
    _check_width(header)
    file, width, number = header.file, len(header.names), header.line + 1
    columns: list[list[str]] = [[] for _ in range(width)]
    rows = []
    lines: Iterator[str] = text.lines(file, reading, exact=header.is_own)
    above = csv.reader(list(islice(lines, header.line))[:-1], delimiter=header.separator)
    for line, row in enumerate(() if header.is_own else above, 1):
        if row[path:] and locate.names_an_image(row[path], file, reading):
            raise InputError(f"{file}, line {line} lies above the header. Put the header first.")
    if not header.is_own:
        lines = (line.strip(" \n") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if "".join(row[width:]).strip():
                raise InputError(
                    f"{file}, line {number}: {len(row)} fields, but the header has {width}. "
                    f"Put double quotes around a value that holds {header.separator!r}."
                )
            row += [""] * (width - len(row))
            comment = row[0].startswith("# ") and not "".join(row[1:]).strip()
            is_filler = comment or row[path].strip() == header.names[path]
            if "".join(row).strip() and (header.is_own or not is_filler):
                rows.append(number)
                for column, cell in zip(columns, row, strict=False):
                    column.append(cells.unguarded(cell if header.is_own else cell.strip()))
            number = header.line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{file}, line {number}: {error}. Check its double quotes.") from None
    if not rows:
        raise InputError(f"{file} has a header but no rows. Add a row for each image.")
    return columns, rows
