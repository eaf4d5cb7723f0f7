"""A table with a JSON object on each line, as Hugging Face's image folders have it."""

from pathlib import Path

from metric_learning.errors import InputError
from metric_learning.readers.layouts import documents, text
from metric_learning.readers.layouts.reading import Reading
from metric_learning.readers.layouts.tables.box_columns import box_like
from metric_learning.readers.layouts.tables.header import Header
from metric_learning.readers.layouts.tables.table import MAX_COLUMNS, Table

NAME = "metadata.jsonl"


def read_table(file: Path, reading: Reading) -> Table:
    rows, records = [], []
    for row, line in enumerate(text.lines(file, reading), 1):
        if not line.strip():
            continue
        record = documents.parse_json(line, file, row)
        if not isinstance(record, dict):
            raise InputError(f"{file}, line {row} is not an object. Give one for each image.")
        for key, value in record.items():
            if isinstance(value, dict | list):
                if box_like([key, *(value if isinstance(value, dict) else ())]):
                    raise InputError(f"{file}, line {row}: `{key}` holds boxes. Export it as COCO.")
                reading.remark(f"{file}: `{key}` holds lists or objects, which are not read.")
        records.append(documents.texts(record))
        rows.append(row)
    names = list(dict.fromkeys(key for record in records for key in record))
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{file} has over the limit of {MAX_COLUMNS:,} keys. Remove some.")
    header = Header(file, 1, "", names)
    path = header.only(header.candidates("path", reading), "path")
    if path is None:
        raise InputError(f"{file} has no key `file_name`. Name the paths' with --path_column.")
    columns = [[record.get(name, "").strip() for record in records] for name in names]
    return Table.of(header, columns, rows, path, reading)
