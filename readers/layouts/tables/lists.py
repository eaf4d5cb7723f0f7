"""Lists: a line is `path label`, or PaddleClas's `path label id`."""

import csv
import re
from pathlib import Path

import numpy as np

from metric_learning.errors import InputError
from metric_learning.messages import quoted
from metric_learning.readers.decode import EXTENSIONS
from metric_learning.readers.images import Images
from metric_learning.readers.layouts import text
from metric_learning.readers.layouts.locate import located
from metric_learning.readers.layouts.reading import Reading

_ENDINGS = "|".join(extension[1:] for extension in EXTENSIONS)
_LINE = re.compile(rf"""(.*\.(?:{_ENDINGS}))(["']?)((?:[\s,;|].*)?)""", re.IGNORECASE)
_NAMES_A_FILE = re.compile(r"\w\.[a-z]\w{1,3}[\s,;|]+\S+$", re.IGNORECASE)
_FILLER = " \t,;|"


def read_list(file: Path, reading: Reading) -> Images:
    names: list[str] = []
    tails: list[str] = []
    rows: list[int] = []
    remarks: list[str] = []
    for number, whole_line in enumerate(text.lines(file, reading), 1):
        line = whole_line.strip()
        match = _LINE.fullmatch(line)
        if match and not line.startswith("# "):
            name, quote, tail = match.groups()
            names.append(name.removeprefix(quote))
            tails.append(tail)
            rows.append(number)
        elif line.strip(_FILLER) and not line.startswith("#"):
            if names or len(remarks) == text.MAX_TITLE_LINES or _NAMES_A_FILE.search(line):
                raise InputError(
                    f"{file}, line {number}: {quoted(line)} names no image. A line is "
                    f'"path label", and a path ends in one of {" ".join(EXTENSIONS)}.'
                )
            remarks.append(f"{file}, line {number}: {quoted(line)} is taken as a title.")
    if not names:
        raise InputError(f'{file} lists no image. Give one a line, as in "shoes/0412.jpg sandal".')
    words, ids = _labels_and_ids(tails, file, rows)
    labels, groups = text.label_column(words, file, rows), None
    if labels is not None and ids is not None:
        groups = text.within_label(labels, text.text_column(ids, file, rows, "id"))
    reading.remarks.extend(remarks)
    paths = located(names, file, reading)
    return Images(paths, labels, groups, listed_in=str(file), rows=np.array(rows))


def _labels_and_ids(
    tails: list[str], file: Path, rows: list[int]
) -> tuple[list[str], list[str] | None]:
    """Tells "golden delicious", one label, from "12 7", a label and an id, by the whole list."""
    fields = {tail: _fields(tail) for tail in dict.fromkeys(tails)}

    def refuse(tail: str, cause: str) -> InputError:
        line = rows[tails.index(tail)]
        return InputError(f"{file}, line {line}: {quoted(tail.strip(_FILLER))} {cause}")

    for tail, found in fields.items():
        if len(found) > 2:
            raise refuse(
                tail,
                "is more than a label and an id. For other columns, add a header that names "
                "them, with `path` and `label` among them.",
            )
    with_id = [tail for tail, found in fields.items() if len(found) == 2]
    if with_id and len(with_id) < len(fields):
        other = next(tail for tail, found in fields.items() if len(found) < 2)
        raise refuse(
            with_id[0],
            f"is a label and an id, but line {rows[tails.index(other)]} has no id. Give every line "
            "one, or put the label in double quotes if it is all one label.",
        )
    if all(re.fullmatch(r""" +[^\s"',;|]+ +\d+""", tail) for tail in fields) and not with_id:
        raise refuse(
            tails[0],
            "may be one label, or a label and an id. Separate the fields of the list with tabs.",
        )
    labels = [fields[tail][0] for tail in tails]
    return labels, [fields[tail][1] for tail in tails] if with_id else None


def _fields(tail: str) -> tuple[str, ...]:
    """What follows the path, divided by the separator that follows the path."""
    tail = tail.lstrip(" ")
    if tail.isalnum():
        return (tail,)
    separator = tail[0] if tail.startswith(tuple(_FILLER)) else " "
    tail = tail.strip(separator + " ")
    if '"' in tail and (separator != " " or tail[0] == '"'):
        fields = next(csv.reader([tail], delimiter=separator, skipinitialspace=True))
    elif separator != " ":
        fields = tail.split(separator)
    elif all(word.lstrip("-").isdigit() for word in tail.split()):
        fields = tail.split()
    else:
        fields = tail.split("\t")
    return tuple(field.strip() for field in fields if field.strip()) or ("",)
