"""Cells of our own tables, which a spreadsheet must not run and `--data` reads back."""

import re

OWN_HEADER = '\ufeff"path","label"'
"""How our tables begin. The reader takes the cells of such a file exactly as they are."""
BOX_COLUMNS = ("xmin", "ymin", "xmax", "ymax", "angle")
_MEANINGFUL = {"path", "label", *BOX_COLUMNS, "split", "isquery", "isgallery", "sequence"}
_ATTRIBUTE = "attribute "
# Apostrophes of the text's own count too, or taking one away could not be told from that.
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def guarded(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def attribute_column(key: str) -> str:
    """The heading of an attribute, which must not be taken for the path, the box or the part."""
    is_taken = re.sub(r"[\W_]", "", key).lower() in _MEANINGFUL or key.startswith(_ATTRIBUTE)
    return _ATTRIBUTE + key if is_taken else guarded(key)


def attribute_key(column: str) -> str:
    return column.removeprefix(_ATTRIBUTE) if column.startswith(_ATTRIBUTE) else unguarded(column)
