"""A gallery's records as a table that a spreadsheet opens and `--data` reads."""

import csv
import io
from collections.abc import Sequence

from metric_learning.index.results import Record, inert

_BOX = ("xmin", "ymin", "xmax", "ymax")


def records_csv(records: Sequence[Record]) -> bytes:
    """The byte-order mark makes Excel read it as UTF-8."""
    box = _BOX if any(record.box for record in records) else ()
    keys = sorted({key for record in records for key in record.attributes})
    own = ("path", "label", *box)
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([*own, *(f"attribute {key}" if key in own else inert(key) for key in keys)])
    for record in records:
        named = inert(record.path), inert(record.label or "")
        attributes = (inert(record.attributes.get(key, "")) for key in keys)
        edges: Sequence[object] = record.box or ("",) * len(box)
        writer.writerow([*named, *edges, *attributes])
    return text.getvalue().encode("utf-8-sig", "backslashreplace")
