"""What the layouts in text files share: their lines, their fields and their labels."""

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from metric_learning.errors import InputError
from metric_learning.messages import quoted
from metric_learning.readers.labels import clean_label
from metric_learning.readers.layouts.reading import Reading

MAX_FILE_BYTES = 4 << 30
MAX_LINE = 100_000
MAX_LABEL = 255
MAX_TITLE_LINES = 20
_PIECE = 1 << 16


class WrongEncodingError(InputError):
    def __init__(self, file: Path, encoding: str | None) -> None:
        super().__init__(
            f"{file} is not {encoding or 'UTF-8'} text. Name its encoding, as in --encoding gbk, "
            'utf-16 or cp1252, or save it as UTF-8 (in a spreadsheet, "CSV UTF-8").'
        )


@contextmanager
def within_limit(file: Path, limit: int) -> Iterator[None]:
    """For a block that reads the file."""
    try:
        if file.stat().st_size > limit:
            size = f"{limit >> 30} GB" if limit >> 30 else f"{limit >> 20} MB"
            raise InputError(f"{file} is over the limit of {size}. Divide it.")
        yield
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from None


@contextmanager
def _opened(file: Path, reading: Reading, limit: int, exact: bool = False) -> Iterator[TextIO]:
    reading.use(file)
    encoding, newline = reading.encoding or "utf-8", "" if exact else None
    try:
        with within_limit(file, limit), open(file, encoding=encoding, newline=newline) as text:
            yield text
    except UnicodeError:
        raise WrongEncodingError(file, reading.encoding) from None


def whole(file: Path, reading: Reading, limit: int) -> str:
    with _opened(file, reading, limit) as text:
        # In pieces, since read(limit) asks for a buffer of that size, and a pipe may never end.
        pieces = islice(iter(lambda: text.read(_PIECE), ""), limit // _PIECE + 1)
        return "".join(pieces).removeprefix("\ufeff")


def lines(file: Path, reading: Reading, exact: bool = False) -> Generator[str, None, None]:
    """With `exact`, line endings stay as they are."""
    with _opened(file, reading, MAX_FILE_BYTES, exact) as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
            if len(line) == MAX_LINE:
                raise InputError(
                    f"{file}, line {number}: longer than the limit of {MAX_LINE:,} characters. "
                    "Give one image a line."
                )
            if "\0" in line:
                raise UnicodeError
            yield line.removeprefix("\ufeff")


def fields(
    file: Path, reading: Reading, pattern: str, form: str
) -> tuple[list[int], list[list[str]]]:
    """The line numbers, and the pattern's groups. A header, and a count above it, are skipped."""
    entry, rows, records = re.compile(pattern), [], []
    for number, line in enumerate(map(str.strip, lines(file, reading)), 1):
        if match := entry.fullmatch(line):
            rows.append(number)
            records.append(match.groups())
        elif line and (records or not (line.isdigit() or line.lower().split() == form.split())):
            raise InputError(f'{file}, line {number}: {quoted(line)} is not "{form}". Fix it.')
    if not records:
        raise InputError(f'{file} lists no image. Its lines should be "{form}".')
    return rows, [list(column) for column in zip(*records, strict=True)]


def checked_label(value: str, place: str, what: str = "label") -> str:
    if len(value) > MAX_LABEL:
        raise InputError(
            f"{place}: the {what} {quoted(value[:40])}... is longer than the limit of "
            f"{MAX_LABEL} characters. Shorten it."
        )
    return clean_label(value)


def text_column(values: Sequence[str], file: Path, rows: Sequence[int], what: str) -> np.ndarray:
    longest = max(values, key=len)
    checked_label(longest, f"{file}, line {rows[values.index(longest)]}", what)
    return np.array([clean_label(value) for value in values], dtype=str)


def label_column(
    labels: Sequence[str], file: Path, rows: Sequence[int], exact: bool = False
) -> np.ndarray | None:
    distinct = set() if exact else set(labels)
    if any(label.endswith(".0") for label in distinct):  # pandas wrote whole numbers as floats?
        whole = {label: label.removesuffix(".0") for label in distinct}
        if all(label.removeprefix("-").isdigit() for label in whole.values() if label):
            labels = [whole[label] for label in labels]
    return text_column(labels, file, rows, "label") if any(labels) else None


def within_label(labels: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Groups that are equal only where both the label and the id are."""
    return np.char.add(np.char.add(labels, "\t"), ids)
