"""Lists: a line is `path label`, or PaddleClas's `path label id`."""

import csv
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from metric_learning.errors import InputError
from metric_learning.messages import quoted
from metric_learning.readers.decode import EXTENSIONS
from metric_learning.readers.images import Images
from metric_learning.readers.layouts import text
from metric_learning.readers.layouts.locate import is_link, located
from metric_learning.readers.layouts.reading import Reading

_ENDINGS = "|".join(extension[1:] for extension in EXTENSIONS)
_LINE = re.compile(rf"""(.*\.(?:{_ENDINGS}))(["']?)((?:[\s,;|].*)?)""", re.IGNORECASE)
_BARE_LINE = re.compile(r"""(["']?)(.+?)\1((?:[\t,;|].*)|(?: [^\t,;|]*)?)""")
_PATH_LIKE = re.compile(r"[/\\]\w*[^\W\d]|\w\.[a-z]\w{1,3}$", re.IGNORECASE)
_FILLER = " \t,;|"


def read_list(file: Path, reading: Reading) -> Images:
    entries: dict[int, tuple[str, str]] = {}
    bare: dict[int, str] = {}
    for number, line in enumerate(map(str.strip, text.lines(file, reading)), 1):
        if (match := _LINE.fullmatch(line)) and not line.startswith("# "):
            entries[number] = match[1].removeprefix(match[2]), match[3]
        elif not line.startswith("#") and (match := _BARE_LINE.fullmatch(line.strip(_FILLER))):
            entries[number], bare[number] = (match[2], match[3]), line
    if bare:
        _drop_titles(entries, bare, file, reading)
    if not entries:
        raise InputError(f'{file} lists no image. Give one a line, as in "shoes/0412.jpg sandal".')
    rows, (names, tails) = list(entries), map(list, zip(*entries.values(), strict=True))
    words, ids = _labels_and_ids(tails, file, rows)
    labels, groups = text.label_column(words, file, rows), None
    if labels is not None and ids is not None:
        groups = text.within_label(labels, np.asarray(text.label_column(ids, file, rows), str))
    paths = located(names, file, reading, labels=words)
    return Images(paths, labels, groups, listed_in=str(file), rows=np.array(rows))


def _drop_titles(
    entries: dict[int, tuple[str, str]], bare: dict[int, str], file: Path, reading: Reading
) -> None:
    """A line without an image's extension is data if it is shaped like data, or follows some."""
    paths = located([entries[row][0] for row in bare], file, replace(reading, remarks=[]))
    found = {
        row for row, path in zip(bare, paths, strict=True) if is_link(path) or os.path.isfile(path)
    }
    shapes = {_shape(tail) for row, (_, tail) in entries.items() if row in found or row not in bare}
    titles = []
    for row, (name, tail) in list(entries.items()):
        is_shaped_so = _PATH_LIKE.search(name) or (tail and _shape(tail) in shapes)
        if row not in bare or row in found or is_shaped_so:
            break
        if (name.lower(), tail.strip().lower()) != ("path", "label"):
            titles.append(bare[row])
        del entries[row], bare[row]
    reading.leave_out(f"line of {file} that is taken as a title", titles)
    if bare and not found:
        row, line = next(iter(bare.items()))
        raise InputError(
            f'{file}, line {row}: {quoted(line)} names no image. A line is "path label", and a '
            f"path ends in one of {' '.join(EXTENSIONS)}, which may be left off if the file exists."
        )


def _shape(tail: str) -> str:
    return re.sub(r"\d+", "0", tail.strip(_FILLER))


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
