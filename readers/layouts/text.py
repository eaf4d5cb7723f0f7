"""What the layouts in text files share: their lines and their labels."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from metric_learning.errors import InputError
from metric_learning.readers.labels import check_label_length, clean_label
from metric_learning.readers.layouts.reading import Reading

MAX_FILE_BYTES = 4 << 30
MAX_LINE = 100_000  # characters, so that a file which is no text is refused at once
_PIECE = 1 << 16  # characters read at a time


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
    encoding, newline = ("utf-8", "") if exact else (reading.encoding or "utf-8", None)
    errors = "surrogatepass" if exact else "strict"
    try:
        with (
            within_limit(file, limit),
            open(file, encoding=encoding, errors=errors, newline=newline) as text,
        ):
            yield text
    except UnicodeError:
        raise InputError(
            f"{file} is not {reading.encoding or 'UTF-8'} text. Name its encoding, as in "
            '--encoding gbk, utf-16 or cp1252, or save it as UTF-8 (in a spreadsheet, "CSV UTF-8").'
        ) from None


def whole(file: Path, reading: Reading, limit: int) -> str:
    with _opened(file, reading, limit) as text:
        # In pieces, since read(limit) asks for a buffer of that size, and a pipe may never end.
        pieces = islice(iter(lambda: text.read(_PIECE), ""), limit // _PIECE + 1)
        return "".join(pieces).removeprefix("\ufeff")


def lines(file: Path, reading: Reading, exact: bool = False) -> Generator[str, None, None]:
    """`exact` is for our own tables, whose cells may hold any text."""
    with _opened(file, reading, MAX_FILE_BYTES, exact) as text:
        longest = -1 if exact else MAX_LINE
        for number, line in enumerate(iter(lambda: text.readline(longest), ""), 1):
            if len(line) == longest:
                raise InputError(
                    f"{file}, line {number}: longer than the limit of {MAX_LINE:,} characters. "
                    "Give one image a line."
                )
            if "\0" in line and not exact:
                raise UnicodeError
            yield line if exact and number > 1 else line.removeprefix("\ufeff")


def checked_label(value: str, place: str) -> str:
    check_label_length(value, place)
    return clean_label(value)


def label_column(
    labels: Sequence[str], file: Path, rows: Sequence[int], exact: bool = False
) -> np.ndarray | None:
    """None if no row has a label."""
    spellings = {label: label if exact else clean_label(label) for label in set(labels)}
    if not any(spellings.values()):
        return None
    longest = max(spellings, key=lambda label: len(label.encode(errors="surrogatepass")))
    check_label_length(longest, f"{file}, line {rows[labels.index(longest)]}")
    whole = {label: spelling.removesuffix(".0") for label, spelling in spellings.items()}
    if not exact and all(x.removeprefix("-").isdigit() for x in whole.values() if x):
        spellings = whole  # pandas writes whole numbers as floats
    return np.array([spellings[label] for label in labels], dtype=str)


def within_label(labels: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Groups that are equal only where both the label and the id are."""
    return np.char.add(np.char.add(labels, "\t"), ids)
