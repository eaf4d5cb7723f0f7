"""Our own tables, which a spreadsheet must not run and `--data` reads back exactly."""

import csv
import io
import re
from collections.abc import Mapping, Sequence

OWN_HEADER = '\ufeff"path","label"'
"""How our tables begin. The reader takes the cells of such a file exactly as they are."""
BOX_COLUMNS = ("xmin", "ymin", "xmax", "ymax", "angle")
_MEANINGFUL = {"path", "label", *BOX_COLUMNS, "split", "isquery", "isgallery"}
_ATTRIBUTE = "attribute "
# Apostrophes of the text's own count too, or taking one away could not be told from that.
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_NUL = "\udc00"  # stands for NUL, which Python 3.10's csv refuses. No decoder gives this code.
_EMPTY = "\u2063"  # invisible: an attribute whose value is empty, unlike one that the image lacks

Entry = tuple[str, str, Sequence[int] | None, Mapping[str, str]]
"""An image's path, label, box and attributes."""


def own_table(entries: Sequence[Entry]) -> bytes:
    """A CSV file. Its byte-order mark makes Excel read it as UTF-8."""
    box_columns = BOX_COLUMNS[: max((len(box or ()) for _, _, box, _ in entries), default=0)]
    keys = sorted({key for *_, attributes in entries for key in attributes})
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["path", "label", *box_columns, *map(attribute_column, keys)])
    for path, label, box, attributes in entries:
        edges = [*box, 0][: len(box_columns)] if box else [""] * len(box_columns)
        values = [guarded(attributes[key]) or _EMPTY if key in attributes else "" for key in keys]
        writer.writerow([guarded(path), guarded(label), *edges, *values])
    return text.getvalue().encode("utf-8-sig", "surrogatepass")


def guarded(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return (f"'{text}" if _FORMULA.match(text) else text).replace("\0", _NUL)


def unguarded(cell: str) -> str:
    return (cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell).replace(_NUL, "\0")


def value(cell: str) -> str:
    return "" if cell == _EMPTY else cell


def attribute_column(key: str) -> str:
    """The heading of an attribute, which must not be taken for the path, the box or the part."""
    is_taken = re.sub(r"[\W_]", "", key).lower() in _MEANINGFUL or key.startswith(_ATTRIBUTE)
    return guarded(_ATTRIBUTE + key if is_taken else key)


def attribute_key(column: str) -> str:
    return unguarded(column).removeprefix(_ATTRIBUTE)
