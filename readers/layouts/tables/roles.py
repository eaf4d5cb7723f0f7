"""Which part each row of a table is in: by `split`, and by Open Metric Learning's two flags."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from metric_learning.errors import InputError
from metric_learning.messages import quoted
from metric_learning.readers.layouts.parts import PART_NAMES
from metric_learning.readers.layouts.tables.table import Table

Meaning = TypeVar("Meaning")
_TRUTH = dict.fromkeys(("true", "1", "1.0", "yes", "y", "t"), True) | dict.fromkeys(
    ("false", "0", "0.0", "no", "n", "f", "", "nan", "none", "na"), False
)


def roles(table: Table, default: str | None = None) -> dict[str, np.ndarray]:
    """A mask of the rows in each part; none when the table does not speak of parts."""
    flags = [name for name in ("is_query", "is_gallery") if table.column(name)]
    if len(flags) == 1:
        raise InputError(f"{table.header.file}: give both of the columns is_query and is_gallery.")
    if flags:
        query, gallery = (_meanings(table, name, _TRUTH, "True or False") for name in flags)
    if table.column("split") and default is None:
        split = _meanings(table, "split", PART_NAMES, "train, validation, test, query or gallery")
    elif flags and default:
        split = np.full(len(table.rows), default)
    elif flags:
        split = np.where(query | gallery, "test", "train")
    else:
        return {}
    masks = {str(name): split == name for name in np.unique(split)}
    if not flags:
        return masks
    if default is None and "validation" in masks and masks.keys() <= {"train", "validation"}:
        masks["test"] = masks.pop("validation")  # Open Metric Learning's name for its test
    for name, prefix in (("validation", "validation_"), ("test", "")):
        held = masks.get(name)
        if held is None or (query & gallery)[held].all():
            continue
        if (idle := held & ~query & ~gallery).any():
            cause = "neither is_query nor is_gallery is True. Set one, or remove the row."
            raise table.fault(int(idle.argmax()), cause)
        del masks[name]
        masks |= {f"{prefix}query": held & query, f"{prefix}gallery": held & gallery}
    return {name: mask for name, mask in masks.items() if mask.any()}


def _meanings(table: Table, column: str, known: Mapping[str, Meaning], choices: str) -> np.ndarray:
    values = table.column(column)
    for value in dict.fromkeys(values):
        if value.lower() not in known:
            raise table.fault(values.index(value), f"{column} is {quoted(value)}. Give {choices}.")
    return np.array([known[value.lower()] for value in values])
