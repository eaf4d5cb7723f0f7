"""A table's labels as a column of 0 and 1 for each class."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

from metric_learning.errors import InputError
from metric_learning.messages import quoted
from metric_learning.readers.layouts.documents import number
from metric_learning.readers.layouts.tables.header import Header

Column = Sequence[str]
_WORDS = {"": 0, "false": 0, "true": 1}


@lru_cache
def _bit(cell: str) -> bool | None:
    value = _WORDS.get(cell.lower(), number(cell))
    return bool(value) if value in (0, 1) else None


def class_columns(columns: Sequence[Column], path: int) -> list[int]:
    """Those in which at least half of the filled cells are 0 or 1."""
    filled = ([_bit(cell) for cell in column if cell] for column in columns)
    return [i for i, x in enumerate(filled) if i != path and x and 2 * x.count(None) <= len(x)]


def only_classes(header: Header, columns: Sequence[Column], path: int) -> list[int]:
    """The columns beside the path and the split, if all are 0 or 1 and most rows have one 1."""
    others = (path, *header.named("split"))
    classes = [i for i, name in enumerate(header.names) if name and i not in others]
    if len(classes) < 2 or header.named("isquery"):
        return []
    if any(_bit(cell) is None for i in classes for cell in columns[i]):
        return []
    ones = [
        sum(map(bool, map(_bit, row))) for row in zip(*(columns[i] for i in classes), strict=True)
    ]
    return classes if 2 * ones.count(1) >= len(ones) else []


def ticked(
    classes: Mapping[str, Column], fault: Callable[[int, str], InputError]
) -> list[list[str]]:
    """For each row, the classes under which it has a 1."""
    found = []
    for row, cells in enumerate(zip(*classes.values(), strict=True)):
        bits = dict(zip(classes, map(_bit, cells), strict=True))
        for name in (name for name, bit in bits.items() if bit is None):
            raise fault(row, f"{quoted(name)} is {quoted(classes[name][row])}. Give 0 or 1.")
        found.append([name for name, bit in bits.items() if bit])
    return found
